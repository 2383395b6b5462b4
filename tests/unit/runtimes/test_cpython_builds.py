"""The offsets that tidprof goes by, against each interpreter's own headers."""

import ctypes
import struct
import subprocess
from pathlib import Path

import pytest

from tests.live.tools import needing, tool
from tests.unit.c_layout import assert_claims, layout_claims, struct_in
from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.file import ElfFile
from tidprof.elf.module import ElfModule
from tidprof.profile.findings import Findings
from tidprof.runtimes.cpython import notes, objects, qualified_names
from tidprof.runtimes.cpython.builds import identify
from tidprof.runtimes.cpython.layout import Layout, NoteKind
from tidprof.runtimes.reader import UnsupportedRuntimeError

VERSIONS = ("3.11", *(needing(f"python-{v}", v) for v in ("3.10", "3.12", "3.13", "3.14")))
PREAMBLE = """
#define Py_BUILD_CORE
#define NDEBUG
#include <stddef.h>
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
static int kind_shift(void)
{
    PyASCIIObject string = { .state.kind = 1 };
    return __builtin_ctz(*(int *)&string.state);
}
"""
# The first and last minor versions that have each member, and what it is called there.
MEMBERS = [
    ("runtime_interpreters", 10, 14, "_PyRuntimeState, interpreters.head"),
    ("interpreter_next", 10, 14, "PyInterpreterState, next"),
    ("interpreter_threads", 10, 10, "PyInterpreterState, tstate_head"),
    ("interpreter_threads", 11, 14, "PyInterpreterState, threads.head"),
    ("interpreter_modules", 10, 11, "PyInterpreterState, modules"),
    ("interpreter_modules", 12, 14, "PyInterpreterState, imports.modules"),
    ("type_shared_keys", 10, 14, "PyHeapTypeObject, ht_cached_keys"),
    ("thread_next", 10, 14, "PyThreadState, next"),
    ("thread_interpreter", 10, 14, "PyThreadState, interp"),
    ("thread_id", 10, 14, "PyThreadState, thread_id"),
    ("thread_frame", 10, 10, "PyThreadState, frame"),
    ("thread_frame", 13, 14, "PyThreadState, current_frame"),
    ("thread_cframe", 10, 12, "PyThreadState, cframe"),
    ("cframe_previous", 10, 10, "CFrame, previous"),
    ("cframe_previous", 11, 12, "_PyCFrame, previous"),
    ("cframe_frame", 11, 12, "_PyCFrame, current_frame"),
    ("frame_previous", 10, 10, "PyFrameObject, f_back"),
    ("frame_previous", 11, 14, "_PyInterpreterFrame, previous"),
    ("frame_code", 10, 10, "PyFrameObject, f_code"),
    ("frame_code", 11, 12, "_PyInterpreterFrame, f_code"),
    ("frame_code", 13, 14, "_PyInterpreterFrame, f_executable"),
    ("frame_instruction", 10, 10, "PyFrameObject, f_lasti"),
    ("frame_instruction", 11, 12, "_PyInterpreterFrame, prev_instr"),
    ("frame_instruction", 13, 14, "_PyInterpreterFrame, instr_ptr"),
    ("frame_owner", 12, 14, "_PyInterpreterFrame, owner"),
    ("frame_globals", 10, 10, "PyFrameObject, f_globals"),
    ("frame_generator", 10, 10, "PyFrameObject, f_gen"),
    ("frame_stack_depth", 10, 10, "PyFrameObject, f_stackdepth"),
    ("object_type", 10, 14, "PyObject, ob_type"),
    ("object_size", 10, 14, "PyVarObject, ob_size"),
    ("code_name", 10, 10, "PyCodeObject, co_name"),
    ("code_name", 11, 14, "PyCodeObject, co_qualname"),
    ("code_file", 10, 14, "PyCodeObject, co_filename"),
    ("code_first_line", 10, 14, "PyCodeObject, co_firstlineno"),
    ("code_line_table", 10, 14, "PyCodeObject, co_linetable"),
    ("code_bytecode", 11, 14, "PyCodeObject, co_code_adaptive"),
    ("string_length", 10, 14, "PyASCIIObject, length"),
    ("bytes_size", 10, 14, "PyVarObject, ob_size"),
    ("bytes_data", 10, 14, "PyBytesObject, ob_sval"),
]
FREE_THREADED_MEMBERS = {
    "frame_bytecode_index": "offsetof(_PyInterpreterFrame, tlbc_index)",
    "code_bytecode_copies": "offsetof(PyCodeObject, co_tlbc)",
}


def python(version):
    path = Path("/usr/bin/python3") if version == "3.11" else tool(f"python-{version}", "python")
    return path.resolve()


def module_of(data):
    return ElfModule(ElfFile(BytesReader(bytes(data))), b"python", lambda _: None, Findings())


def evaluate(interpreter, expressions, directory):
    """The values of C expressions, with that interpreter's headers."""
    script = "import sysconfig; print(sysconfig.get_path('include'), end='')"
    include = subprocess.check_output([interpreter, "-c", script])
    prints = "".join(f'printf("%ld\\n", (long)({text}));\n' for text in expressions)
    command = ["gcc", "-w", "-I", include, "-x", "c", "-", "-o", directory / "offsets"]
    subprocess.run(command, input=f"{PREAMBLE}int main() {{{prints}}}", text=True, check=True)
    return list(map(int, subprocess.check_output([directory / "offsets"]).split()))


@pytest.mark.parametrize("version", VERSIONS)
def test_offsets_are_those_of_the_headers(version, tmp_path):
    build = identify(module_of(python(version).read_bytes()))
    expressions = {
        **{n: f"offsetof({m})" for n, first, last, m in MEMBERS if first <= build.minor <= last},
        **(FREE_THREADED_MEMBERS if version.endswith("t") else {}),
        "string_ascii_data": "sizeof(PyASCIIObject)",
        "string_wide_data": "sizeof(PyCompactUnicodeObject)",
        "string_kind_shift": "kind_shift()",
    }
    state = "offsetof(PyASCIIObject, state) - offsetof(PyASCIIObject, length)"
    *values, state_offset = evaluate(python(version), [*expressions.values(), state], tmp_path)
    expected = dict(zip(expressions, values, strict=True))
    names = (expected.keys() | build.offsets.keys()) - {"code_size"}

    assert build.version.startswith(version.rstrip("t"))
    assert {n: build.offsets.get(n, 0) for n in names} == {n: expected.get(n, 0) for n in names}
    assert state_offset == 16


@pytest.mark.parametrize("version", VERSIONS)
def test_the_objects_that_lead_to_a_threads_name(version, tmp_path):
    members = {
        "PyTypeObject, tp_basicsize": objects.TYPE_SIZE,
        "PyTypeObject, tp_flags": objects.TYPE_FLAGS,
        "PyTypeObject, tp_dictoffset": objects.TYPE_DICT_OFFSET,
        "PyDictObject, ma_keys": objects.DICT_KEYS,
        "PyDictObject, ma_values": objects.DICT_KEYS + 8,
    }
    theirs = [f"offsetof({member}) - sizeof(PyObject)" for member in members]
    assert list(members.values()) == evaluate(python(version), theirs, tmp_path)


@pytest.mark.needs("python-3.10")
def test_the_objects_that_give_3_10_its_qualified_names(tmp_path):
    members = {
        qualified_names.FUNCTION: "PyFunctionObject func_globals func_qualname func_code "
        "func_closure",
        qualified_names.CODE: "PyCodeObject co_flags co_firstlineno co_consts co_name",
        qualified_names.TYPE: "PyTypeObject tp_flags tp_dict",
        qualified_names.DICT: "PyDictObject ma_used ma_keys",
        qualified_names.OBJECT: "PyCellObject ob_base.ob_type ob_ref",
    }
    # Each byte holds its own offset, so the low byte of a member is where it starts.
    ruler = bytes(range(256)) * 2
    ours = [value & 255 for structure in members for value in structure.unpack_from(ruler)]
    rows = [row.split() for row in members.values()]
    theirs = [f"offsetof({name}, {member}) % 256" for name, *rest in rows for member in rest]

    assert ours == evaluate(python("3.10"), theirs, tmp_path)


def test_both_sides_have_the_same_structs():
    names = ("cpython_layout", "cpython_note", "cpython_origin")
    kinds = (Path(__file__).parents[3] / "bpf/runtimes/cpython.h").read_text().partition("enum ")[2]
    declarations = [struct_in("runtimes/cpython.h", name) for name in names]
    declarations.append(f"enum {kinds.partition('};')[0]}}};")
    note_members = ("subject", "value", "text_bytes", "character_size", "kind")
    claims = [
        *layout_claims("cpython_layout", Layout),
        f"{ctypes.sizeof(Layout)} <= 8 * LAYOUT_WORDS",
        f"sizeof(struct cpython_note) == {notes.NOTE.size}",
        f"sizeof(struct cpython_origin) == {notes.ORIGIN.size}",
        *(f"CPYTHON_{kind.name} == {kind.value}" for kind in NoteKind),
        *(
            f"offsetof(struct cpython_note, {name}) == {struct.calcsize(notes.NOTE.format[:end])}"
            for end, name in enumerate(note_members, 1)
        ),
    ]
    assert_claims(claims, "\n".join(declarations) + "\n")


@pytest.mark.needs("python-3.14")
@pytest.mark.parametrize(
    ("symbol", "offset", "data", "reason"),
    [
        (b"Py_Version", 0, b"\xf0\x01\x0f\x03", r"3\.15\.1 is not one of 3\.10 to 3\.14"),
        (b"Py_Version", 0, b"\xb2\x00\x0e\x03", r"3\.14\.0 is an alpha or beta"),
        (b"_PyRuntime", 0, bytes(8), "does not publish its debug offsets"),
        (b"_PyRuntime", 8 * 26, b"\xff" * 8, "unusual structures"),
        (b"PyCode_Type", 32, b"\x01", "unusual structures"),
    ],
)
def test_other_builds_are_refused_with_the_reason(symbol, offset, data, reason):
    file = bytearray(python("3.14").read_bytes())
    module = module_of(file)
    at = module.elf.file_range(module.address_of(symbol))[0] + offset
    file[at : at + len(data)] = data

    with pytest.raises(UnsupportedRuntimeError, match=reason):
        identify(module_of(file))


@pytest.mark.needs("python-3.10")
def test_a_version_before_3_10_is_refused():
    file = python("3.10").read_bytes().replace(b"PyIter_Send\0", b"PyIter_Sent\0")

    with pytest.raises(UnsupportedRuntimeError, match="too old"):
        identify(module_of(file))
