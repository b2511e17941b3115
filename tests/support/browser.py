"""Chromium, and the checks that apply to every page."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from edgesound_gateway.app.server import start_gateway
from edgesound_gateway.config.gateway import GatewayConfig
from support.tools import find_program

PHONE_WIDTH, DESKTOP_WIDTH = 360, 1280
MARKUP = "<img src=x onerror=document.title=1>"


def serve_pages(database_url, **settings):
    """A context manager of a gateway with no broker."""
    defaults = {"http": {"port": 0}, "timezone": "UTC"}
    config = GatewayConfig(database=database_url, **defaults | settings)
    return start_gateway(config, has_broker=False)


@contextmanager
def launch_browser():
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_program("chromium")) as chromium,
    ):
        yield chromium


@contextmanager
def open_checked_page(browser, url, width=DESKTOP_WIDTH, **context_options):
    """A page in a new context. It must raise no error, and request nothing outside `url`."""
    violations, viewport = [], {"width": width, "height": 800}
    with browser.new_context(base_url=url, viewport=viewport, **context_options) as context:

        def check_request(request):
            if not request.url.startswith((url, "data:", "blob:")):
                violations.append(request.url)

        page = context.new_page()
        page.on("pageerror", lambda error: violations.append(error))
        page.on("request", check_request)
        yield page
    assert not violations, violations


def assert_layout_intact(page):
    """The page does not scroll horizontally, and `MARKUP` was not parsed as HTML."""
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    assert overflow <= 0, f"{page.url} overflows by {overflow} px"
    assert page.locator("img[src=x]").count() == 0


def assert_accessible(page):
    violations = [
        (violation["id"], [node["html"][:200] for node in violation["nodes"][:3]])
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
    assert not violations, (page.url, violations)


def save_screenshot(page, path):
    page.screenshot(path=path, full_page=True)
