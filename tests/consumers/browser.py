"""Drives the HTML flame graph in headless Chromium, as a user would."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

TIMEOUT_MS = 60_000
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


class ShownFrame(NamedTuple):
    name: str
    kind: str
    depth: int
    samples: int
    matched: bool
    x: float
    y: float
    width: float
    height: float


@contextmanager
def chromium():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "these tests need Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def flame_graph(path, browser=None):
    """Yield a `FlameGraphPage`. A script error, policy violation or request fails the test."""
    if browser is None:
        with chromium() as own, flame_graph(path, own) as page:
            yield page
        return
    url = Path(path).resolve().as_uri()
    complaints = []
    with browser.new_context(viewport={"width": 1280, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.on("request", lambda request: request.url != url and complaints.append(request.url))
        page.goto(url)
        assert not complaints, complaints
        yield FlameGraphPage(page)
    assert not complaints, complaints


class FlameGraphPage:
    """Methods that take a frame's name act on the widest frame with exactly that name."""

    def __init__(self, page):
        self.page = page

    def frames(self):
        """The frames wide enough to draw, top row first, scrolled into view or not."""
        self._settle()
        return [ShownFrame(**frame) for frame in self.page.evaluate("tidprof.frames()")]

    def names(self, depth=None):
        return [frame.name for frame in self.frames() if depth in (None, frame.depth)]

    def frame(self, name):
        frames = self.frames()
        found = [frame for frame in frames if frame.name == name]
        assert found, f"{name!r} is not among {sorted({frame.name for frame in frames})}"
        return max(found, key=lambda frame: frame.width)

    def width_share(self, name):
        return self.frame(name).width / self.frames()[0].width

    def zoom(self, name):
        self.page.mouse.click(*self._point_on(name))

    def reset_zoom(self):
        self.page.click("#reset")

    def hover(self, name):
        """Return the tooltip's text."""
        self.page.mouse.move(*self._point_on(name))
        self.page.wait_for_selector("#tooltip")
        return self.text("tooltip")

    def colour(self, name):
        """The distinct (r, g, b, a) painted along the frame's top, clear of label and outline."""
        self.page.mouse.move(0, 0)
        frame = self.frame(name)
        top = self._scroll_to(frame)
        pixels = self.page.evaluate(
            "(area) => [...document.getElementById('graph').getContext('2d')"
            ".getImageData(...area).data]",
            [round(frame.x) + 1, frame.y - top, min(16, int(frame.width) - 3), 1],
        )
        return {tuple(pixels[at : at + 4]) for at in range(0, len(pixels), 4)}

    def search(self, query):
        """Return the matched share of time, 0 to 1."""
        self.page.fill("#search", query)
        figure, percent, _ = self.text("matched").partition("%")
        return float(figure.lstrip("<")) / 100 if percent else 0.0

    def thread_choices(self):
        """Such as "worker (4 threads) · 40.0%"."""
        return [text.strip() for text in self.page.locator("#threads option").all_text_contents()]

    def pick_thread(self, name):
        """Take the first entry for `name`: a thread's name, "NAME (tid N)" or "All threads"."""
        choices = self.thread_choices()
        for index, choice in enumerate(choices):
            if choice.startswith((f"{name} · ", f"{name} (")):
                self.page.select_option("#threads", index=index)
                return
        raise AssertionError(f"{name!r} is not among {choices}")

    def invert(self, on=True):
        self.page.set_checked("#inverted", on)

    def split_by_thread(self, on=True):
        self.page.set_checked("#by-thread", on)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def text(self, part):
        """What title, headline, quality, notes, details, legend, matched or empty shows."""
        shown = self.page.locator(f"#{part}")
        return " ".join(shown.inner_text().split()) if shown.is_visible() else ""

    def screenshot(self, path):
        self._settle()
        self.page.screenshot(path=path)

    def _point_on(self, name):
        frame = self.frame(name)
        top = self._scroll_to(frame)
        canvas = self.page.locator("#graph").bounding_box()
        return (
            canvas["x"] + frame.x + frame.width / 2,
            canvas["y"] + frame.y - top + frame.height / 2,
        )

    def _scroll_to(self, frame):
        top = self.page.locator("#scroller").evaluate(
            """(scroller, [top, bottom]) => {
                const lowest = bottom - scroller.clientHeight;
                scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, lowest));
                return scroller.scrollTop;
            }""",
            [frame.y, frame.y + frame.height],
        )
        self._settle()
        return top

    def _settle(self):
        self.page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
