from contextlib import ExitStack

import pytest

from support.browser import launch_browser, open_checked_page


@pytest.fixture(scope="module")
def browser():
    """Not session-scoped: Playwright's running event loop would break `asyncio.run` elsewhere."""
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture
def open_page(browser):
    """Takes the arguments of `open_checked_page` after `browser`."""
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(
            open_checked_page(browser, *args, **kwargs)
        )
