"""Chromium, and the checks of a static page's layout in it."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support import program

_FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
# Each element that reaches past the window or hides some of its content, but for tables, which may scroll.
_CUT_OFF = """() => [...document.querySelectorAll("html, body, body *")].filter(each => {
    if (each.closest("table, svg")) return false;
    const box = each.getBoundingClientRect();
    const hides = !each.matches(".scroll") && each.clientWidth && each.scrollWidth > each.clientWidth + 1;
    return box.left < -1 || box.right > innerWidth + 1 || hides;
}).map(each => each.outerHTML.slice(0, 80))"""
# Scrolls each table to its right end, and gives the first cells that left the view, or that hide their row's last.
_LOST_NAMES = """() => [...document.querySelectorAll(".scroll")].flatMap(view => {
    view.scrollLeft = view.scrollWidth;
    const frame = view.getBoundingClientRect();
    const lost = [...view.querySelectorAll("tr")].filter(row => {
        const first = row.firstElementChild.getBoundingClientRect();
        const last = row.lastElementChild.getBoundingClientRect();
        return row.offsetHeight && (first.left < frame.left - 1 || first.right > last.left + 1);
    });
    view.scrollLeft = 0;
    return lost.map(row => row.firstElementChild.textContent);
})"""


@contextmanager
def chromium():
    """A headless browser. Without the program, the test is skipped."""
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in _FLAGS.split()]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


def opened(browser, path):
    """A tab that shows a file, which must load with no message on the console, no other request and no bad image."""
    page = browser.new_page()
    address = path.absolute().as_uri()
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url == address or complaints.append(request.url))
    page.goto(address)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert not complaints
    return page


def layout_faults(page, width):
    """What is cut off in a window of that width, and the names of the rows that scrolling takes out of sight."""
    page.set_viewport_size({"width": width, "height": 800})
    return page.evaluate(_CUT_OFF) + page.evaluate(_LOST_NAMES)


def table_text(page, selector):
    """The text of each cell of a table as it is rendered, row by row, without any footer."""
    rows = page.locator(f"{selector} :is(thead, tbody) tr:visible")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText))")
