"""Adds inlined frames, files and lines to a finished profile."""

import contextlib
import dataclasses
import functools
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tidprof.debuginfo.expansion import expand_frames, join_chains, wanted_addresses
from tidprof.debuginfo.go_scopes import read_go_scopes
from tidprof.debuginfo.reader import DetailError, Scope, read_dwarf
from tidprof.elf.debug_files import find_supplement, has_dwarf, supplement_link
from tidprof.elf.file import ElfFile
from tidprof.elf.module import ElfModule
from tidprof.naming.symbols import Symbols
from tidprof.process.files import OpenFile
from tidprof.profile.findings import Findings
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack
from tidprof.profile.per_frame import PerFrame, distinct_frames

if TYPE_CHECKING:
    from tidprof.debuginfo.debuginfod import Debuginfod


def add_source_detail(
    profile: Profile, symbols: Symbols, debuginfod: "Debuginfod | None" = None
) -> None:
    """Does nothing unless `symbols.keep_files` was called before sampling.

    Problems go to `symbols.findings`. Ctrl-C skips the modules that have not been read yet.
    """
    if (kept := symbols.kept) is None:
        return
    frames_of: defaultdict[Module, list[Frame]] = defaultdict(list)
    for frame in distinct_frames([profile]):
        if frame.kind is CodeKind.NATIVE and frame.module in kept:
            frames_of[frame.module].append(frame)
    chains: dict[Frame, tuple[Frame, ...]] = {}
    try:
        with _interruptible():
            for module, frames in sorted(frames_of.items()):
                if (file := kept.get(module)) is not None:
                    chains |= _expand_module(file, frames, symbols, debuginfod)
                else:
                    _give_up(module, "the file changed during the recording", symbols.findings)
    except KeyboardInterrupt:
        symbols.findings.note("Some source detail is missing: reading it was interrupted.")
    if chains:
        _replace_frames(profile, chains)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGINT, previous)
        yield


def _expand_module(
    file: ElfModule, frames: list[Frame], symbols: Symbols, debuginfod: "Debuginfod | None"
) -> dict[Frame, tuple[Frame, ...]]:
    module, findings = frames[0].module, symbols.findings
    debug = file.elf if has_dwarf(file.elf) else file.debug_file()
    downloaded = None
    if debuginfod and module.build_id and not (debug and has_dwarf(debug)):
        downloaded = debuginfod.fetch(module.build_id, module.name, findings)
    if downloaded is not None:
        findings.sources.add("debuginfod")
        debug = downloaded
        file = ElfModule(file.elf, file.path, file.open_file, findings, downloaded)
    scopes: dict[int, list[Scope]] = {}
    if debug is not None and has_dwarf(debug):
        try:
            files = _dwarf_files(debug, file, module, findings, debuginfod)
            scopes = read_dwarf(files, wanted_addresses(frames, file))
        except DetailError as error:
            _give_up(module, str(error), findings)
    if any(scopes.values()):
        findings.sources.add("dwarf")
    elif go_table := file.go_table():
        scopes = read_go_scopes(go_table, wanted_addresses(frames, file))
    elif downloaded is None:
        return {}
    return expand_frames(frames, scopes, file, symbols)


def _dwarf_files(
    debug: ElfFile,
    file: ElfModule,
    module: Module,
    findings: Findings,
    debuginfod: "Debuginfod | None",
) -> list[OpenFile]:
    parts = [debug]
    if build_id := supplement_link(debug)[1]:
        supplement = find_supplement(debug, file.path, file.open_file)
        if supplement is None and debuginfod:
            supplement = debuginfod.fetch(build_id, module.name, findings)
        if supplement is None:
            raise DetailError(f"the dwz file with build id {build_id} is not installed")
        parts.append(supplement)
    sources = [part.source for part in parts if isinstance(part.source, OpenFile)]
    if len(sources) < len(parts):
        raise DetailError("it is not a file")
    return sources


def _give_up(module: Module, cause: str, findings: Findings) -> None:
    findings.problem("no_source_detail", f"There is no source detail for {module.name}: {cause}.")


def _replace_frames(profile: Profile, chains: Mapping[Frame, tuple[Frame, ...]]) -> None:
    chains_of = PerFrame(lambda frame: chains.get(frame) or (frame,))

    @functools.cache
    def expand(stack: Stack) -> Stack:
        return dataclasses.replace(stack, frames=join_chains(chains_of(stack.frames)))

    stacks, profile.stacks = profile.stacks, {}
    for (thread, stack), weight in stacks.items():
        profile.add(thread, expand(stack), weight.nanoseconds, weight.samples)
    for index, tick in enumerate(profile.timeline):
        profile.timeline[index] = tick._replace(stack=expand(tick.stack))
