"""The Detections, Detection and Review pages, in Chromium."""

import pytest
from playwright.sync_api import expect

from support.browser import MARKUP, PHONE_WIDTH, assert_layout_intact, serve_pages
from support.detections import encode_clip, store_detections
from support.gateways import get_json, run_gateway
from support.tools import wait_until


@pytest.fixture
def gateway(tmp_path):
    with serve_pages(f"sqlite:///{tmp_path}/gateway.db") as running_gateway:
        yield running_gateway


def _open_review(open_page, gateway, path="/review", **options):
    page = open_page(gateway.url, **options)
    page.goto(path)
    expect(page.locator("#review")).to_be_visible()
    return page


def _press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def _wait_for_verdicts(page, gateway, expected):
    def has_expected_verdicts():
        page.wait_for_timeout(20)  # Playwright runs route handlers only during its own calls.
        items = get_json(gateway, "detections/search", limit=200)["items"]
        return [item["review"] for item in items] == expected

    wait_until(has_expected_verdicts)


def test_review_shows_the_clip_and_takes_keys_after_clicks_on_the_player(open_page, gateway):
    store_detections(gateway, 5, common_name=MARKUP)
    page = _open_review(open_page, gateway, width=PHONE_WIDTH)
    expect(page.locator("#time-axis span").nth(1)).to_have_text("2 s")
    plot, window = (page.locator(selector).bounding_box() for selector in ("#plot", "#window"))
    assert (window["x"] - plot["x"]) / plot["width"] == pytest.approx(2 / 6, abs=0.01)
    assert window["width"] / plot["width"] == pytest.approx(3 / 6, abs=0.01)
    page.locator("#plot img").click()
    page.wait_for_function("() => parseFloat(playhead.style.left) > 50")
    _press_keys(page, "y")
    page.get_by_label("Gain").click()
    _press_keys(page, "+", "ArrowRight", "ArrowLeft", "n")
    expect(page.locator("#gain-text")).to_have_text("+24 dB")
    page.get_by_role("button", name="Unsure").click()
    _press_keys(page, "Space", "o")
    for name in ("Tawny", "Bubo bubo"):
        page.get_by_label("Common or scientific name").fill(name)
        _press_keys(page, "Enter")
        expect(page.locator("#correction [role=alert]")).to_contain_text("Tawny")
    _wait_for_verdicts(page, gateway, ["confirmed", "rejected", "unsure", "corrected", None])
    assert_layout_intact(page)


def test_review_continues_past_fifty_clips_and_prefetches_the_next(open_page, gateway):
    store_detections(gateway, 53)
    page = _open_review(open_page, gateway)
    page.wait_for_load_state("networkidle")
    page.route("**/clip.flac", lambda route: route.abort())
    _press_keys(page, "y")
    expect(page.locator("#progress")).to_have_text("2 of 53")
    expect(page.locator("#plot img")).to_be_visible()
    _press_keys(page, *["ArrowRight"] * 48)
    page.wait_for_load_state("networkidle")
    for position in range(50, 54):
        expect(page.locator("#progress")).to_have_text(f"{position} of 53")
        expect(page.locator("#clip-status")).to_contain_text("The clip did not load")
        _press_keys(page, "y")
    expect(page.locator("#queue-message")).to_contain_text("end of the queue")
    _wait_for_verdicts(page, gateway, ["confirmed"] + [None] * 48 + ["confirmed"] * 4)


def test_undo_returns_to_the_latest_verdict_after_a_skip(open_page, gateway):
    store_detections(gateway, 5)
    page = _open_review(open_page, gateway)
    _press_keys(page, "y", "t", "a", "Escape", "ArrowRight", "n", "ArrowRight", "u")
    expect(page.locator("#progress")).to_have_text("3 of 5")
    _wait_for_verdicts(page, gateway, ["confirmed", None, None, None, None])
    _press_keys(page, "ArrowLeft")
    expect(page.get_by_label("Note")).to_have_value("a")
    _press_keys(page, "ArrowLeft", "n", "u")
    expect(page.locator("#history li")).to_have_count(3)
    _wait_for_verdicts(page, gateway, ["confirmed", None, None, None, None])


def test_save_verdict_survives_a_hung_request_a_proxy_error_and_a_reload(open_page, gateway):
    store_detections(gateway, 11)
    page = _open_review(open_page, gateway)
    page.route("**/api/reviews", lambda route: route.fetch())  # applied, with no response
    _press_keys(page, *"ynynynynyn")
    expect(page.locator("#unsaved")).to_contain_text("10 verdicts are not saved yet")
    page.route("**/api/reviews", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(page.locator("#unsaved")).to_contain_text("HTTP 502")
    page.unroute_all(behavior="ignoreErrors")
    _wait_for_verdicts(page, gateway, ["confirmed", "rejected"] * 5 + [None])
    expect(page.locator("#unsaved .notice")).to_be_hidden()
    assert len(get_json(gateway, "stations/oak-07/events/aa-11")["history"]) == 1


def test_save_verdict_from_a_stale_page_asks_before_it_replaces_another(open_page, gateway):
    store_detections(gateway, 1)
    first, second = (_open_review(open_page, gateway, "/detections/oak-07/aa-1") for _ in range(2))
    first.get_by_label("Note").fill(MARKUP)
    first.get_by_role("button", name="Confirm").click()
    _wait_for_verdicts(first, gateway, ["confirmed"])
    _press_keys(second, "n")
    expect(second.locator("#unsaved")).to_contain_text(f"first: confirmed, “{MARKUP}”")
    _press_keys(second, "u")
    second.reload()
    _wait_for_verdicts(second, gateway, ["confirmed"])
    second.get_by_role("button", name="Use mine").click()
    expect(second.locator("#history li")).to_contain_text(["rejected", "confirmed"])
    expect(second.get_by_label("Note")).to_have_value(MARKUP)
    assert_layout_intact(second)


def test_fetch_clip_reports_a_refusal_and_keeps_the_detection(open_page, tmp_path, broker):
    (tmp_path / "oak-07.key").write_text("k" * 64)
    with run_gateway(f"sqlite:///{tmp_path}/g.db", broker.start(), keys_dir=tmp_path) as gateway:
        events = store_detections(gateway, 3, is_stored=False)
        page = _open_review(open_page, gateway)
        status, fetch_button = page.locator("#clip-status"), page.locator("#fetch")
        _press_keys(page, "ArrowRight", "f")
        expect(status).to_contain_text("Waiting for the station")
        with gateway.database.begin_write() as repositories:
            repositories.requests.set_state(1, "refused", "remote.clips is off.")
        expect(status).to_have_text("The fetch failed: remote.clips is off.")
        fetch_button.click()
        expect(status).to_contain_text("Waiting for the station")
        gateway.clip_files.store_clip("oak-07", events[1].clip, encode_clip())
        expect(page.locator("#plot img")).to_be_visible()
        expect(fetch_button).to_be_hidden()
        _press_keys(page, "y")
        _wait_for_verdicts(page, gateway, [None, "confirmed", None])
        expect(page.locator("#plot img")).to_be_visible()  # The next detection shares the clip.


def test_render_detections_page_filters_pages_and_saves_bulk_verdicts(open_page, gateway):
    store_detections(gateway, 52, common_name=MARKUP)
    store_detections(gateway, 1, log="bb", label="Bubo bubo", common_name=None, range="unexpected")
    page = open_page(gateway.url, width=PHONE_WIDTH)
    page.goto("/detections")
    expect(page.locator("#total")).to_have_text("53 detections")
    page.get_by_text("Filter and sort").click()
    page.get_by_label("Species").first.select_option("Strix aluco")
    page.get_by_label("Verdict").first.select_option("unreviewed")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#total")).to_have_text("52 detections")
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#results .tags")).to_have_text(["rejected"] * 50)
    assert_layout_intact(page)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#results tbody tr")).to_have_count(2)
    page.locator("#results tbody a").first.click()
    expect(page).to_have_url(f"{gateway.url}detections/oak-07/aa-2")
    page.goto("/detections?range=unexpected")
    expect(page.locator("#results tbody tr")).to_contain_text(["unexpected here"])
