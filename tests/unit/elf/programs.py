"""Builds small programs, and asks binutils about them."""

import os
import subprocess
from pathlib import Path

from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.file import ElfFile
from tidprof.elf.module import ElfModule
from tidprof.profile.findings import Findings

SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
int exported_data = 7;
static volatile int local_data = 3;
__attribute__((noipa)) static int hidden_work(int n) {
    char text[200];
    snprintf(text, sizeof text, "%d", n + local_data);
    return puts(text);
}
__attribute__((noipa)) int exported_work(int n) { return hidden_work(n) + hidden_work(n + 1); }
__attribute__((noipa)) int work(int n) { return exported_work(n) * rand(); }
int main(int count, char **arguments) { return work(count) == 42; }
"""


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def build(directory, *flags, source=SOURCE, name="program", language="c"):
    path = directory / name
    text = directory / f"{name}.{language}"
    text.write_text(source)
    run("gcc", "-O2", text, "-o", path, *flags)
    return path


def system_libc():
    return Path(run("gcc", "-print-file-name=libc.so.6").strip()).resolve()


def parse(path):
    return ElfFile(BytesReader(path.read_bytes()))


def load(path, files=None, findings=None):
    """`files` maps the paths that exist, as the module sees them, to their contents."""
    sources = {os.fsencode(place): BytesReader(data) for place, data in (files or {}).items()}
    return ElfModule(parse(path), bytes(path), sources.get, findings or Findings())


def nm(path):
    """Return each defined symbol's address and size."""
    rows = map(str.split, run("nm", "--defined-only", "--format=posix", path).splitlines())
    return {row[0]: (int(row[2], 16), int(row[3], 16) if row[3:] else 0) for row in rows}


def patch(path, offset, replacement):
    data = bytearray(path.read_bytes())
    data[offset : offset + len(replacement)] = replacement
    path.write_bytes(data)


def drop_section_headers(path):
    patch(path, 0x28, bytes(8))
    patch(path, 0x3C, bytes(4))
