"""Loads a file in the Firefox Profiler's command-line front end.

It shares the web application's importer, upgraders and call tree.
"""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager

from tests.live.tools import installed, tool

TIMEOUT_SECONDS = 120
_SCRIPT = "node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js"
# `load` gives its daemon half a second to start, which a busy machine exceeds.
_STILL_STARTING = "most likely still starting"


@contextmanager
def loaded(path):
    # Its socket lives here, and pytest's directories have too long a path for one.
    with tempfile.TemporaryDirectory() as directory:
        session = Session(directory)
        try:
            session.load(path)
            yield session
        finally:
            session.run("stop", "--all")


class Session:
    def __init__(self, directory):
        self._command = [tool("static-node-26", "node"), installed("profiler-cli") / _SCRIPT]
        self._environment = dict(
            os.environ, PROFILER_CLI_SESSION_DIR=directory, PROFILER_CLI_NO_SYMBOLICATE="1"
        )

    def run(self, *arguments):
        return subprocess.run(
            [*self._command, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            env=self._environment,
        )

    def load(self, path):
        done = self.run("load", path)
        if _STILL_STARTING in done.stderr:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while (done := self.run("status")).returncode and time.monotonic() < deadline:
                time.sleep(0.5)
        assert done.returncode == 0, done.stderr

    def text(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ask(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def threads(self):
        """Busiest first. The first is "t-0" to `--thread`."""
        processes = self.ask("profile", "info", "--all")["processes"]
        threads = [thread for process in processes for thread in process["threads"]]
        return sorted(threads, key=lambda thread: thread["threadIndex"])

    def categories(self, thread="t-0"):
        """Category -> self weight."""
        found = self.ask("thread", "samples", "--thread", thread)["categoryBreakdown"]
        return {category["name"]: category["samples"] for category in found["categories"]}

    def stacks(self, thread="t-0"):
        """The names from the root to a node -> its self weight, where it has any."""

        def below(node, path):
            if node["selfSamples"]:
                yield path, node["selfSamples"]
            for child in node["children"]:
                yield from below(child, (*path, child["name"]))

        tree = self.ask("thread", "samples-top-down", "--thread", thread)["regularCallTree"]
        return dict(below(tree, ()))
