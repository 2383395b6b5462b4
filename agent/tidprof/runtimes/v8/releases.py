"""What V8 does not publish, for each version that is known. Offsets count from an address."""

from typing import NamedTuple


class WasmRelease(NamedTuple):
    """The C++ objects behind WebAssembly, as libstdc++ lays them out on x86-64."""

    # From what a frame holds to its WasmInstanceObject, or 0 if it holds that itself, and from
    # there to the WasmModuleObject and its script. See src/wasm/wasm-objects.h.
    instance_object: int
    module_object: int
    module_script: int
    # In a NativeModule. These and the rest are in src/wasm/wasm-code-manager.h.
    wire_bytes: int
    owned_code: int
    # In a WasmCode. Its size follows its tables, and then come theirs: relocations, positions,
    # inlinings if it can have any. That of the traps is just before the function's index.
    code_tables: int
    code_index: int
    code_flags: int
    # Whether a pthread_mutex_t, which is longer on arm64, comes before `owned_code`.
    has_pthread_mutex: bool = True
    kind_bits: int = 2
    # An inlining: its function's index and the position of its call.
    inlining_format: str = "<ixQ"


class Release(NamedTuple):
    """One version."""

    # src/interpreter/bytecodes.h
    bytecode_count: int
    wasm: WasmRelease
    # src/objects/code.h
    code_data: int = 8
    code_table: int = 16
    # src/objects/code-kind.h
    regexp_kind: int = 3
    # Whether a Code is itself the header of its instructions, with no InstructionStream.
    has_code_in_header: bool = False
    # src/objects/bytecode-array.tq
    bytecode_positions: int = 24
    # src/objects/scope-info.tq
    scope_flags: int = 8
    # Whether a scope's extent comes before the names of its locals, rather than after its own.
    has_extent_first: bool = True
    # How many flags share a number with the code offset in a table of source positions.
    # See src/codegen/source-position-table.cc.
    position_flag_bits: int = 1
    # src/objects/debug-objects.tq
    debug_info_script: int = 0
    # Whether deoptimization.py can make up for the source positions that Maglev leaves out.
    has_known_translations: bool = False


_OF_NODE_20 = Release(
    198,
    WasmRelease(0, 208, 32, 200, 304, 16, 44, 80, inlining_format="<iQ"),
    code_data=16,
    code_table=24,
    bytecode_positions=32,
    scope_flags=12,
    has_extent_first=False,
    debug_info_script=24,
)
RELEASES = {
    (10, 2): _OF_NODE_20._replace(
        wasm=WasmRelease(0, 208, 40, 312, 416, 24, 48, 16, inlining_format=""),
        has_code_in_header=True,
    ),
    (11, 3): _OF_NODE_20,
    (12, 4): Release(
        203, WasmRelease(160, 32, 32, 200, 392, 16, 44, 80), scope_flags=12, has_extent_first=False
    ),
    (13, 6): Release(
        208,
        WasmRelease(152, 32, 32, 240, 312, 24, 56, 96, has_pthread_mutex=False),
        has_known_translations=True,
    ),
    (14, 6): Release(
        212,
        WasmRelease(104, 32, 32, 232, 304, 24, 56, 120, False, kind_bits=3),
        regexp_kind=4,
        position_flag_bits=2,
    ),
}
