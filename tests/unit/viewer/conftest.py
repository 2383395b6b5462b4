"""Opens profiles in a real browser."""

from contextlib import ExitStack

import pytest

from tests.consumers.browser import chromium, flame_graph
from tidprof.viewer import html


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    with ExitStack() as pages:

        def show(profile, state=""):
            path = tmp_path / "profile.html"
            path.write_bytes(html.render(profile))
            return pages.enter_context(flame_graph(path, browser, state))

        yield show
