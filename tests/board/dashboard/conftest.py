from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from support.browser import chromium
from support.dashboard import Dashboard
from yolo2dpu.board.dashboard import access, feed

LAPTOP = {"width": 1280, "height": 720}
PHONE = {"width": 360, "height": 720}


@pytest.fixture
def serve(capfd, monkeypatch):
    """A function that starts a `Dashboard`. None of its threads may print a traceback."""
    with ExitStack() as stack:
        yield lambda **arguments: stack.enter_context(closing(Dashboard(**arguments)))
        monkeypatch.setattr(feed, "_FAREWELL_SECONDS", 0)  # a browser keeps its connections after it has left a page
    assert "Traceback" not in capfd.readouterr().err


@pytest.fixture
def with_token(monkeypatch, tmp_path):
    """Dashboards need a token, as on any address but loopback, while the test stays on loopback."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(access, "is_loopback", lambda _: False)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def laptop_tab(browser):
    return browser.new_page(viewport=LAPTOP)


@pytest.fixture(scope="module")
def phone_tab(browser):
    return browser.new_page(viewport=PHONE, has_touch=True, is_mobile=True)


def _checked(tab):
    """Yield a tab whose scripts must raise nothing. It leaves its page before the servers stop."""
    errors = []

    def record(error):
        errors.append(error)

    tab.on("pageerror", record)
    yield tab
    tab.goto("about:blank")
    tab.remove_listener("pageerror", record)
    assert not errors


@pytest.fixture
def page(laptop_tab, serve):
    yield from _checked(laptop_tab)


@pytest.fixture
def phone(phone_tab, serve):
    yield from _checked(phone_tab)
