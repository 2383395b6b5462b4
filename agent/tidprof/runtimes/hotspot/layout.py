"""What bpf/runtimes/hotspot.h is told about a JVM, and what it notes about each frame."""

import struct
from ctypes import Structure, c_uint16, c_uint32, c_uint64

from tidprof.runtimes.hotspot.interpreter import Interpreter
from tidprof.runtimes.hotspot.structs import VmStructs, read_number

HEAPS = 3
NO_BCI = 0xFFFFFFFF
# The position of a stub, in a compiled method's blob, that the method calls.
IN_CALLED_STUB = 0xFFFFFFFF
LOW_HALF = 0xFFFFFFFF
# As struct hotspot_note: sp, position, subject, identity.
NOTE = struct.Struct("IIQQ")
# Added to the sp in the note of a leaf that has nothing on the stack.
EMPTY_LEAF = 1
_ABOVE_ALL_CODE = 1 << 62
# From JDK 12 on, a Symbol's hash is the upper half of its first field. See share/oops/symbol.hpp.
_HASH_OFFSET = 2

_ADDRESSES = (
    *("interpreter_start", "interpreter_size", "running_start", "running_size"),
    *("call_stub_return", "collection_count", "scan_count"),
)
# Filled in by continuations.py.
_REFERENCES = ("reference_mask", "heap_base", "colour_mask", "colour_bits", "stale_colours")
_CONTINUATIONS = (
    *("heap_shift", "continuation_tail", "continuation_mounted"),
    *("chunk_parent", "chunk_sp", "chunk_bottom", "chunk_frames"),
)
# Each with the names that it has had in the tables.
# share/runtime/vmStructs.cpp makes those.
_PUBLISHED = {
    "block_size": ("HeapBlock",),
    "block_used": ("HeapBlock::Header::_used",),
    "blob_name": ("CodeBlob::_name",),
    "blob_frame_size": ("CodeBlob::_frame_size",),
    "blob_frame_complete": ("CodeBlob::_frame_complete_offset",),
    "blob_code": ("CodeBlob::_code_offset", "CodeBlob::_code_begin"),
    "blob_size": ("CodeBlob::_size",),
    "compile_id": ("nmethod::_compile_id",),
    "deopt_handler": (
        "nmethod::_deopt_handler_offset",
        "nmethod::_deopt_handler_entry_offset",
        "CompiledMethod::_deopt_handler_begin",
        "nmethod::_deoptimize_offset",
    ),
    "deopt_mh_handler": (
        "nmethod::_deopt_mh_handler_offset",
        "CompiledMethod::_deopt_mh_handler_begin",
        "nmethod::_deoptimize_mh_offset",
        "nmethod::_deopt_handler_entry_offset",  # from JDK 26 on, one handler does for both
    ),
    "original_pc_offset": ("nmethod::_orig_pc_offset",),
    "method_constants": ("Method::_constMethod",),
    "constants_pool": ("ConstMethod::_constants",),
    "constants_code_size": ("ConstMethod::_code_size",),
    "constants_name_index": ("ConstMethod::_name_index",),
    "constants_size": ("ConstMethod",),
    "pool_holder": ("ConstantPool::_pool_holder",),
    "pool_size": ("ConstantPool",),
    "class_name": ("Klass::_name",),
    "symbol_length": ("Symbol::_length",),
    "symbol_body": ("Symbol::_body",),
}


class Layout(Structure):
    """`struct hotspot_layout`: the addresses and offsets that BPF goes by."""

    _fields_ = (
        ("code_start", c_uint64),
        ("code_size", c_uint64),
        ("heap_starts", c_uint64 * HEAPS),
        ("segment_maps", c_uint64 * HEAPS),
        *((name, c_uint64) for name in (*_ADDRESSES, *_REFERENCES)),
        ("relative_mask", c_uint32),
        ("segment_shift", c_uint16),
        *((name, c_uint16) for name in _PUBLISHED),
        ("symbol_hash", c_uint16),
        ("fixed_frame", c_uint16),
        *((name, c_uint16) for name in _CONTINUATIONS),
    )


def describe(vm: VmStructs, interpreter: Interpreter, scan_count: int, fixed_frame: int) -> Layout:
    layout = Layout(**{member: vm(*names) for member, names in _PUBLISHED.items()})
    layout.symbol_hash = vm("Symbol::_identity_hash", "Symbol::_hash_and_refcount")
    layout.symbol_hash += _HASH_OFFSET * ("Symbol::_hash_and_refcount" in vm)
    layout.fixed_frame = fixed_frame
    layout.relative_mask = LOW_HALF if "CodeBlob::_code_offset" in vm else 0
    code_heaps, code = _code_cache(vm)
    layout.code_start, layout.code_size = code.start, code.stop - code.start
    layout.interpreter_start, layout.interpreter_size = interpreter.code[0], len(interpreter.code)
    layout.running_start, layout.running_size = interpreter.running[0], len(interpreter.running)
    layout.call_stub_return = vm.static("StubRoutines::_call_stub_return_address")
    collector = vm.static("Universe::_collectedHeap")
    layout.collection_count = collector + vm("CollectedHeap::_total_collections")
    # BPF reads it in every sample, and a read at 0 would cost a page fault.
    layout.scan_count = scan_count or layout.collection_count

    heaps = [(_ABOVE_ALL_CODE, 0)] * HEAPS
    for index, heap in enumerate(code_heaps):
        start = vm.field(heap + vm("CodeHeap::_memory"), "VirtualSpace::_low")
        heaps[index] = start, vm.field(heap + vm("CodeHeap::_segmap"), "VirtualSpace::_low")
        layout.segment_shift = vm.field(heap, "CodeHeap::_log2_segment_size", 4) & 15
    layout.heap_starts[:], layout.segment_maps[:] = zip(*sorted(heaps), strict=True)
    return layout


def _code_cache(vm: VmStructs) -> tuple[list[int], range]:
    """Each CodeHeap, and the addresses that they have reserved."""
    if "CodeCache::_heap" in vm:
        heap = vm.static("CodeCache::_heap")
        space = heap + vm("CodeHeap::_memory")
        bounds = (vm.field(space, f"VirtualSpace::_{end}_boundary") for end in ("low", "high"))
        return [heap], range(*bounds)
    array = vm.static("CodeCache::_heaps")
    length = array + vm("GrowableArrayBase::_len", "GenericGrowableArray::_len")
    items = vm.field(array, "GrowableArray<int>::_data")
    count = min(read_number(vm.memory, length, 4), HEAPS)
    heaps = [read_number(vm.memory, items + 8 * index) for index in range(count)]
    return heaps, range(vm.static("CodeCache::_low_bound"), vm.static("CodeCache::_high_bound"))
