import ctypes

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.c_layout import assert_claims, layout_claims, struct_in
from tidprof.arch.x86_64.conventions import FP, SP
from tidprof.kernel import abi
from tidprof.runtimes.hotspot import bytecode, encoding, layout
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.interpreter import Codelet
from tidprof.runtimes.hotspot.methods import Method
from tidprof.runtimes.hotspot.shapes import x86_64 as shapes
from tidprof.runtimes.hotspot.shapes.caller import linked_below

START = 0x10000
RAX, RBX, R13 = 0, 3, 13


def unsigned(value, excluded):
    data = bytearray()
    while value >= 192 - excluded and len(data) < 4:
        value, low = divmod(value - (192 - excluded), 64)
        data.append(192 + low)
    return bytes([*data, value + excluded])


def test_structs_agree_with_bpf():
    structs = (struct_in("runtimes/hotspot.h", name) for name in ("hotspot_layout", "hotspot_note"))
    claims = [
        *layout_claims("hotspot_layout", layout.Layout),
        f"sizeof(struct hotspot_note) == {layout.NOTE.size}",
    ]
    assert_claims(claims, f"#define HOTSPOT_HEAPS {layout.HEAPS}\n" + "\n".join(structs))
    assert ctypes.sizeof(layout.Layout) <= 8 * abi.LAYOUT_WORDS


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 1]))
def test_unsigned_numbers(value, excluded):
    data = unsigned(value, excluded)
    assert encoding.read_unsigned(data + b"\xff", 0, excluded) == (value, len(data))


@pytest.mark.parametrize("excluded", [0, 1])
def test_scopes_run_from_the_innermost(excluded):
    data = b"".join(unsigned(number, excluded) for number in (0, 0, 1, 8, 1, 300, 0))
    assert encoding.read_scopes(data, 4, excluded) == [(300, -1), (1, 7)]


@pytest.mark.parametrize("data", [b"\0\1\1\1", b"\0\0\1", b"\0\x7f\1\1"])
def test_circular_or_cut_scopes_give_nothing(data):
    assert encoding.read_scopes(data, 1, 0) == []


def test_lines():
    table = b"\xff\x00" + unsigned(2 * 500, 0) + bytes([4 << 3 | 2]) + b"\xff\x0c\x01\x00\x09"
    lines = list(encoding.read_lines(table, 0))
    assert lines == [(0, 500), (4, 502), (10, 501)]
    method = Method("A.b()", "A.java", lines, b"")
    assert [method.line_at(bci) for bci in (-1, 3, 4, 99)] == [500, 500, 502, 501]


@given(st.binary(max_size=40), st.integers(-2, 50), st.sampled_from([0, 1]))
def test_any_bytes_decode_to_a_bounded_result(data, offset, excluded):
    assert len(encoding.read_scopes(data, offset, excluded)) <= len(data)
    assert Method("", "", sorted(encoding.read_lines(data, excluded)), b"").line_at(offset) >= 0


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ((b"Chain", b"tiny", b"(I)I"), b"Chain.tiny(int)"),
        ((b"a/B$C", b"<init>", b"([[JLa/D;Z)V"), b"a.B$C.<init>(long[][], a.D, boolean)"),
        ((b"A$$Lambda+0x07f0", b"run", b"()La/B;"), b"A$$Lambda.run()"),
        ((b"a/B$$Lambda$12+0x07f0", b"run", b"()V"), b"a.B$$Lambda.run()"),
        ((b"LambdaForm$MH+0x0800c0", b"invoke", b"(I)V"), b"LambdaForm$MH.invoke(int)"),
        ((b"jdk/proxy2/$Proxy17", b"get", b"()V"), b"jdk.proxy.$Proxy.get()"),
        ((b"a/Outer$1", b"lambda$main$0", b"()V"), b"a.Outer$1.lambda$main$0()"),
    ],
)
def test_names_are_spelled_as_in_a_perf_map(parts, name):
    assert encoding.method_name(*parts) == name


def caller_in(text, offset, sp, name=b"nmethod"):
    code = bytes.fromhex(text)
    method = Method("A.b()", "", [], b"") if name == b"nmethod" else None
    blob = Blob(range(START, START + len(code)), 1, name, 48, 0, method)

    def read(address, size):
        return code[address - START :][:size]

    return shapes.by_instructions(blob, START + offset, sp, 0, read)


# push rbp; sub rsp, 32; push rsi; push rdi; call; pop rdi; pop rsi; add rsp, 32; pop rbp; ret
METHOD = "55 4883ec20 56 57 e800100000 5f 5e 4883c420 5d c3"


@pytest.mark.parametrize(
    ("offset", "depth"), [(0, 8), (1, 16), (5, 48), (6, 56), (12, 64), (14, 48), (18, 16), (19, 8)]
)
def test_each_instruction_of_a_compiled_method(offset, depth):
    caller = caller_in(METHOD, offset, -depth)
    assert (caller.pc, caller.sp) == (((SP, depth - 8), 0), (SP, depth))
    assert caller.fp == ((FP, 0) if depth == 8 else ((SP, depth - 16), 0))


def test_a_method_that_never_returns_goes_by_its_frame_size():
    # pop rax; nop; nop; jmp back
    assert caller_in("58 90 90 ebfc", 0, 8) == linked_below(SP, 56)


def test_a_switch_is_not_a_way_out():
    assert caller_in("ffe0", 0, 0) == linked_below(SP, 48)


def test_an_adapter_hands_on_its_callers_stack_pointer():
    # pop rax; mov r13, rsp; sub rsp, 32; push rax; jmp rcx
    code, name = "58 4c8bec 4883ec20 50 ffe1", b"I2C/C2I adapters"
    assert caller_in(code, 0, 8, name) == (((SP, 0), 0), (SP, 8), (FP, 0))
    assert caller_in(code, 8, 0, name) == ((RAX, 0), (R13, 0), (FP, 0))


def test_the_interpreter_builds_and_removes_a_frame():
    entry = Codelet(0, b"", bytes.fromhex("90 58 4c8d74ccf8 6a00 50 55 488bec 4155"))
    slots = [shapes.in_prologue(entry, pc, 0, 72).pc for pc in (1, 2, 9, 10, 11, 14)]
    on_top = (SP, 0), 0
    assert slots == [on_top, (RAX, 0), (RAX, 0), on_top, ((SP, 8), 0), ((FP, 8), 0)]
    assert shapes.in_prologue(entry, 16, 72, 72) is None
    leaving = Codelet(0, b"", bytes.fromhex("c9 415d 488be3 41ffe5"))
    assert shapes.in_epilogue(leaving, 0) is None
    assert shapes.in_epilogue(leaving, 6) == ((R13, 0), (RBX, 0), (FP, 0))


def test_jdk_25_clears_a_flag_before_it_pops_the_return_address():
    leaving = Codelet(0, b"", bytes.fromhex("c9 41c687be03000000 415d 488be3 41ffe5"))
    on_top, popped = (((SP, 0), 0), (RBX, 0), (FP, 0)), ((R13, 0), (RBX, 0), (FP, 0))
    callers = [shapes.in_epilogue(leaving, pc) for pc in (0, 1, 9, 11, 14)]
    assert callers == [None, on_top, on_top, popped, popped]


def test_a_loop_is_known_to_make_no_calls_although_its_operands_look_like_some():
    # aload_0; invokevirtual #1; then a loop of iinc 1 by -74, iload_1 and ifne back
    code = bytes.fromhex("2a b60001  8401b6 1b 9afffc")

    assert bytecode.may_call(code)
    assert not bytecode.may_call(bytecode.loop_ending_at(code, 8))
    assert bytecode.loop_ending_at(code, 7) == bytecode.loop_ending_at(code, -1) == code
