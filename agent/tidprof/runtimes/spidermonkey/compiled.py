"""Finds the line, and the inlined functions, at a call in code from Baseline or Ion.

These tables are read after the sample, and count only if the function still has that very code.
Ion throws its code away before a function that it has inlined is freed or moved.
"""

import struct
from bisect import bisect_right
from collections.abc import Mapping
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from tidprof.process.memory import Memory
from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import UNKNOWN_JIT_FRAME, Frame
from tidprof.runtimes.spidermonkey import recovery
from tidprof.runtimes.spidermonkey.functions import NO_PLACE, Function, JsFunctions, Script
from tidprof.runtimes.spidermonkey.notes import LONGEST_NATIVE_CALL
from tidprof.runtimes.spidermonkey.recovery import Allocation, BadTableError, ResumePoint
from tidprof.runtimes.spidermonkey.releases import Release
from tidprof.runtimes.spidermonkey.spelling import BASELINE_TIER, ION_TIER
from tidprof.support.bounded_cache import BoundedCache

UNKNOWN_INLINED_FRAME = UNKNOWN_JIT_FRAME._replace(inlined=True)

# jit/BaselineJIT.h: its JitCode, and where its RetAddrEntries start and end.
_BASELINE_SCRIPT = struct.Struct("<Q24xII")
_BYTECODE_OFFSET_MASK = (1 << 28) - 1
# jit/IonScript.h: where each of its tables starts, and its JitCode. 102 has one table more.
_ION_SCRIPT, _ION_SCRIPT_OF_102 = struct.Struct("<11I4xQ"), struct.Struct("<6I4x5IQ")
_NO_SLOT = 1
_PAIR = struct.Struct("<II")
# The largest functions that Ion compiles have tables of a few hundred kB.
_MAX_TABLE_BYTES = 1 << 20
_CACHE_BYTES = 4 << 20


class CodeGoneError(Exception):
    """The function no longer has the code that ran, or its tables cannot be read."""


class _IonTables(NamedTuple):
    constants: bytes
    # In order: the offset after a call, and that of its safepoint.
    safepoint_offsets: list[tuple[int, int]]
    # By the offset of the place that is patched to leave the code.
    snapshot_offsets: dict[int, int]
    safepoints: bytes
    snapshots: bytes
    allocations: bytes
    recovers: bytes
    has_inlined_code: bool


class CompiledCode:
    """Reads the tables that SpiderMonkey keeps beside a function's machine code."""

    def __init__(self, memory: Memory, release: Release, functions: JsFunctions) -> None:
        self._memory, self._release, self._functions = memory, release, functions
        self._ion_script = _ION_SCRIPT_OF_102 if release.ion_frame_size else _ION_SCRIPT
        self._ion_tables = BoundedCache[tuple[int, bytes], _IonTables](_CACHE_BYTES)

    def baseline_call(self, function: Function, fingerprint: int, call: int, place: int) -> Frame:
        """`call` is the address of the call's last byte, and `place` its offset in the code."""
        baseline = self._compiled(self._script(function, fingerprint), 0)
        code, start, end = self._unpack(_BASELINE_SCRIPT, baseline)
        self._check_start(code, call - place)
        entries = dict(_PAIR.iter_unpack(self._read(baseline + start, end - start & -8)))
        offset = entries.get(place + 1)
        offset = NO_PLACE if offset is None else offset & _BYTECODE_OFFSET_MASK
        return self._functions.frame(function, BASELINE_TIER, offset)

    def has_inlined_code(self, function: Function, fingerprint: int, start: int) -> bool:
        return self._tables(self._script(function, fingerprint), start).has_inlined_code

    def ion_call(
        self, function: Function, fingerprint: int, call: int, place: int, slots: Mapping[int, int]
    ) -> MachineFrame:
        """Empty for a call of which Ion keeps no record, since it can lead to no script."""
        outermost = self._script(function, fingerprint)
        tables, frames = self._tables(outermost, call - place), list[Frame]()
        script: Script | None = outermost
        current: Function | None = function
        try:
            points = self._resume_points(tables, place + 1)
            for point in points:
                if script is None or current is None:
                    frames.append(UNKNOWN_INLINED_FRAME)
                    break
                offset = point.bytecode_offset
                frames.append(self._functions.frame(current, ION_TIER, offset, bool(frames)))
                if point is not points[-1]:
                    script = self._callee(script, point, tables, slots)
                    current = script and self._functions.function_of(script)
        except BadTableError:
            raise CodeGoneError from None
        return tuple(reversed(frames))

    def _resume_points(self, tables: _IonTables, after_call: int) -> list[ResumePoint]:
        """For a native function, the safepoint is at a made-up return address before the call."""
        index = bisect_right(tables.safepoint_offsets, after_call, key=itemgetter(0)) - 1
        if index < 0:
            return []
        start, at = tables.safepoint_offsets[index]
        # A safepoint starts with the offset of the place to patch, which follows the instruction
        # that calls (jit/Safepoints.cpp).
        place = recovery.first_number(tables.safepoints, at)
        if start != after_call and not after_call <= place < start + LONGEST_NATIVE_CALL:
            return []
        if place not in tables.snapshot_offsets:
            raise BadTableError
        at = tables.snapshot_offsets[place]
        return recovery.resume_points(tables.snapshots, at, tables.recovers, self._release.major)

    def _callee(
        self, caller: Script, point: ResumePoint, tables: _IonTables, slots: Mapping[int, int]
    ) -> Script | None:
        """Its values end in the callee, `this`, the arguments, and for `new` the target."""
        count = self._memory.word(caller.bytecode + point.bytecode_offset + 1) & 0xFFFF
        # With `call`, the first argument has become `this`. A getter has no argument.
        after = 1 if point.is_accessor else max(count, 1) if point.is_through_call else count + 1
        if after >= len(point.allocations):
            return None
        *others, last = (
            recovery.allocation_at(tables.allocations, at) for at in point.allocations[:-after][-2:]
        )
        script = self._script_in(last, tables, slots)
        before = self._script_in(others[0], tables, slots) if others else None
        if script is not None:
            return None if point.is_accessor and before else script
        # If that is surely no function, it is `this`: of a setter, or under `new`.
        is_known = last.is_recovered or last.constant is not None or self._offset(last) in slots
        return before if is_known and not point.is_through_call else None

    def _script_in(
        self, value: Allocation, tables: _IonTables, slots: Mapping[int, int]
    ) -> Script | None:
        address = slots.get(self._offset(value), 0)
        if value.constant is not None:
            function = int.from_bytes(tables.constants[8 * value.constant :][:8], "little")
            address = self._functions.script_of(function)
        script = self._functions.read_script(address)
        return script if script and script.function else None

    def _offset(self, value: Allocation) -> int:
        """From the frame pointer. Where sizes link frames, they start at the return address."""
        return (
            _NO_SLOT if value.slot is None else 8 * bool(self._release.ion_frame_size) - value.slot
        )

    def _script(self, function: Function, fingerprint: int) -> Script:
        script = self._functions.read_script(function.script)
        if script is None or script.fingerprint != fingerprint:
            raise CodeGoneError
        return script

    def _compiled(self, script: Script, tier: int) -> int:
        return self._memory.word(script.jit_script + self._release.jit_script_baseline + 8 * tier)

    def _tables(self, script: Script, start: int) -> _IonTables:
        address = self._compiled(script, 1)
        header = self._read(address, self._ion_script.size)
        *offsets, code = self._ion_script.unpack(header)
        self._check_start(code, start)
        key = script.fingerprint ^ start, header
        if (tables := self._ion_tables.find(key)) is None:
            data = self._read(address, offsets[-1])
            if self._compiled(script, 1) != address:
                raise CodeGoneError
            tables = self._ion_tables.put(key, self._split(data, offsets), 4 * len(data))
        return tables

    def _split(self, data: bytes, offsets: list[int]) -> _IonTables:
        parts = [data[start:end] for start, end in pairwise(offsets)]
        constants, _, _, leaving, calls, _, safepoints, snapshots, allocations, recovers = parts
        try:
            has_inlined_code = recovery.has_inlined_code(recovers, self._release.major)
        except BadTableError:
            raise CodeGoneError from None
        by_call, by_place = (_PAIR.iter_unpack(x[: len(x) & -8]) for x in (calls, leaving))
        return _IonTables(
            constants,
            sorted(by_call),
            dict(by_place),
            safepoints,
            snapshots,
            allocations,
            recovers,
            has_inlined_code,
        )

    def _check_start(self, code: int, start: int) -> None:
        if self._memory.word(code) != start:
            raise CodeGoneError

    def _unpack(self, structure: struct.Struct, address: int) -> tuple[int, ...]:
        return structure.unpack(self._read(address, structure.size))

    def _read(self, address: int, size: int) -> bytes:
        data = self._memory.read(address, size) if size <= _MAX_TABLE_BYTES else b""
        if len(data) != size:
            raise CodeGoneError
        return data
