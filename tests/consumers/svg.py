"""Opens an SVG flame graph, or a page around one, in Chromium."""

from contextlib import contextmanager
from typing import NamedTuple

from tests.consumers.browser import TIMEOUT_MS, chromium


class ShownBox(NamedTuple):
    name: str
    details: str
    label: str
    # Of the root's width.
    share: float
    red: int
    blue: int
    label_fits: bool


@contextmanager
def opened(path):
    """A script error, a policy violation, bad XML or a request fails the test."""
    complaints = []
    with chromium() as browser, browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.on("request", lambda sent: sent.url != path.as_uri() and complaints.append(sent.url))
        page.goto(path.as_uri())
        assert not page.locator("parsererror").count()
        yield page
    assert not complaints, complaints


def shown_boxes(page):
    """By name; of several with one name, the widest."""
    drawn = page.locator(".box:visible").evaluate_all(
        """(groups) => groups.map(({children: [title, rect, text]}) => [
            title.textContent, text.textContent, rect.getBBox().width, text.getBBox().width,
            rect.getAttribute("fill")])"""
    )
    boxes = {}
    for title, label, width, label_width, fill in sorted(drawn, key=lambda box: box[2]):
        name, _, details = title.partition("\n")
        red, _, blue = bytes.fromhex(fill[1:])
        share = round(width / drawn[0][2], 2)
        boxes[name] = ShownBox(name, details, label, share, red, blue, label_width <= width)
    return boxes
