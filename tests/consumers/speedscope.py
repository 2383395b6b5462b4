"""Opens a file in speedscope's own application."""

import base64
from contextlib import contextmanager

from tests.consumers.browser import TIMEOUT_MS, chromium
from tests.live.tools import installed

_PAGE = "node_modules/speedscope/dist/release/index.html"


@contextmanager
def opened(path):
    """Yield the page once it shows the file, the way speedscope's own command hands it over."""
    application = installed("speedscope") / _PAGE
    loader = path.with_suffix(".js")
    content = base64.b64encode(path.read_bytes()).decode()
    loader.write_text(f"speedscope.loadFileFromBase64('profile.speedscope.json', '{content}')")
    with chromium() as browser, browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"{application.as_uri()}#localProfilePath={loader}")
        page.get_by_text("Sandwich").wait_for()
        yield page


def function_table(page):
    """Name -> total and self time, as the Sandwich view spells them."""
    page.get_by_text("Sandwich").click()
    page.wait_for_selector("td:visible")
    rows = page.locator("tr:has(td):visible").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )
    return {name: (total.split()[0], own.split()[0]) for total, own, name in rows}
