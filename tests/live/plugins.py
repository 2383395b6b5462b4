"""Drives tests/workloads/plugins.c. A library's thread and function are named after it."""

import time
from pathlib import Path

from tests.live.running import Running
from tests.live.workloads import build

_FRAME_SIZES = {"one": 16, "two": 80}


def library_recipe(name):
    return "plugins.c", f"-DWORK={name}_work", f"-DROOM={_FRAME_SIZES[name]}", "-shared", "-fPIC"


def library(name):
    return build(*library_recipe(name))


class PluginHost(Running):
    def __init__(self, *prefix):
        super().__init__(*prefix, build("plugins.c"))
        self.await_line("ready")
        self.send()

    def start(self, name, milliseconds, path):
        """Returns once the library is running."""
        self.send(f"{name} {milliseconds} {path}")
        while Path(f"/proc/{self.pid}/comm").read_text().strip() != name:
            assert self.process.poll() is None
            time.sleep(0.01)

    def run(self, name, milliseconds, path):
        """Returns the address that the library had."""
        self.send(f"{name} {milliseconds} {path}")
        return self.await_json()["address"]

    def end(self):
        self.process.stdin.close()
        assert self.finish() == 0


def is_named(line):
    return not line.cut and line.holds("_start", "main", "enter", f"{line.thread}_work")


def assert_never_misnamed(lines, names):
    for name in names:
        assert not [line for line in lines if f"{name}_work" in line.frames and line.thread != name]
