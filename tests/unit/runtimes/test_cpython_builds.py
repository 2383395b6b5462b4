"""The offsets that tidprof goes by, against each interpreter's own headers."""

import ctypes
import subprocess
from pathlib import Path

import pytest

from tests.live.test_cpython import VERSIONS
from tests.live.tools import needing, tool
from tests.unit.c_layout import assert_claims, layout_claims, struct_in
from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.file import ElfFile
from tidprof.elf.module import ElfModule
from tidprof.profile.findings import Findings
from tidprof.runtimes.cpython import objects, qualified_names
from tidprof.runtimes.cpython.builds import identify
from tidprof.runtimes.cpython.layout import Layout
from tidprof.runtimes.reader import UnsupportedRuntimeError

PREAMBLE = """
#define Py_BUILD_CORE
#define NDEBUG
#include <stddef.h>
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_pystate.h>
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#endif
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
    ("runtime_interpreters", 8, 15, "_PyRuntimeState, interpreters.head"),
    ("interpreter_next", 8, 15, "PyInterpreterState, next"),
    ("interpreter_threads", 8, 10, "PyInterpreterState, tstate_head"),
    ("interpreter_threads", 11, 15, "PyInterpreterState, threads.head"),
    ("interpreter_modules", 8, 11, "PyInterpreterState, modules"),
    ("interpreter_modules", 12, 15, "PyInterpreterState, imports.modules"),
    ("type_shared_keys", 8, 15, "PyHeapTypeObject, ht_cached_keys"),
    ("thread_next", 8, 15, "PyThreadState, next"),
    ("thread_interpreter", 8, 15, "PyThreadState, interp"),
    ("thread_id", 8, 15, "PyThreadState, thread_id"),
    ("thread_frame", 8, 10, "PyThreadState, frame"),
    ("thread_frame", 13, 15, "PyThreadState, current_frame"),
    ("thread_base_frame", 15, 15, "PyThreadState, base_frame"),
    ("thread_cframe", 10, 12, "PyThreadState, cframe"),
    ("cframe_previous", 10, 10, "CFrame, previous"),
    ("cframe_previous", 11, 12, "_PyCFrame, previous"),
    ("cframe_frame", 11, 12, "_PyCFrame, current_frame"),
    ("frame_previous", 8, 10, "PyFrameObject, f_back"),
    ("frame_previous", 11, 15, "_PyInterpreterFrame, previous"),
    ("frame_code", 8, 10, "PyFrameObject, f_code"),
    ("frame_code", 11, 12, "_PyInterpreterFrame, f_code"),
    ("frame_code", 13, 15, "_PyInterpreterFrame, f_executable"),
    ("frame_instruction", 8, 10, "PyFrameObject, f_lasti"),
    ("frame_instruction", 11, 12, "_PyInterpreterFrame, prev_instr"),
    ("frame_instruction", 13, 15, "_PyInterpreterFrame, instr_ptr"),
    ("frame_owner", 12, 15, "_PyInterpreterFrame, owner"),
    ("frame_globals", 8, 10, "PyFrameObject, f_globals"),
    ("frame_generator", 8, 10, "PyFrameObject, f_gen"),
    ("frame_stack_depth", 10, 10, "PyFrameObject, f_stackdepth"),
    ("frame_is_executing", 8, 9, "PyFrameObject, f_executing"),
    ("object_type", 8, 15, "PyObject, ob_type"),
    ("object_size", 8, 15, "PyVarObject, ob_size"),
    ("code_name", 8, 10, "PyCodeObject, co_name"),
    ("code_name", 11, 15, "PyCodeObject, co_qualname"),
    ("code_file", 8, 15, "PyCodeObject, co_filename"),
    ("code_first_line", 8, 15, "PyCodeObject, co_firstlineno"),
    ("code_line_table", 8, 9, "PyCodeObject, co_lnotab"),
    ("code_line_table", 10, 15, "PyCodeObject, co_linetable"),
    ("code_bytecode", 11, 15, "PyCodeObject, co_code_adaptive"),
    ("string_length", 8, 15, "PyASCIIObject, length"),
    ("bytes_size", 8, 15, "PyVarObject, ob_size"),
    ("bytes_data", 8, 15, "PyBytesObject, ob_sval"),
]
AS_3_16 = (b"Py_Version", 2, b"\x10")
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


@pytest.mark.parametrize("version", [needing(f"python-{v}", v) for v in ("3.8", "3.9", "3.10")])
def test_the_objects_that_give_qualified_names(version, tmp_path):
    function, order = qualified_names.FUNCTION, "globals qualname code closure"
    if version != "3.10":
        function, order = qualified_names.OLD_FUNCTION, "code globals closure qualname"
    members = {
        function: f"PyFunctionObject {order}".replace(" ", " func_"),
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

    assert ours == evaluate(python(version), theirs, tmp_path)


def test_both_sides_have_the_same_structs():
    claims = [
        *layout_claims("cpython_layout", Layout),
        f"{ctypes.sizeof(Layout)} <= 8 * LAYOUT_WORDS",
    ]
    assert_claims(claims, struct_in("runtimes/cpython.h", "cpython_layout") + "\n")


def altered(version, *changes):
    file = bytearray(python(version).read_bytes())
    module = module_of(file)
    for symbol, offset, data in changes:
        at = module.elf.file_range(module.address_of(symbol))[0] + offset
        file[at : at + len(data)] = data
    return module_of(file)


@pytest.mark.needs("python-3.15")
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ((b"Py_Version", 0, b"\xf0\x01\x00\x04"), r"4\.0\.1 is not a version"),
        ((b"Py_Version", 0, b"\xb2\x00\x0c\x03"), r"3\.12\.0 is an alpha or beta"),
        ((b"_PyRuntime", 0, bytes(8)), "does not publish its debug offsets"),
        ((b"_PyRuntime", 8 * 26, b"\xff" * 8), "unusual structures"),
        ((b"PyCode_Type", 32, b"\x01"), "unusual structures"),
    ],
)
def test_other_builds_are_refused_with_the_reason(change, reason):
    with pytest.raises(UnsupportedRuntimeError, match=reason):
        identify(altered("3.15", change))


@pytest.mark.needs("python-3.15")
def test_a_later_version_is_tried_if_its_offsets_are_where_they_were():
    known, later = (identify(altered("3.15", *changes)) for changes in ([], [AS_3_16]))

    assert (later.version[:4], later.is_known, known.is_known) == ("3.16", False, True)
    assert later.offsets == known.offsets


@pytest.mark.parametrize("version", [needing(f"python-{v}", v) for v in ("3.13", "3.14")])
def test_a_later_version_whose_offsets_have_moved_is_refused(version):
    """An earlier one's stand in for those."""
    with pytest.raises(UnsupportedRuntimeError, match=r"3\.16\.\d+ has changed its structures"):
        identify(altered(version, AS_3_16))


@pytest.mark.needs("python-3.8")
def test_a_version_before_3_8_is_refused():
    file = python("3.8").read_bytes().replace(b"WithPosOnlyArgs\0", b"WithSomethingEl\0")

    with pytest.raises(UnsupportedRuntimeError, match="too old"):
        identify(module_of(file))
