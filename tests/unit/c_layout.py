"""Compares ctypes structs with the C ones, by asking the C compiler."""

import ctypes
import re
import subprocess
from pathlib import Path

BPF = Path(__file__).parents[2] / "bpf"


def c_name(python_name):
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", python_name).lower()


def struct_in(header, name):
    """The text of one struct in a header that cannot be compiled as a whole."""
    return re.search(rf"^struct {name} {{.*?^}};", (BPF / header).read_text(), re.M | re.S)[0]


def layout_claims(name, structure):
    yield f"sizeof(struct {name}) == {ctypes.sizeof(structure)}"
    for member, kind in structure._fields_:
        yield f"offsetof(struct {name}, {member}) == {getattr(structure, member).offset}"
        yield f"sizeof(((struct {name} *)0)->{member}) == {ctypes.sizeof(kind)}"
        if getattr(kind, "_type_", None) in tuple("bBhHiIlL"):
            is_signed = int(kind(-1).value < 0)
            yield f"((__typeof__(((struct {name} *)0)->{member}))-1 < 0) == {is_signed}"


def assert_claims(claims, declarations=""):
    """Each claim is a C expression. It can use bpf/abi.h and `declarations`."""
    checks = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    assert checks
    includes = ["-include", BPF / "standin/include/linux/kconfig.h", "-include", BPF / "abi.h"]
    command = ["gcc", "-fsyntax-only", "-x", "c", *includes, "-"]
    result = subprocess.run(command, input=declarations + checks, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
