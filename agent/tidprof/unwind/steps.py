"""Decides, for each address of one program, how to get from its frame to its caller's."""

import functools
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from tidprof.address_space.program import Program
from tidprof.address_space.regions import Region
from tidprof.arch import native, new_assembly_reader, new_frame_reader
from tidprof.arch.inference import INCONCLUSIVE, USE_FRAME_POINTER, Inference, ReadCode
from tidprof.elf.go_frames import CALLER_ELSEWHERE
from tidprof.elf.module import ElfModule
from tidprof.elf.rules import FrameRule
from tidprof.kernel.abi import RuleKind
from tidprof.kernel.unwind_tables import IN_LINK_REGISTER, KernelRule
from tidprof.profile.cuts import Cut, CutError
from tidprof.support.address_cache import AddressCache
from tidprof.support.bounded_cache import BoundedCache
from tidprof.unwind import musl
from tidprof.unwind.kernel_rules import reduce_rule

if TYPE_CHECKING:
    from tidprof.arch.x86_64.assembly_reader import AssemblyReader

_assembly_readers: "WeakKeyDictionary[ElfModule, AssemblyReader | None]" = WeakKeyDictionary()
# A large program has tens of thousands of hot addresses.
_MAX_ADDRESSES = 32768
_MAX_INFERENCES = 8192
_FINGERPRINT_SIZE = 32
_QUICK_KINDS = (RuleKind.SP_BASED, RuleKind.FP_BASED)


class Step(NamedTuple):
    """How to get from one frame to its caller."""

    # None at the root.
    rule: FrameRule | None
    # Set if the rule is not a published one.
    inference: Inference | None = None
    # The same rule in the kernel's terms, if it is simple and trusted enough for the kernel.
    quick: KernelRule | None = None
    # The pc is just past the last instruction of the code that the rule is for.
    is_past_end: bool = False


ROOT = Step(None)
FRAME_POINTER_STEP = Step(native.FRAME_POINTER_RULE, USE_FRAME_POINTER)
TRUSTED_STEP = FRAME_POINTER_STEP._replace(quick=reduce_rule(native.FRAME_POINTER_RULE))
# All that can be done about code whose instructions tell nothing, and whose start is unknown.
BLIND_STEP = Step(native.FRAME_POINTER_RULE, USE_FRAME_POINTER)
NO_STEP = Step(None, INCONCLUSIVE)
ENTRY_STEP = Step(native.ENTRY_RULE, Inference(native.ENTRY_RULE))


def _published(rule: FrameRule) -> Step:
    reduced = reduce_rule(rule)
    if reduced.kind is RuleKind.OUTERMOST:
        return ROOT
    is_quick = reduced.kind in _QUICK_KINDS and reduced.return_offset != IN_LINK_REGISTER
    return Step(rule, None, reduced if is_quick else None)


def _infer_in_file(module: ElfModule, address: int, after_call: bool) -> Inference | None:
    if module not in _assembly_readers:
        _assembly_readers[module] = new_assembly_reader(module.elf.read_at)
    reader = _assembly_readers[module]
    return None if reader is None else reader.infer(address, after_call)


def trusts_frame_pointer(program: Program, region: Region) -> bool:
    """A runtime's promise covers its generated code, and its own code that has no rules."""
    return program.keeps_frame_pointer and (
        region.is_generated
        or (region.binary is not None and region.binary.runtime is program.runtime)
    )


class Steps:
    """Finds the step for an address: a published rule, or else one inferred from the code."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._reader = functools.cache(new_frame_reader)
        # By the address of the call, for frames that are in one; by the pc for interrupted ones.
        self.in_call = AddressCache[Step](_MAX_ADDRESSES)
        self.interrupted = AddressCache[Step](_MAX_ADDRESSES)
        # Generated code may change with no notice, so these are keyed by the code itself.
        self._inferred = BoundedCache[tuple[int, bool, bytes], Step](_MAX_INFERENCES)
        self._last_fingerprints = BoundedCache[int, bytes](_MAX_INFERENCES)

    @property
    def may_meet_copies(self) -> bool:
        """Whether a frame-pointer step needs `callers_sp_past_copy`."""
        return self._program.keeps_frame_pointer and self._program.runtime.copies_frames

    @property
    def may_meet_fibres(self) -> bool:
        """Whether a return address of 0, where a published rule has it, is the root. See walk.h."""
        return self._program.reader is not None

    def at(self, pc: int, after_call: bool, code_bytes: bytes = b"") -> Step:
        """`code_bytes` are those that BPF saw at `pc`. Raises CutError."""
        address = pc - after_call
        cache = self.in_call if after_call else self.interrupted
        step = cache.recall(address, address)
        if step is None:
            region = self._program.region_at(address)
            if region is None:
                raise CutError(Cut.UNKNOWN_CODE)
            trusted = trusts_frame_pointer(self._program, region)
            if region.binary is not None:
                step = self._native_step(region.binary.module, region.bias, pc, after_call, trusted)
                cache.remember(address, address, step)
            elif region.is_hung:
                step = NO_STEP
            elif trusted and after_call:
                step = cache.remember(address, address, TRUSTED_STEP)
            else:
                step = self._generated_step(pc, after_call, trusted, code_bytes)
        if step is NO_STEP:
            raise CutError(Cut.NO_UNWIND_INFO)
        return step

    def is_return_address(self, pc: int, by_frame_pointer: bool) -> bool:
        """The check on an address that did not come from a published rule."""
        if self.in_call.get(pc - 1) is TRUSTED_STEP:
            return True
        region = self._program.region_at(pc - 1)
        if region is None:
            return False
        if by_frame_pointer and trusts_frame_pointer(self._program, region):
            return True  # such runtimes also push addresses that follow no call
        start = max(pc - native.LONGEST_CALL, region.mapping.start)
        preceding = self._read_code(start, pc - start)
        # Code that has been freed since reads as nothing, or as zeros.
        if not any(preceding) or native.follows_call(preceding):
            return True
        step = self.at(pc, after_call=True)
        return step.rule is not None and step.rule.is_signal_frame

    def follows_no_call(self, pc: int) -> bool:
        preceding = self._read_code(pc - native.LONGEST_CALL, native.LONGEST_CALL)
        return bool(preceding) and not native.follows_call(preceding)

    def is_call_with_frame(self, call: int) -> bool:
        """Whether a call ends at this address, in code that is trusted to have its frame there."""
        try:
            return (
                self.is_return_address(call + 1, False) and self.at(call + 1, True) is TRUSTED_STEP
            )
        except CutError:
            return False

    def _native_step(
        self, module: ElfModule, bias: int, pc: int, after_call: bool, trusted: bool
    ) -> Step:
        address = pc - after_call - bias
        if (row := module.frames.row_at(address)) is not None:
            if row.rule is CALLER_ELSEWHERE:
                raise CutError(Cut.STACK_SWITCH)
            return _published(row.rule)
        # During sigreturn the pc is just past the trampoline's last instruction.
        before = None if after_call else module.frames.row_at(address - 1)
        if before is not None and before.rule.is_signal_frame:
            return _published(before.rule)._replace(is_past_end=True)
        if address in module.bare_entry_code or (after_call and musl.is_root(module, address + 1)):
            return ROOT
        if not module.elf.read_at(address, 1):
            return NO_STEP  # the file has been cut short or written over
        if not trusted and (found := _infer_in_file(module, pc - bias, after_call)):
            return Step(found.rule, found)
        symbol = None if trusted else module.symbol_at(address)
        entry = None if symbol is None else symbol.start + bias
        step = self._infer(pc, after_call, trusted, self._read_code, entry)
        # Among compiled code with rules this is assembly, where the register may hold anything.
        is_assembly = not trusted and module.frames.next_function_start(0) is not None
        return NO_STEP if step is BLIND_STEP and is_assembly else step

    def _generated_step(self, pc: int, after_call: bool, trusted: bool, seen: bytes) -> Step:
        if trusted and self._reader().uses_frame(pc, seen):
            return TRUSTED_STEP
        program, address = self._program, pc - after_call
        code = None if trusted else program.code_at(address, seen)
        if code is not None and (row := code.row_at(address)) is not None:
            # Cranelift's rules leave out the epilogue, where the frame pointer is the caller's.
            step = _published(native.ENTRY_RULE if seen.startswith(native.RETURN) else row.rule)
            # The bytes that each sample saw are evidence of which code ran, so ask each time.
            return self.in_call.remember(address, address, step) if after_call else step
        if not trusted and not program.runtime.can_be_inferred(program.invocation):
            return NO_STEP
        # In a JIT that publishes its code, code without a record is code that is being replaced.
        is_in_flux = code is None and not trusted and program.has_code_records
        if is_in_flux and not seen:
            return NO_STEP

        def read_as_it_was(start: int, size: int) -> bytes:
            published = code.read(start, size) if code and code.start <= start < code.end else b""
            return published or self._read_code(start, size)

        def read_seen(start: int, size: int) -> bytes:
            return seen[start - pc :][:size] if start >= pc else b""

        fingerprint = (seen or read_as_it_was(pc, _FINGERPRINT_SIZE))[:_FINGERPRINT_SIZE]
        # Once the process has gone, what was last there is the best evidence left.
        key = pc, after_call, fingerprint or self._last_fingerprints.find(pc) or b""
        inferred = self._inferred.find(key)
        if inferred is None:
            readers = (read_as_it_was, self._read_code, read_seen)
            read = next(read for read in readers if read(pc, len(seen)) == seen)
            if is_in_flux:
                read = read_seen
            inferred = self._infer(pc, after_call, trusted, read, code.start if code else None)
            if read is read_seen and inferred is BLIND_STEP:
                return NO_STEP  # the code has gone, and too little of it was seen
            if not is_in_flux:
                self._inferred.put(key, inferred)
                self._last_fingerprints.put(pc, fingerprint)
        return inferred

    def _infer(
        self, pc: int, after_call: bool, trusted: bool, read: ReadCode, entry: int | None
    ) -> Step:
        found = self._reader().infer(pc, read, after_call=after_call, keeps_frame_pointer=trusted)
        if found is None:
            return NO_STEP
        if found.rule is not None:
            return Step(found.rule, found)
        if found == USE_FRAME_POINTER:
            return TRUSTED_STEP if trusted else FRAME_POINTER_STEP
        if entry is None:
            return BLIND_STEP
        return FRAME_POINTER_STEP if self._reader().builds_frame(entry, read) else NO_STEP

    def _read_code(self, address: int, size: int) -> bytes:
        program = self._program
        if program.table.find(address) is None or (region := program.region_at(address)) is None:
            return b""
        if region.binary is not None:
            return region.binary.module.elf.read_at(address - region.bias, size)
        if region.is_hung:
            return b""
        if data := program.memory.read(address, size):
            return data
        code = program.code_at(address)
        return b"" if code is None else code.read(address, size)
