"""Starts other people's servers on a free loopback port, as an unprivileged user."""

import contextlib
import pwd
import socket
import subprocess
import time

from tests.live.running import PATIENCE_SECONDS, Running

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}


@contextlib.contextmanager
def server(home, port, *command, user=AS_NOBODY):
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with Running(*command, cwd=home, **quiet, **user) as running:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not is_listening(port):
                assert running.process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield running
        finally:
            running.process.terminate()  # which ends its workers too
            running.process.wait(PATIENCE_SECONDS)


def is_listening(port):
    with socket.socket() as client:
        return not client.connect_ex(("127.0.0.1", port))


def run(home, *command):
    words = [str(word) for word in command]
    subprocess.run(words, cwd=home, check=True, capture_output=True, **AS_NOBODY)
