"""Time and memory for perf maps, jitdumps and GDB JIT lists, from usual sizes to huge ones.

Run with ``python -m tests.bench.jit_inputs``; it exits with 1 on a miss. Times are CPU times, and
each limit on one is a ratio to another from the same run.
"""

import multiprocessing
import random
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.unit.jit.producers import (
    SECOND,
    FakeMemory,
    GdbRuntime,
    Target,
    eh_frame,
    elf_image,
    header,
    load,
    machine_code,
    unwind,
)

USUAL = 5000
HUGE = {"perf map": 5_000_000, "jitdump": 1_000_000, "GDB JIT": 50_000}
# With its unwind record and its head, each function takes 1 kB of the dump.
CODE = machine_code(0, 900)
REUSED_PLACES = 20_000
PROBES = 200
# Ten times the input may take this many times as long: ten, and room for cache effects.
MAX_GROWTH = 15
MAX_MEGABYTES = 64
# No call on a huge input may take longer than reading this many usual node maps.
MAX_CALL_IN_USUAL_MAPS = 30


class Result(NamedTuple):
    seconds: float
    longest_call: float
    megabytes: float
    named: float
    wrong: int


def address_of(number, layout):
    if layout == "reused":
        number %= REUSED_PLACES
    if layout != "ascending":
        number = number * 0x9E3779B1 % (1 << 24)
    return 0x7F0000000000 + number * 1024


def name_of(number):
    return b"JS:*f%d app/lib.js:12:3" % number


def write_input(target, kind, count, layout):
    functions = ((address_of(number, layout), name_of(number)) for number in range(count))
    if kind == "perf map":
        with target.map_path.open("wb") as file:
            file.writelines(b"%x 384 %s\n" % function for function in functions)
    elif kind == "jitdump":
        target.begin_dump(head=header())
        rules = unwind(SECOND, 32, len(CODE))
        with target.dump_path.open("ab") as file:
            file.writelines(rules + load(SECOND, *function, CODE) for function in functions)
    else:
        runtime, rules = GdbRuntime(target.memory), eh_frame(-256, 64, 32)
        target.code_map.add_gdb_descriptor(runtime.descriptor)
        for slot, (address, name) in enumerate(functions):
            runtime.register(slot, elf_image(address, [(name, 0, 64)], rules))


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(kind, count, layout):
    with tempfile.TemporaryDirectory() as directory:
        heap = count * GdbRuntime.SLOT_BYTES if kind == "GDB JIT" else 0
        target = Target(Path(directory), FakeMemory((1 << 20) + heap))
        write_input(target, kind, count, layout)
        code_map, calls, before = target.code_map, [], megabytes("VmRSS")

        def timed(call, *arguments):
            began = time.thread_time()
            result = call(*arguments)
            calls.append(time.thread_time() - began)
            return result

        timed(code_map.refresh, time.monotonic_ns())
        while code_map.has_backlog:
            timed(code_map.refresh, time.monotonic_ns())
        now = time.monotonic_ns()
        timed(code_map.refresh, now)
        timed(code_map.advance, now, None)
        seconds = sum(calls)
        live = range(max(count - REUSED_PLACES, 0) if layout == "reused" else 0, count)
        names = [
            (code.name, name_of(number))
            for number in random.Random(0).sample(live, PROBES)
            if (code := timed(code_map.find, address_of(number, layout) + 8))
        ]
        wrong = sum(found != expected for found, expected in names)
        return Result(seconds, max(calls), megabytes("VmHWM") - before, len(names) / PROBES, wrong)


def measure_alone(*arguments):
    """A process of its own gives each input its own peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def fastest(kind, count):
    return min(measure(kind, count, "scattered").seconds for _ in range(3))


def report(text, is_met):
    print(f"{'ok  ' if is_met else 'MISS'} {text}", flush=True)
    return is_met


def main():
    met, usual = [], {}
    for kind in HUGE:
        count = USUAL // 10 if kind == "GDB JIT" else USUAL
        usual[kind], large = fastest(kind, count), fastest(kind, 10 * count)
        text = (
            f"{kind}: {count:,} entries {usual[kind] * 1e3:.1f} ms, ten times {large * 1e3:.1f} ms"
        )
        met.append(report(text, large <= MAX_GROWTH * usual[kind]))
    for kind, count in HUGE.items():
        for layout in ("scattered",) if kind == "GDB JIT" else ("reused", "ascending", "scattered"):
            result = measure_alone(kind, count, layout)
            # Millions of live entries in no order defeat the index, and the oldest are dropped.
            may_drop = layout == "scattered" and kind != "GDB JIT"
            text = (
                f"{kind}: {count:,} entries, {layout}: {result.seconds:.1f} s,"
                f" longest call {result.longest_call * 1e3:.0f} ms, +{result.megabytes:.0f} MB,"
                f" {result.named:.0%} named, {result.wrong} wrongly"
            )
            is_right = result.wrong == 0 and result.named >= (0.05 if may_drop else 1)
            is_brief = result.longest_call <= MAX_CALL_IN_USUAL_MAPS * usual["perf map"]
            met.append(report(text, is_right and is_brief and result.megabytes <= MAX_MEGABYTES))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
