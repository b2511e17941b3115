"""Every page of a simulated fleet in Chromium, and a restart behind nginx."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from edgesound_gateway.demo.simulated_fleet import TIMEZONE, populate_simulated_fleet
from support.browser import (
    DESKTOP_WIDTH,
    PHONE_WIDTH,
    assert_accessible,
    assert_layout_intact,
    launch_browser,
    open_checked_page,
    save_screenshot,
    serve_pages,
)
from support.gateways import get_json
from support.incidents import build_episode, store_alerts
from support.nginx import run_nginx
from support.tools import find_free_port

pytestmark = pytest.mark.slow
MAX_TRANSFER_BYTES = 150_000
PAGE_PATHS = {
    "fleet": "/",
    "alerts": "/alerts",
    "incident": "/incidents/{incident}",
    "station": "/stations/{station}",
    "species_list": "/species",
    "species": "/species/{label}",
    "detections": "/detections",
    "detection": "/detections/{station}/{id}",
    "review": "/review",
    "export": "/export",
    "people": "/people",
    "sign_in": "/sign-in",
    "error": "/stations/unknown",
}


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    database_url = f"sqlite:///{tmp_path_factory.mktemp('fleet')}/gateway.db"
    with serve_pages(database_url, timezone=TIMEZONE) as gateway:
        populate_simulated_fleet(gateway.database, gateway.config.clips_directory)
        yield gateway


@pytest.fixture(scope="module")
def paths(gateway):
    detection = get_json(gateway, "review")[0]
    incident = max(get_json(gateway, "incidents"), key=lambda item: len(item["alerts"]))
    values = {key: quote(detection[key]) for key in ("station", "id", "label")}
    return {
        name: path.format(incident=incident["id"], **values) for name, path in PAGE_PATHS.items()
    }


def _wait_for_scripts(page):
    page.wait_for_load_state()
    expect(page.locator(".chart:visible:empty, .map:empty, [aria-busy=true]")).to_have_count(0)


@pytest.mark.parametrize("name", PAGE_PATHS)
@pytest.mark.parametrize("width", [PHONE_WIDTH, DESKTOP_WIDTH])
def test_render_page_is_accessible_in_both_themes(browser, gateway, paths, tmp_path, name, width):
    with open_checked_page(browser, gateway.url, width) as page:
        page.set_default_timeout(120_000)  # plotly is slow to load on a busy machine.
        assert page.goto(paths[name]).status == (404 if name == "error" else 200)
        for color_scheme in "light", "dark":
            page.emulate_media(color_scheme=color_scheme)
            _wait_for_scripts(page)
            assert_accessible(page)
            assert_layout_intact(page)
            save_screenshot(page, tmp_path / f"{name}-{width}-{color_scheme}.png")
        page.evaluate("document.documentElement.style.fontSize = '150%'")
        assert_layout_intact(page)


@pytest.mark.parametrize("name", ["fleet", "incident"])
def test_render_page_transfers_at_most_150_kb(browser, gateway, paths, name):
    with open_checked_page(browser, gateway.url, PHONE_WIDTH) as page:
        page.goto(paths[name])
        expect(page.locator("#map .map-dot").first).to_be_attached()
        sizes = page.evaluate("performance.getEntries().map(entry => entry.transferSize ?? 0)")
    print(f"{name}: {sum(sizes):,} bytes with the map")
    assert 0 < sum(sizes) < MAX_TRANSFER_BYTES


def test_restart_behind_nginx_keeps_the_session_and_the_note(browser, tmp_path):
    database_url, http = f"sqlite:///{tmp_path}/gateway.db", {"port": find_free_port()}
    with (
        run_nginx(tmp_path, http["port"]) as url,
        open_checked_page(browser, url, PHONE_WIDTH, ignore_https_errors=True) as page,
    ):
        with serve_pages(database_url, http=http) as gateway:
            gateway.accounts.create_account("Ana", "administrator", "long enough")
            store_alerts(gateway.database, build_episode("oak-07")[0])
            page.goto("/alerts")
            page.get_by_label("Name").fill("Ana")
            page.get_by_label("Password").fill("long enough")
            page.get_by_role("button", name="Sign in").click()
            page.get_by_role("link", name="Gunshot at oak-07").click()
            page.get_by_label("Note").fill("On my way")
            assert [(c["secure"], c["httpOnly"]) for c in page.context.cookies()] == [(True, True)]
        expect(page.locator("#stale")).to_contain_text("The gateway is unavailable (HTTP 502).")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator(".form-error")).to_contain_text("(HTTP 502)")
        with serve_pages(database_url, http=http):
            expect(page.locator("#stale")).to_be_hidden()
            page.get_by_role("button", name="Acknowledge").click()
            expect(page.locator("#timeline")).to_contain_text("Ana acknowledged it: On my way")
            expect(page.locator(".form-error")).to_have_count(0)
