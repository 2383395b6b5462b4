"""Turns one program's walked stacks into packed ones, by the code that was there at the time."""

from array import array
from collections.abc import Callable, Sequence
from itertools import compress, count, repeat
from operator import not_

from tidprof.address_space.program import Program
from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.kernel.records import RawSample
from tidprof.naming import exceptions
from tidprof.naming.address_names import UNKNOWN_FRAME, AddressNames
from tidprof.naming.recent_stacks import RecentStacks
from tidprof.naming.signal_delivery import MAY_BE_HALF_DELIVERED, is_half_delivered
from tidprof.naming.symbols import Symbols
from tidprof.profile.cuts import Cut
from tidprof.profile.frame_pool import Ending, FrameId, MachineFrame, Memo, PackedStack
from tidprof.profile.frame_table import FrameTable
from tidprof.profile.model import UNKNOWN_JIT_FRAME, CodeKind
from tidprof.runtimes.reader import Capture
from tidprof.unwind.walk import KEY_WORD, Walk

# A runtime that publishes no names adds to them for ever. Past this, any new name forgets them all.
_MAX_NAMELESS = 4096
_NO_IDS = repeat(b"")
# The walker takes a leaf whose runtime's key is in the table to have a frame. Other leaves are
# kept this far from any key that the kernel gives.
_UNCHECKED_LEAF = 1 << 64


class Namer:
    """Looks each frame up in the program's `FrameTable`, and resolves only those that are new."""

    def __init__(
        self, program: Program, symbols: Symbols, has_frame: Callable[[int], bool]
    ) -> None:
        """A caller is entered in the table only if `has_frame` is true of its address."""
        self.addresses = AddressNames(program, symbols)
        # Generated code that had no name when the code map was at `_version`.
        self.nameless: set[int] = set()
        self.met_unread_interpreter = False
        # How many stacks lack something that an earlier look might have found.
        self.shortfalls = 0
        self._program, self._symbols, self._has_frame = program, symbols, has_frame
        self._version = 0
        self.clear()

    def clear(self) -> None:
        """Forget all frames, and go on with the pool that is now in use."""
        pool = self._symbols.pool
        self.table = FrameTable(pool)
        # Waits have stacks of their own, since those may hold a cause.
        self.recent, self.recent_waits = RecentStacks(), RecentStacks()
        self.nameless.clear()
        self._endings = Memo[tuple[str, bool], FrameId](
            lambda ending: pool.id_of(Ending(str(ending[0]), ending[1]))
        )
        # Few programs have the frames that the rare corrections look for.
        self._has_met_unwinder = self._has_met_suspect = False

    def forget(self, changed: Sequence[tuple[int, int]]) -> None:
        """The code in these ranges has been replaced. The code map may also have more names."""
        code_map = self._program.code_map
        if self.nameless and code_map is not None and code_map.version != self._version:
            changed = [*changed, *((address, address + 1) for address in self.nameless)]
            if len(self.nameless) == _MAX_NAMELESS:
                changed = [(0, 1 << 64)]
            self.nameless.clear()
        if changed:
            self.table.forget(changed)
            self.recent.clear()
            self.recent_waits.clear()

    def look_up(self, frames: bytes) -> list[FrameId]:
        """The id of each frame of a walk, or an empty one where its key is new."""
        keys = array("Q", frames)[KEY_WORD::WORDS_PER_FRAME].tolist()
        if keys:
            keys[0] = -keys[0]
        return list(map(self.table.get, keys, _NO_IDS))

    def name(self, sample: RawSample, walk: Walk, ids: list[FrameId]) -> PackedStack:
        """The user frames. `ids` are what `look_up` gave for the walk."""
        program, words = self._program, memoryview(walk.frames).cast("Q")
        capture = Capture(
            sample.time,
            words,
            walk.notes,
            sample.second_notes,
            sample.leaf,
            walk.cut,
            self.table,
            ids,
        )
        if not all(ids):
            for index in compress(count(), map(not_, ids)):
                ids[index] = self._resolve(capture, index)
        if self._has_met_unwinder or (MAY_BE_HALF_DELIVERED and sample.kernel_frames):
            self._drop_false_callers(sample, capture)
        if program.reader is not None:
            cause = None if sample.weight else program.reader.cause_of_wait(capture)
            program.reader.arrange(capture)
            if capture.callees or capture.dropped:
                capture.weave()
            if cause is not None:
                capture.ids.insert(0, self.table.id_of(cause))
        if program.unread_interpreters:
            self._mark_unread_scripts(capture)
        self.shortfalls += capture.fell_short
        ids = capture.ids
        ids.append(self._endings[capture.cut, walk.used_frame_pointer])
        stack = PackedStack(b"".join(ids))
        if self._has_met_suspect and capture.indexes_where(program.runtime.is_suspect):
            pool = self.table.pool
            stack = pool.pack(program.runtime.amend(pool.unpack(stack)))
        if walk.is_repeatable and capture.is_lasting and not capture.fell_short:
            recent = self.recent if sample.weight else self.recent_waits
            recent.remember(sample, stack, walk.return_offset)
        return stack

    def _resolve(self, capture: Capture, index: int) -> FrameId:
        program, table, reader = self._program, self.table, self._program.reader
        address, _, _, key = capture.words[index * WORDS_PER_FRAME : (index + 1) * WORDS_PER_FRAME]
        is_kernels_key = bool(key)
        key = key or (address if reader is None else reader.key_of(capture, index))
        if not index:
            may_lack_frame = key != address and (bool(capture.cut) or not is_kernels_key)
            key = -key - _UNCHECKED_LEAF * may_lack_frame
        if known := table.recall(key, address):
            return known
        frame = None
        if not index and capture.leaf is not None and program.has_code_records:
            frame = self.addresses.name_by_code(address, capture.leaf.code)
        # The code that BPF saw is evidence for this sample alone.
        is_lasting, may_get_name = frame is None, False
        if frame is None:
            frame, may_get_name = self.addresses.name(address)
        frames: MachineFrame = (frame,)
        if reader is not None:
            frames, holds = reader.name(capture, index, frame)
            is_lasting &= holds
        capture.fell_short |= frames[0] is UNKNOWN_JIT_FRAME and not is_lasting
        self._has_met_unwinder |= exceptions.is_unwinder(frame)
        self._has_met_suspect |= program.runtime.is_suspect(frames)
        frame_id = table.pool.id_of(frames)
        if is_lasting and frame is not UNKNOWN_FRAME and (not index or self._has_frame(address)):
            table.remember(key, address, frame_id)
            if may_get_name and not frames[0].named:
                self._note_nameless(address)
        else:
            capture.is_lasting = False
        return frame_id

    def _note_nameless(self, address: int) -> None:
        assert self._program.code_map is not None
        if not self.nameless:
            self._version = self._program.code_map.version
        if len(self.nameless) < _MAX_NAMELESS:
            self.nameless.add(address)

    def _drop_false_callers(self, sample: RawSample, capture: Capture) -> None:
        program, addresses = self._program, capture.addresses
        kept = exceptions.count_true_frames(program, capture.frame, addresses)
        if MAY_BE_HALF_DELIVERED and sample.kernel_frames:
            kernel = self._symbols.kernel.frames(sample.kernel_frames, sample.time)
            kept = 1 if is_half_delivered(program, kernel, addresses) else kept
        if kept < len(addresses):
            capture.is_lasting = False
            del capture.ids[kept:]
            capture.words, capture.cut = capture.words[: kept * WORDS_PER_FRAME], Cut.STACK_SWITCH

    def _mark_unread_scripts(self, capture: Capture) -> None:
        """An interpreter's own functions are no answer to what the program was doing."""
        for runtime in self._program.unread_interpreters:
            loops = capture.indexes_where(runtime.is_interpreter_loop)
            if loops and all(map(self.table.facts(_is_native).__getitem__, capture.ids)):
                self.met_unread_interpreter = True
                capture.ids.insert(loops[0], self.table.id_of(runtime.unknown_frame))
                return


def _is_native(frames: MachineFrame) -> bool:
    return frames[0].kind is CodeKind.NATIVE
