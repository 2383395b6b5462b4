"""Drives the HTML flame graph in headless Chromium, as a user would."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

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
def flame_graph(path, browser=None, state=""):
    """Yield a `FlameGraphPage`. A script error, policy violation or request fails the test.

    `state` is what follows the "#" in the URL.
    """
    if browser is None:
        with chromium() as own, flame_graph(path, own, state) as page:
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
        page.goto(f"{url}#{state}" if state else url)
        try:
            shown = FlameGraphPage(page)
        finally:
            assert not complaints, complaints
        yield shown
    assert not complaints, complaints


class FlameGraphPage:
    """Methods that take a frame's name act on the widest frame with exactly that name."""

    def __init__(self, page):
        self.page = page
        page.wait_for_selector("body:not([aria-busy]) > #tooltip", state="attached")

    def frames(self):
        """The frames wide enough to draw, top row first, scrolled into view or not."""
        self.settle()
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

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def state(self):
        return urlsplit(self.page.evaluate("location.href")).fragment

    def open_view(self, name):
        """One of graph, functions and quality."""
        self.page.click(f"#show-{name}")

    def rows(self, part):
        """The text of each cell in function-rows, callers, callees or thread-quality."""
        return self.page.locator(f"#{part} tr").evaluate_all(
            "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
        )

    def lanes(self):
        return self.page.locator("#lane-names button:visible").all_text_contents()

    def lane_colours(self, name, share):
        """The (r, g, b, a) in a lane from top to bottom, at this share of the duration."""
        self.settle()
        pixels = self.page.locator("#lanes").evaluate(
            """(canvas, [lane, lanes, share]) => {
                const height = canvas.height / lanes;
                const area = [canvas.width * share, lane * height, 1, height];
                return [...canvas.getContext("2d").getImageData(...area).data];
            }""",
            [self.lanes().index(name), len(self.lanes()), share],
        )
        return [tuple(pixels[at : at + 4]) for at in range(0, len(pixels), 4)]

    def drag_range(self, first, last):
        """Between two shares of the duration."""
        plot = self.page.locator("#plot").bounding_box()
        self.page.mouse.move(plot["x"] + plot["width"] * first, plot["y"] + 5)
        self.page.mouse.down()
        self.page.mouse.move(plot["x"] + plot["width"] * last, plot["y"] + 5, steps=2)
        self.page.mouse.up()

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def text(self, part):
        """What the element with this id shows, such as title, quality, details or matched."""
        shown = self.page.locator(f"#{part}")
        return " ".join(shown.inner_text().split()) if shown.is_visible() else ""

    def screenshot(self, path):
        self.settle()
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
        self.settle()
        return top

    def settle(self):
        self.page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
