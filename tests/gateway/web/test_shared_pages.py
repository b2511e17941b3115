"""Fleet, Alerts, Incident, Export and People in Chromium, and the scripts that all pages share."""

import base64
import io
import time
from dataclasses import replace

import pytest
import requests
import soundfile
from playwright.sync_api import expect

from edgesound.mqtt.status_publisher import encode_online_state
from edgesound.protocol.clip_names import build_clip_name
from edgesound.protocol.signing import Reply, Request, sign_message, verify_message
from support.broker import Subscriber
from support.browser import MARKUP, PHONE_WIDTH, assert_layout_intact, serve_pages
from support.gateways import (
    build_status_fields,
    get_json,
    run_gateway,
    store_events,
    store_messages,
)
from support.incidents import build_episode, store_alerts, store_positions
from support.samples import ANCHOR, build_detection, build_events, generate_sine
from support.stations import NOON
from support.tools import wait_until


@pytest.fixture
def gateway(tmp_path):
    with serve_pages(f"sqlite:///{tmp_path}/gateway.db") as gateway:
        store_positions(gateway.database)
        yield gateway


def _store_live_alerts(gateway, *events):
    store_alerts(gateway.database, *events)
    gateway.record_change()


def _get_incident_path(gateway):
    return f"/incidents/{get_json(gateway, 'incidents')[0]['id']}"


def test_render_fleet_page_lists_incidents_stations_and_todays_species(gateway, open_page):
    now = replace(ANCHOR, utc_s=time.time())
    wren = build_detection(label="Troglodytes troglodytes", common_name=MARKUP)
    earlier = build_events(build_detection(), anchor=replace(now, utc_s=now.utc_s - 200_000))
    store_events(
        gateway.database,
        [*earlier, *build_events(build_detection(), build_detection(), wren, anchor=now)],
    )
    status = build_status_fields(position=(43.64, 3.9), battery_percent=9)
    store_messages(gateway.database, ("yew-9", "status", status))
    page = open_page(gateway.url, PHONE_WIDTH)
    page.goto("/")
    expect(page.locator("#stations td").first).to_contain_text("yew-9 online low battery")
    expect(page.locator("#today li")).to_have_text(
        [f"new {MARKUP} Troglodytes troglodytes 1", "Tawny Owl Strix aluco 2"]
    )
    openings = [build_episode("oak-07", label=f"{MARKUP} {index}")[1] for index in range(60)]
    _store_live_alerts(gateway, *openings)
    expect(page.locator(".unacknowledged")).to_have_count(60)
    expect(page.locator("#map .map-dot")).to_have_count(3)
    expect(page.locator("#map .has-alert")).to_have_count(1)
    assert_layout_intact(page)
    page.get_by_role("button", name="Acknowledge").first.press("Enter")
    expect(page.locator(".unacknowledged")).to_have_count(59)


def test_render_alerts_page_pages_through_ended_incidents(gateway, open_page):
    episodes = [build_episode("oak-07", 3600 * index, reason="stopped") for index in range(51)]
    store_alerts(gateway.database, *(event for episode in episodes for event in episode))
    page = open_page(gateway.url, PHONE_WIDTH)
    page.goto("/alerts")
    expect(page.locator("#ended li")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(page.locator("#ended li")).to_have_count(1)
    page.locator("#ended li a").click()
    expect(page.locator("#alerts")).to_contain_text("interrupted after at least 4 s")
    expect(page.locator("#alerts")).to_contain_text("may not be over: the recorder was stopped.")


def test_refresh_page_keeps_the_note_the_focus_and_the_playing_clip(gateway, open_page):
    clip_name, audio = build_clip_name("oak-07", "gunshot", NOON, "alert", 0.9), io.BytesIO()
    opening, _, closing = build_episode("oak-07", 5, clip=clip_name)
    store_alerts(gateway.database, opening)
    soundfile.write(audio, generate_sine(60, -20), 32_000, format="FLAC")
    gateway.clip_files.store_clip("oak-07", clip_name, audio.getvalue())
    page = open_page(gateway.url, PHONE_WIDTH)
    page.goto(_get_incident_path(gateway))
    page.get_by_label("Note").click()
    page.keyboard.type("Two men")
    page.locator("audio").evaluate("audio => audio.play()")
    _store_live_alerts(gateway, closing, *build_episode("ash-02", 4))
    expect(page.locator("#summary")).to_contain_text("Ended")
    page.keyboard.type(" on foot")
    assert page.locator("audio").evaluate_all("all => all.map(audio => audio.paused)") == [False]
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("Two men on foot")


def test_fetch_clip_shows_a_refusal_and_then_the_clip(tmp_path, broker, open_page):
    def reply_to_request(client, _userdata, message):
        request = verify_message(key, message.topic, message.payload, Request)
        reply = Reply(id=request.id, counter=request.counter, **replies.pop(0))
        client.publish(reply_topic, sign_message(key, reply_topic, reply))

    key, reply_topic, audio = b"k" * 64, "edgesound/oak-07/reply", io.BytesIO()
    (tmp_path / "oak-07.key").write_bytes(key)
    soundfile.write(audio, generate_sine(0.1, -20), 32_000, format="FLAC")
    chunk = {"size": len(audio.getvalue()), "chunk": base64.b64encode(audio.getvalue()).decode()}
    replies = [{"problem": "The station sends no audio."}, chunk]
    clip_name = build_clip_name("oak-07", "gunshot", NOON, "alert", 0.9)
    opening, _, closing = build_episode("oak-07", clip=clip_name)
    status = build_status_fields(remote={"settings": "file", "counter": 0, "clips": True})
    with (
        run_gateway(
            f"sqlite:///{tmp_path}/gateway.db", broker.start(), keys_dir=tmp_path
        ) as gateway,
        Subscriber(broker, "edgesound/oak-07/down/clip") as station,
    ):
        station.client.on_message = reply_to_request
        station.client.publish("edgesound/oak-07/online", encode_online_state(True))
        store_messages(gateway.database, ("oak-07", "status", status), ("oak-07", "alert", opening))
        page = open_page(gateway.url)
        page.goto(_get_incident_path(gateway))
        change_count = get_json(gateway, "pulse")
        page.get_by_role("button", name="Fetch clip").press("Enter")
        expect(page.locator("#alerts")).to_contain_text("failed: The station sends no audio.")
        # The request and the reply each count, so no page waits for its periodic refresh.
        wait_until(lambda: get_json(gateway, "pulse") == change_count + 2)
        page.get_by_role("button", name="Fetch clip").press("Enter")
        expect(page.locator("audio")).to_be_visible()
        _store_live_alerts(gateway, closing)
        expect(page.locator("#summary")).to_contain_text("Ended")
        expect(page.get_by_role("button", name="Fetch clip")).to_have_count(0)


def test_review_incident_records_two_users_by_name(gateway, open_page):
    store_alerts(gateway.database, build_episode("oak-07")[0], build_episode("ash-02", 1)[0])
    path, ana, ben = _get_incident_path(gateway), open_page(gateway.url), open_page(gateway.url)
    ana.goto("/people")
    for name, role in ("Ana", "administrator"), (MARKUP, "reviewer"):
        form = ana.locator("#new-account")
        form.get_by_label("Name").fill(name)
        form.get_by_label("Role").select_option(role)
        form.get_by_label("Password").fill("long enough")
        form.get_by_role("button").click()
        expect(ana.locator("#accounts")).to_contain_text(f"{name} {role}")
    ana.goto(path)
    ben.route("**/api/pulse", lambda route: route.abort())
    ben.goto(path)
    ben.get_by_label("Name").fill(MARKUP)
    ben.get_by_label("Password").fill("long enough")
    ben.keyboard.press("Enter")
    expect(ben.locator("h1")).to_have_text("Likely gunshot at oak-07, ash-02")
    ana.get_by_label("Note").fill("Shells")
    ana.get_by_role("button", name="True alarm").click()
    expect(ana.locator("#timeline")).to_contain_text("Ana marked it true: Shells")
    ben.get_by_label("Note").fill(MARKUP)
    ben.get_by_role("button", name="False alarm").click()
    expect(ben.locator(".form-error")).to_contain_text("Ana has just given another verdict")
    ben.get_by_role("button", name="Acknowledge").click()
    expect(ana.locator("#timeline")).to_contain_text(f"{MARKUP} acknowledged it: {MARKUP}")
    expect(ben.get_by_label("Note")).to_have_value("")
    ben.get_by_role("button", name="False here").last.click()
    expect(ana.locator("#timeline")).to_contain_text("marked it false at ash-02.")
    assert_layout_intact(ana)
    (incident,) = ana.request.get("/api/incidents?acknowledged=true&confidence=likely").json()
    assert [alert["review"] for alert in incident["alerts"]] == ["confirmed", "rejected"]
    metrics = ana.request.get("/metrics").text()
    assert 'edgesound_open_incidents{confidence="likely"} 1.0' in metrics
    ana.get_by_role("button", name="Withdraw verdict").click()
    expect(ana.locator("#timeline")).to_contain_text("Ana withdrew the verdict.")
    ana.goto("/people")
    ana.get_by_role("button", name="Sign out").click()
    expect(ana.locator("h1")).to_have_text("Sign in")
    assert ana.request.get("/api/pulse").status == 401


def test_submit_form_keeps_the_note_after_a_hung_request_and_a_proxy_error(gateway, open_page):
    store_alerts(gateway.database, build_episode("oak-07")[0])
    page = open_page(gateway.url)
    page.add_init_script(  # Shorten each timeout tenfold.
        "const timeout = AbortSignal.timeout;"
        "AbortSignal.timeout = (ms) => timeout.call(AbortSignal, ms / 10);"
    )
    page.goto(_get_incident_path(gateway))
    page.get_by_label("Note").fill("On my way")
    for handle_route, expected_text in (
        (lambda route: route.fetch(), "did not respond within 10 s"),  # Only the response is lost.
        (lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), "(HTTP 502)"),
    ):
        page.route("**/notes", handle_route, times=1)
        page.get_by_role("button", name="Add note").click()
        expect(page.locator(".form-error")).to_contain_text(expected_text)
        expect(page.get_by_label("Note")).to_have_value("On my way")
    page.get_by_role("button", name="Add note").click()
    expect(page.get_by_label("Note")).to_have_value("")
    expect(page.locator("#timeline li")).to_contain_text(["Someone wrote: On my way"])
    expect(page.locator("#timeline li")).to_have_count(1)
    page.route("**/api/pulse", lambda route: route.fulfill(status=502), times=2)
    expect(page.locator("#stale")).to_contain_text("(HTTP 502). This page is out of date.")
    expect(page.locator("#stale")).to_be_hidden()


def test_render_export_page_previews_each_format_and_downloads(gateway, open_page):
    store_events(gateway.database, build_events(*[build_detection(common_name=MARKUP)] * 9))
    page = open_page(gateway.url, PHONE_WIDTH)
    page.goto("/export?species=Strix aluco")
    status = page.locator("#preview-status")
    expect(status).to_have_text("The first 8 rows of detections.csv.")
    expect(page.locator("#preview tbody tr").first).to_contain_text(MARKUP)
    assert_layout_intact(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text().count("Strix aluco") == 9
    for name in page.locator("[name=format]").evaluate_all("all => all.map(a => a.value)"):
        response = page.request.get(f"/api/export/preview?format={name}")
        assert response.status == page.request.get(f"/api/export?format={name}").status
    expect(page.get_by_label("Days in an occasion")).to_be_hidden()
    page.get_by_label("Detection histories").check()
    page.get_by_label("Days in an occasion").fill("0")
    expect(status).to_contain_text("occasion_days is 0, but should be from 1")


@pytest.mark.parametrize(
    ("path", "status_code", "expected_text"),
    [
        ("incidents/x", 404, "There is no such incident."),
        ("alerts?before=x", 422, "before: Input should be a valid integer"),
        ("nowhere", 404, "There is no page at this address."),
    ],
)
def test_build_error_response_gives_a_page(gateway, path, status_code, expected_text):
    response = requests.get(gateway.url + path)
    assert response.status_code == status_code
    assert f'<p id="error-message">{expected_text}' in response.text


def test_update_map_requests_tiles_only_from_the_configured_server(tmp_path, open_page):
    http = {"port": 0, "map_tiles": "http://127.0.0.1:9/{z}/{x}/{y}.png", "map_attribution": MARKUP}
    with serve_pages(f"sqlite:///{tmp_path}/gateway.db", http=http) as gateway:
        store_positions(gateway.database)
        page, tile_urls = open_page("http://127.0.0.1"), []
        page.route("**/*.png", lambda route: (tile_urls.append(route.request.url), route.abort()))
        page.goto(gateway.url)
        expect(page.locator(".leaflet-control-attribution")).to_have_text(MARKUP)
        wait_until(lambda: page.wait_for_timeout(1) or tile_urls)
    assert all(url.startswith("http://127.0.0.1:9/") for url in tile_urls)
