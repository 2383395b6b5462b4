"""A JVM that has started up, and the frames that stand for a place in its code."""

from bisect import bisect_left, bisect_right
from functools import cached_property

from tidprof.profile.model import (
    INTERPRETED_TIER,
    JIT_MODULE,
    UNKNOWN_JIT_FRAME,
    CodeKind,
    Frame,
    as_uncertain,
)
from tidprof.profile.text import printable
from tidprof.runtimes.hotspot.blobs import Blob, Blobs
from tidprof.runtimes.hotspot.bytecode import is_simple_arithmetic, loop_ending_at, may_call
from tidprof.runtimes.hotspot.encoding import Scope, read_scopes
from tidprof.runtimes.hotspot.interpreter import Interpreter
from tidprof.runtimes.hotspot.layout import IN_CALLED_STUB, NO_BCI, describe
from tidprof.runtimes.hotspot.methods import Method, Methods
from tidprof.runtimes.hotspot.polls import poll_of_loop
from tidprof.runtimes.hotspot.shapes import native as shapes
from tidprof.runtimes.hotspot.structs import UnpublishedError, VmStructs, read_number

INTERPRETER_FRAME = Frame("Interpreter", CodeKind.INTERPRETED, JIT_MODULE)
_CALLED_STUB = Frame("to_interpreter_stub", CodeKind.JIT, JIT_MODULE, is_machinery=True)
_UNKNOWN_INLINED = UNKNOWN_JIT_FRAME._replace(inlined=True)
# In bytes: the two or three instructions that one addition or shift can become.
_LONGEST_ARITHMETIC = 12
_FIRST_WITHOUT_ZERO_BYTES = 20
_FIRST_WITHOUT_SWEEPER = 20
# NMethodSweeper::_traversals. It rises with each scan of the stacks, and is not in the tables.
# See share/runtime/sweeper.cpp.
_SCAN_COUNT = b"_ZN14NMethodSweeper11_traversalsE"


def _from_leaf(frames: list[Frame], is_certain: bool) -> tuple[Frame, ...]:
    if frames and frames[-1].named and not is_certain:
        frames[-1] = as_uncertain(frames[-1])
    return tuple(reversed(frames))


class Jvm:
    """Gives the Java frames for a place that BPF or the stepper has noted.

    Raises UnpublishedError, but only while it is being made.
    """

    def __init__(self, vm: VmStructs, interpreter: Interpreter, version: int) -> None:
        self.memory = vm.memory
        self.interpreter = interpreter
        self._has_sweeper = version < _FIRST_WITHOUT_SWEEPER
        self._scan_count = vm.address_of(_SCAN_COUNT) if self._has_sweeper else 0
        self.layout = layout = describe(
            vm, interpreter, self._scan_count, shapes.fixed_frame(version)
        )
        self.code = range(layout.code_start, layout.code_start + layout.code_size)
        self._excluded_bytes = int(version >= _FIRST_WITHOUT_ZERO_BYTES)
        self.methods = Methods(vm, layout, self._excluded_bytes)
        self.blobs = Blobs(vm, layout, self.methods)
        self._vm = vm

    @cached_property
    def describes_all_code(self) -> bool:
        try:
            return self._vm.flag(b"DebugNonSafepoints")
        except UnpublishedError:
            return False

    def count_collections(self) -> int:
        return read_number(self.memory, self.layout.collection_count, 4)

    def may_have_freed_code_since(self, scans: int) -> bool:
        """A sweeper frees compiled code without a collection, once a scan finds it on no stack."""
        address = self._scan_count
        return self._has_sweeper and (not address or read_number(self.memory, address, 4) != scans)

    def interpreted_frames(
        self, bci: int, address: int, identity: int, time: int
    ) -> tuple[Frame, ...]:
        if not address:
            return (INTERPRETER_FRAME,)
        method = self.methods.find(address, identity, time)
        if method is None:
            return (UNKNOWN_JIT_FRAME,)
        method.known_since = min(method.known_since, time)
        return (method.frame(0 if bci == NO_BCI else method.line_at(bci), INTERPRETED_TIER),)

    def blob_frames(
        self, position: int, address: int, identity: int, time: int, is_leaf: bool
    ) -> tuple[Frame, ...]:
        """From the innermost inlined method outwards."""
        blob = self.blobs.find(address, identity)
        if blob is None:
            return (UNKNOWN_JIT_FRAME,)
        blob.known_since = min(blob.known_since, time)
        if position == IN_CALLED_STUB:
            return (_CALLED_STUB,)
        if blob.method is None:
            # Such a stub only passes a method's call on to the JVM.
            is_machinery = bool(blob.frame_size) and not is_leaf
            name = printable(blob.name)
            return (Frame(name, CodeKind.JIT, JIT_MODULE, is_machinery=is_machinery),)
        if is_leaf and not self.describes_all_code and blob.tier != "native":
            return self._interrupted_frames(blob, blob.method, position)
        if is_leaf:
            before = after = bisect_right(blob.positions, position)
            if doubtful := self._frames_without_scope(blob, blob.method, after):
                return doubtful
        else:
            after = bisect_left(blob.positions, position)
            is_exact = self.describes_all_code or blob.has_scope_at(position)
            before = after if is_exact else after - 1
        first = self._scopes(blob, before)
        frames = self._shared(blob, first, first if before == after else self._scopes(blob, after))
        return tuple(reversed(frames)) or (blob.method.frame(0, blob.tier),)

    def _interrupted_frames(self, blob: Blob, own: Method, position: int) -> tuple[Frame, ...]:
        """Only calls and safepoints have scopes, so most instructions must be placed by those."""
        after = bisect_left(blob.positions, position)
        poll = poll_of_loop(blob, self.blobs.code_of(blob), position)
        if poll is not None and (scopes := self._scopes(blob, poll)):
            frames = self._shared(blob, scopes, scopes)
            method = self._innermost_method(blob, own, scopes)
            loop = None if method is None else loop_ending_at(method.bytecode, scopes[-1].bci)
            is_certain = loop is not None and not may_call(loop)
        else:
            before = after if blob.has_scope_at(position) else after - 1
            frames = self._shared(blob, self._scopes(blob, before), self._scopes(blob, after))
            frames = frames or [own.frame(0, blob.tier)]
            is_certain = not own.may_call
        return _from_leaf(frames, is_certain)

    def _frames_without_scope(self, blob: Blob, own: Method, after: int) -> tuple[Frame, ...]:
        """Nothing, unless the scope at index `after` follows more code than can be its own.

        Even with DebugNonSafepoints, C2 loses the scopes of some nodes that it rewrites. Their
        code then seems to belong to the next instruction that has one.
        """
        before, scopes = self._scopes(blob, after - 1), self._scopes(blob, after)
        if not (before and scopes):
            return ()
        if blob.positions[after] - blob.positions[after - 1] <= _LONGEST_ARITHMETIC:
            return ()
        if [each.method_index for each in before] == [each.method_index for each in scopes]:
            return ()
        method = self._innermost_method(blob, own, scopes)
        if method is None or not is_simple_arithmetic(method.bytecode, scopes[-1].bci):
            return ()
        return _from_leaf(self._shared(blob, before, scopes), is_certain=False)

    def _innermost_method(self, blob: Blob, own: Method, scopes: list[Scope]) -> Method | None:
        return self.blobs.inlined_method(blob, scopes[-1].method_index) if scopes[1:] else own

    def _scopes(self, blob: Blob, index: int) -> list[Scope]:
        if not 0 <= index < len(blob.scope_offsets):
            return []
        scopes = read_scopes(blob.scopes, blob.scope_offsets[index], self._excluded_bytes)[::-1]
        # Their encoding is not published, so this is what checks it in a later version.
        return scopes if scopes and blob.is_own_method(scopes[0].method_index) else []

    def _shared(self, blob: Blob, before: list[Scope], after: list[Scope]) -> list[Frame]:
        """Only calls and safepoints have scopes. Between two, name what both agree on."""
        frames: list[Frame] = []
        for one, other in zip(before, after, strict=False):
            if one.method_index != other.method_index:
                break
            method = self.blobs.inlined_method(blob, one.method_index) if frames else blob.method
            if method is None:
                frames.append(_UNKNOWN_INLINED)
                continue
            line = method.line_at(one.bci)
            if one != other and line != method.line_at(other.bci):
                line = 0
            frames.append(method.frame(line, blob.tier, inlined=bool(frames)))
            if one != other:
                break
        return frames
