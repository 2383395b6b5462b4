"""Runs Go's own pprof on a file."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

TIMEOUT_SECONDS = 300
# Printed on stderr, but about the command line and not the file.
_CHATTER = re.compile(r"Generating |tag\w+:Interpreted ")
_TOP_ROW = re.compile(r" *(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*)")
_TAG_KEY = re.compile(r" ?(\w+): Total ")
_TAG_VALUE = re.compile(r" +([\d.]+) \( *\S+%\): (.*)")


class Counts(NamedTuple):
    flat: int
    cumulative: int


def run(*arguments):
    """Return what `go tool pprof ARGUMENTS` prints. Any warning from it fails the test."""
    go = shutil.which("go")
    assert go, "these tests need Go's pprof: apt-get install golang-go"
    done = subprocess.run(
        [go, "tool", "pprof", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
        env={**os.environ, "GOTOOLCHAIN": "local"},
    )
    warnings = [line for line in done.stderr.splitlines() if not _CHATTER.match(line)]
    assert (done.returncode, warnings) == (0, []), done.stderr
    return done.stdout


def top(*arguments):
    """Function -> `Counts` of samples. Takes options such as "-tagfocus=tid=7", then files."""
    output = run("-top", "-sample_index=samples", "-nodefraction=0", "-nodecount=0", *arguments)
    rows = [row for line in output.splitlines() if (row := _TOP_ROW.fullmatch(line))]
    functions = {row[3]: Counts(int(row[1]), int(row[2])) for row in rows}
    assert len(functions) == len(rows), f"a function has several nodes:\n{output}"
    return functions


def tags(path):
    """Label -> value -> samples, such as {"thread": {"main": 60}}."""
    labels = {}
    for line in run("-tags", "-sample_index=samples", path).splitlines():
        if key := _TAG_KEY.match(line):
            values = labels[key[1]] = {}
        elif value := _TAG_VALUE.fullmatch(line):
            values[value[2]] = round(float(value[1]))
    return labels
