"""Where one build of V8 keeps things: from its v8dbg_* symbols, and a table for the rest."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from tidprof.elf.file import EM_AARCH64, EM_X86_64, SHT_DYNSYM, SHT_SYMTAB, ElfFile
from tidprof.elf.module import ElfModule
from tidprof.elf.symbol_entries import find_entries
from tidprof.runtimes.reader import UnsupportedRuntimeError
from tidprof.runtimes.v8.layout import V8Layout
from tidprof.runtimes.v8.releases import RELEASES

# tools/gen-postmortem-metadata.py makes these symbols.
_PREFIX = b"v8dbg_"
_STT_OBJECT = 1
# node has about 500 such constants, among some 2,000 symbols that are four bytes of data.
_MAX_CANDIDATES = 1 << 15
# src/interpreter/bytecodes.h
_BYTECODE_SIZES = b"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
_OPERAND_SCALES = 3
# By machine: where rdi and rsi, or x1 and x7, are among the registers that the kernel saves. They
# are kJSFunctionRegister and kWasmInstanceRegister, in src/codegen/x64/register-x64.h and its like.
_REGISTERS = {EM_X86_64: (14, 13), EM_AARCH64: (1, 7)}
# No frame has this in place of a context.
_NO_FRAME_TYPE = 1 << 11
# The pass in BPF takes these for granted.
# See src/common/globals.h and src/execution/frame-constants.h.
_ASSUMED = {
    "TaggedSize": 8,
    "SmiShiftSize": 31,
    "off_fp_context": -8,
    "off_fp_function": -16,
    "off_fp_bytecode_array": -32,
    "off_fp_bytecode_offset": -40,
}


class Build:
    """The offsets and type numbers of one build of V8.

    Offsets count from an object's address. Raises UnsupportedRuntimeError.
    """

    def __init__(self, version: tuple[int, int], constants: Mapping[str, int]) -> None:
        self.version = "{}.{}".format(*version)
        # What it publishes does not say where a name is, and a wrong guess would find another.
        if version not in RELEASES:
            known = "18, 20, 22, 24 or 26"
            raise UnsupportedRuntimeError(f"{self.version} is not that of node {known}")
        self._constants = constants
        published = self._published
        if any(published(name) != value for name, value in _ASSUMED.items()):
            raise UnsupportedRuntimeError(f"{self.version} has compressed pointers or other frames")
        self.release = RELEASES[version]
        # Each bytecode's size, at each scale of operands. Empty if the build hides them.
        self.bytecode_sizes = b""

        self.map_type = published("class_Map__instance_type__")
        self.array_data = published("class_FixedArray__data__")
        self.string_length = published("class_String__length__")
        self.string_data = published("class_SeqOneByteString__chars__")
        self.function_shared = published("class_JSFunction__shared__")
        self.shared_scope = published("class_SharedFunctionInfo__name_or_scope_info__")
        self.shared_script = published("class_SharedFunctionInfo__script_")
        # It follows the flags in src/objects/shared-function-info.tq.
        self.shared_literal_id = published("class_SharedFunctionInfo__flags__") + 4
        self.script_source = published("class_Script__source__")
        self.script_name = published("class_Script__name__")
        # These two follow their neighbours in src/objects/script.tq.
        self.script_line_offset = self.script_name + 8
        self.script_id = published("class_Script__line_ends__") + 8
        self.scope_local_count = 8 + 8 * published("scopeinfo_idx_ncontextlocals")
        self.scope_locals = 8 + 8 * published("scopeinfo_idx_first_vars")
        self.bytecode_data = published("class_BytecodeArray__data__")
        stream = "Code" if self.release.has_code_in_header else "InstructionStream"
        self.stream_header = published(f"class_{stream}__instruction_start__")
        # The defaults are from src/objects/code.h.
        self.code_start = 40
        if not self.release.has_code_in_header:
            self.code_start = published("class_Code__instruction_start__", default=40)
        self.code_flags = published("class_Code__flags__", default=48)
        self.code_size = published("class_Code__instruction_size__", default=56)
        self.code_kind_mask = published("CodeKindFieldMask")
        self.baseline_kind = published("CodeKindBaseline")
        self.literals_index = published("DeoptimizationDataLiteralArrayIndex", default=2)
        self.inlinings_index = published("DeoptimizationDataInliningPositionsIndex", default=7)
        self.owner_index = published(
            "DeoptimizationDataSharedFunctionInfoIndex",
            default=constants.get("DeoptimizationDataWrappedSharedFunctionInfoIndex", 6),
        )

        self.meta_map_type = published("type_Map__")
        self.first_other_type = published("FirstNonstringType")
        self.shared_type = published("type_SharedFunctionInfo__")
        self.script_type = published("type_Script__")
        self.scope_type = published("type_ScopeInfo__")
        self.bytecode_type = published("type_BytecodeArray__")
        self.interpreter_data_type = published("type_InterpreterData__")
        self.code_type = published("type_Code__")
        self.stream_type = published(f"type_{stream}__")
        self.wasm_export_types = self._types("WasmExportedFunctionData")
        self.byte_array_types = self._types("ByteArray", "TrustedByteArray")
        self.array_types = self._types(
            *("FixedArray", "TrustedFixedArray", "ProtectedFixedArray"),
            *("WeakFixedArray", "TrustedWeakFixedArray"),
        )
        # src/objects/js-function.tq declares the subclasses, whose types follow its own.
        self._first_function_type = published("type_JSFunction__")
        self._last_function_type = published(
            "LastJSFunctionType", default=self._first_function_type + 15
        )

    def layout(self, function_register: int, instance_register: int) -> bytes:
        wasm, published = self.release.wasm, self._published
        return bytes(
            V8Layout(
                map_type=self.map_type - 1,
                function_shared=self.function_shared - 1,
                shared_scope=self.shared_scope - 1,
                shared_script=self.shared_script - 1,
                shared_literal_id=self.shared_literal_id - 1,
                debug_info_script=max(self.release.debug_info_script - 1, 0),
                script_source=self.script_source - 1,
                script_id=self.script_id - 1,
                string_length=self.string_length - 1,
                scope_flags=self.release.scope_flags - 1,
                scope_local_count=self.scope_local_count - 1,
                scope_locals=self.scope_locals - 1,
                first_function_type=self._first_function_type,
                last_function_type=self._last_function_type,
                script_type=self.script_type,
                scope_type=self.scope_type,
                bytecode_type=self.bytecode_type,
                function_register=function_register,
                instance_register=instance_register,
                instance_object=max(wasm.instance_object - 1, 0),
                module_object=wasm.module_object - 1,
                module_script=wasm.module_script - 1,
                wire_bytes=wasm.wire_bytes,
                module_type=published("type_WasmModuleObject__", default=0),
                wasm_marker=self._marker("Wasm"),
                regexp_marker=self._marker("Irregexp"),
                out_of_wasm_marker=self._marker("WasmToJs"),
            )
        )

    def _marker(self, kind: str) -> int:
        """StackFrame::TypeToMarker, in src/execution/frames.h."""
        return self._published(f"frametype_{kind}Frame", default=_NO_FRAME_TYPE) << 1

    def _published(self, prefix: str, default: int | None = None) -> int:
        """The end of a field's name spells its C++ type, which changes between versions."""
        names = [prefix] if prefix in self._constants else self._starting_with(prefix)
        value = self._constants[names[0]] if names else default
        if value is None or not -64 <= value < 1 << 12:
            raise UnsupportedRuntimeError(f"{self.version} has no usable v8dbg_{prefix}*")
        return value

    def _types(self, *classes: str) -> set[int]:
        return {self._constants[n] for c in classes for n in self._starting_with(f"type_{c}__")}

    def _starting_with(self, prefix: str) -> list[str]:
        return [name for name in self._constants if name.startswith(prefix)]


# A pool of processes shares one file.
_builds: WeakKeyDictionary[ElfModule, tuple[Build, bytes]] = WeakKeyDictionary()


def read_build(module: ElfModule) -> tuple[Build, bytes]:
    """Return the build and its layout for BPF. Raises UnsupportedRuntimeError."""
    if module not in _builds:
        _builds[module] = _read_build(module)
    return _builds[module]


def _read_build(module: ElfModule) -> tuple[Build, bytes]:
    if module.elf.machine not in _REGISTERS:
        raise UnsupportedRuntimeError("is read on x86-64 and arm64 only")
    integers = _integer_symbols(module.elf)
    try:
        major, minor = (integers[b"_ZN2v88internal7Version6%s_E" % p] for p in (b"major", b"minor"))
    except KeyError:
        raise UnsupportedRuntimeError("does not publish its version") from None
    names = [name for name in integers if name.startswith(_PREFIX)]
    constants = {name.removeprefix(_PREFIX).decode("latin-1"): integers[name] for name in names}
    build = Build((major, minor), constants)
    if (address := module.address_of(_BYTECODE_SIZES)) is not None:
        size = _OPERAND_SCALES * build.release.bytecode_count
        build.bytecode_sizes = module.elf.read_at(address, size)
    return build, build.layout(*_REGISTERS[module.elf.machine])


def _integer_symbols(elf: ElfFile) -> dict[bytes, int]:
    """The first value of each four-byte variable, from the first table that has V8's constants."""
    for section_type in (SHT_DYNSYM, SHT_SYMTAB):
        entries = find_entries(elf, section_type)
        if entries is None:
            continue
        found: list[tuple[int, int]] = []
        for chunk in entries.chunks():
            is_integer = (chunk["size"] == 4) & (chunk["info"] & 15 == _STT_OBJECT)
            chosen = chunk[np.flatnonzero(is_integer)[: _MAX_CANDIDATES - len(found)]]
            found += zip(chosen["name"].tolist(), chosen["value"].tolist(), strict=True)
        addresses = {entries.name_at(name): address for name, address in found}
        if _PREFIX + b"SmiTag" in addresses:
            # Zeros are in .bss, where the file has nothing to read.
            return {
                name: int.from_bytes(elf.read_at(address, 4), "little", signed=True)
                for name, address in addresses.items()
            }
    raise UnsupportedRuntimeError("was built without its v8dbg_* symbols")
