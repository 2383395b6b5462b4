"""Opens a page in a real browser, which has no network."""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

from tests.bench.usage import family
from tests.live.running import Running, cpu_seconds

# All of a browser's processes end with the first.
_APART = ("unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child")
_PREFERENCES = {
    "browser.dom.window.dump.enabled": True,
    "dom.max_script_run_time": 0,
    "javascript.options.asmjs": True,
}


@contextlib.contextmanager
def firefox(address, program="firefox-esr", variables=()):
    """The page must dump() "ready" and then keep busy. Gives its process as `page_pid`."""
    with tempfile.TemporaryDirectory() as profile:
        lines = (
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in _PREFERENCES.items()
        )
        Path(profile, "user.js").write_text("".join(lines))
        command = program, "--headless", "--no-remote", "--profile", profile, address
        with Running(
            *_APART, *command, env=os.environ | {"HOME": profile, **dict(variables)}
        ) as browser:
            browser.await_line("ready")
            browser.page_pid = _busiest(browser.pid, "comm", b"file:// Content")
            yield browser


@contextlib.contextmanager
def chromium(address, *flags):
    """The page must log "ready" and then keep busy. Gives its process as `page_pid`."""
    with tempfile.TemporaryDirectory() as profile:
        # It starts as root only without its sandbox, and a perf map needs that too.
        options = "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"
        command = "chromium", *options, "--remote-debugging-port=0", f"--user-data-dir={profile}"
        with Running(*_APART, *command, *flags, address, cwd=profile) as browser:
            browser.await_line('"ready"', stream="stderr")
            browser.page_pid = _busiest(browser.pid, "cmdline", b"--type=renderer")
            yield browser


def _busiest(pid, file, text):
    def times():
        found = {}
        for each in family(pid):
            with contextlib.suppress(OSError):
                if text in Path(f"/proc/{each}/{file}").read_bytes():
                    found[each] = cpu_seconds(each)
        return found

    before = times()
    time.sleep(1)
    after = times()
    return max(before.keys() & after.keys(), key=lambda each: after[each] - before[each])
