"""Makes a profile out of a file's addresses, as if each had been sampled, and adds its detail."""

import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

from tests.live.workloads import WORKLOADS
from tests.unit.elf.programs import run
from tidprof.address_space.binaries import Binaries
from tidprof.debuginfo.detail import add_source_detail
from tidprof.naming.symbols import Symbols
from tidprof.process.files import Root
from tidprof.profile.findings import Findings
from tidprof.profile.model import Profile, Stack, Thread, Tick

THREAD = Thread(1, 1, "process", "thread")


class Sampled:
    def __init__(self, root="/"):
        self.findings = Findings()
        self.symbols = Symbols(self.findings)
        self.symbols.keep_files()
        self.profile = Profile(0, 1)
        self._root = Root(str(root))
        self._binaries = Binaries(self.findings)

    def sample(self, path, addresses):
        path = os.fsencode(path)
        binary = self._binaries.load(self._root.open(path), path, self._root)
        region = SimpleNamespace(path=path, bias=0, binary=binary)
        for address in addresses:
            stack = Stack((self.symbols.native_frame(region, address),))
            self.profile.add(THREAD, stack, 1)
            self.profile.timeline.append(Tick(0, 1, THREAD, stack))
        return self

    def finish(self, debuginfod=None):
        """Return the frames of each sample, in the order in which they were taken."""
        add_source_detail(self.profile, self.symbols, debuginfod)
        self.symbols.demangler.close()
        return [tick.stack.frames for tick in self.profile.timeline]


def code_addresses(path, matching="", at_most=3000):
    """Bytes spread evenly over the functions whose symbols match."""
    rows = [row.split() for row in run("nm", "--defined-only", "-S", path).splitlines()]
    spans = [
        row for row in rows if len(row) == 4 and row[2] in "tTW" and re.search(matching, row[3])
    ]
    every = sorted({int(row[0], 16) + at for row in spans for at in range(int(row[1], 16))})
    return every[:: len(every) // at_most + 1]


def addr2line(path, addresses, program="addr2line"):
    """For each address, (raw name, file, line) from the outermost function inwards."""
    text = subprocess.run(
        [program, "-a", "-f", "-i", "-e", path],
        input="".join(f"{address:#x}\n" for address in addresses),
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    chains = []
    for block in re.split(r"^0x[0-9a-f]+\n", text, flags=re.M)[1:]:
        lines, chain = block.splitlines(), []
        for name, place in zip(lines[::2], lines[1::2], strict=True):
            file, _, line = place.partition(" (discriminator")[0].rpartition(":")
            chain.insert(0, (name, Path(file).name, int(line) if line.isdigit() else 0))
        chains.append(chain)
    return chains


def compile_workload(directory, source, *flags, compiler="gcc"):
    program = directory / Path(source).stem
    libraries = ["-lstdc++"] if source.endswith(".cpp") else []
    run(compiler, "-O2", "-g", *flags, WORKLOADS / source, *libraries, "-o", program)
    return program


def split_off_debug_file(program, debug_file, *flags):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", *flags, program, debug_file)
    run("strip", program)


def names(chains):
    return {tuple(frame.function for frame in chain) for chain in chains}
