"""What can be seen of one process, found as the pipeline would find it."""

import os
import time
from collections.abc import Iterator

from tidprof.address_space.binaries import Binaries
from tidprof.address_space.program import Program
from tidprof.cli.doctor.check import Check, Grade
from tidprof.elf.module import ElfModule
from tidprof.errors import TidprofError
from tidprof.process import procfs
from tidprof.process.history import History
from tidprof.profile.advice import about_children
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable
from tidprof.targets import census
from tidprof.targets.target import Target, find_process

_MAX_MODULES_LISTED = 5
# Only the full symbol table, of the file or of its debug file, names local functions.
_FULL_SOURCES = {"symtab", "debug_file", "minidebuginfo"}
_PROBES = 16


def check_process(pid: int) -> Iterator[Check]:
    try:
        task = find_process(pid)
    except TidprofError as error:
        yield Check(Grade.FAILED, "process", str(error))
        return
    stat, findings = procfs.read_stat(pid), Findings()
    if stat is not None:
        yield Check(
            Grade.OK, "process", f"{pid} is {printable(stat.name)}; threads: {stat.threads}"
        )
    history, now = History(list), time.monotonic_ns()
    program = Program(history.claim(pid, now), history, Binaries(findings), findings, True)
    program.move_to(now)
    program.survey(thoroughly=True)
    program.refresh(now)
    if children := census.count_busier_children(Target(processes=(task,))):
        yield Check(Grade.WARNING, "children", about_children(children))
    if program.table.mappings:
        yield from _check_modules(program)
        yield from _check_runtime(program)
    elif not findings.notes:
        yield Check(Grade.OK, "modules", "none: it is a kernel thread")
    yield from (Check(Grade.WARNING, "files", note) for note in findings.notes)


def _check_modules(program: Program) -> Iterator[Check]:
    regions = [program.region_at(mapping.start) for mapping in program.table.mappings]
    stripped, without_rules, names = set(), set(), set()
    for region in regions:
        if region is None or region.binary is None or not region.mapping.inode:
            continue
        name, module = printable(os.path.basename(region.mapping.path)), region.binary.module
        names.add(name)
        start, end = region.mapping.start - region.bias, region.mapping.end - region.bias
        if not _has_full_symbols(module, range(start, end, (end - start) // _PROBES)):
            stripped.add(name)
        if module.frames.next_function_start(0) is None:
            without_rules.add(name)
    yield Check(Grade.OK, "modules", f"{len(names)} can be read")
    if stripped:
        text = (
            f"only exported functions have names in {_listing(stripped)}. For the others, install "
            "the debug symbols (a -dbg, -dbgsym or -debuginfo package)."
        )
        yield Check(Grade.WARNING, "names", text)
    if without_rules:
        text = (
            f"there is no call-frame information in {_listing(without_rules)}, so stacks may be "
            "cut there. Build with -fasynchronous-unwind-tables."
        )
        yield Check(Grade.WARNING, "unwinding", text)


def _has_full_symbols(module: ElfModule, probes: range) -> bool:
    if module.elf.section(".symtab") is not None:
        return True
    addresses = (module.frames.next_function_start(probe) or probe for probe in probes)
    return any((found := module.symbol_at(a)) and found.source in _FULL_SOURCES for a in addresses)


def _check_runtime(program: Program) -> Iterator[Check]:
    has_generated_code = any(mapping.is_memory for mapping in program.table.mappings)
    if not program.runtimes and not has_generated_code:
        yield Check(Grade.OK, "runtime", "none: it has only native code")
        return
    names = ", ".join(runtime.name for runtime in program.runtimes)
    yield Check(Grade.OK, "runtime", names or "a JIT that tidprof does not know")
    sources = sorted(program.code_map.sources) if program.code_map else []
    if program.reader is not None:
        sources.insert(0, f"the structures of {program.reader.description}")
    yield Check(Grade.OK if sources else Grade.WARNING, "JIT sources", ", ".join(sources) or "none")
    yield from (Check(Grade.WARNING, "more", advice) for advice in program.advice())


def _listing(names: set[str]) -> str:
    more = len(names) - _MAX_MODULES_LISTED
    return ", ".join(sorted(names)[:_MAX_MODULES_LISTED]) + (
        f" and {more} more" if more > 0 else ""
    )
