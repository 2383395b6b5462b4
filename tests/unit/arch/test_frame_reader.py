"""Reading instructions must give what the compiler's own rules say, or say nothing."""

import itertools
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from iced_x86 import Decoder, Mnemonic

from tests.live.workloads import build
from tidprof.arch import native
from tidprof.arch.inference import INCONCLUSIVE, USE_FRAME_POINTER
from tidprof.arch.x86_64.frame_reader import FrameReader
from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.file import ElfFile
from tidprof.elf.module import ElfModule
from tidprof.elf.rules import Cfa, RegisterRule, Saved
from tidprof.profile.findings import Findings

BASE = 0x10000


def assemble(source, tmp_path):
    subprocess.run(["as", "-o", tmp_path / "a.o"], input=source + "\n", text=True, check=True)
    elf = ElfFile(BytesReader((tmp_path / "a.o").read_bytes()))
    return elf.section_data(elf.section(".text"))


def infer(code, after_call=False, keeps_frame_pointer=False, offset=0):
    def read(address, size):
        return code[address - BASE :][:size] if address >= BASE else b""

    return FrameReader().infer(
        BASE + offset, read, after_call=after_call, keeps_frame_pointer=keeps_frame_pointer
    )


@pytest.mark.parametrize("keeps_frame_pointer", [True, False])
def test_each_step_of_a_prologue_whose_function_is_too_long_to_follow(
    keeps_frame_pointer, tmp_path
):
    code = assemble("push %rbp; mov %rsp, %rbp" + "; inc %eax" * 5000, tmp_path)
    found = [infer(code, keeps_frame_pointer=keeps_frame_pointer, offset=at) for at in (0, 1)]

    assert [each.rule.cfa for each in found] == [Cfa(native.SP, 8), Cfa(native.SP, 16)]
    assert RegisterRule(native.FP, Saved.AT_OFFSET, -16) in found[1].rule.registers


def test_agrees_with_the_compiler_at_every_instruction():
    builds = itertools.product(
        ("waits.c", "threads.c", "small_jit.c"), ("-fomit-frame-pointer", "-fno-omit-frame-pointer")
    )
    assert sum(count_agreements(build(*how)) for how in builds) > 1500


def count_agreements(program):
    elf = ElfFile(BytesReader(program.read_bytes()))
    module, text = ElfModule(elf, b"", lambda path: None, Findings()), elf.section(".text")
    agreed = 0
    for instruction in Decoder(64, elf.section_data(text), ip=text.address):
        row = module.frames.row_at(instruction.ip)
        if row is None or row.rule.cfa.expression or instruction.mnemonic == Mnemonic.NOP:
            continue
        found = FrameReader().infer(
            instruction.ip, elf.read_at, after_call=False, keeps_frame_pointer=False
        )
        if found == USE_FRAME_POINTER:
            assert row.rule.cfa == Cfa(native.FP, 16), hex(instruction.ip)
            agreed += 1
        elif found and found.rule and found.is_certain and row.rule.cfa.register == native.SP:
            assert found.rule.cfa == row.rule.cfa, hex(instruction.ip)
            agreed += 1
    return agreed


@pytest.mark.parametrize(
    ("source", "frame_size"),
    [
        ("push %rbp; mov %rsp, %rbp; call *%rax; leave; ret", 8),
        ("mov %rsp, %rbp; call *%rax; leave; ret", 16),
        ("1: dec %ecx; jnz 1b; pop %rbx; ret $16", 16),
        ("mov (%r15,%rbx,8), %rcx; jmp *%rcx", 8),
    ],
    ids=["before the prologue", "in it", "frameless", "bytecode handler"],
)
def test_code_with_no_frame_yet(source, frame_size, tmp_path):
    found = infer(assemble(source, tmp_path), keeps_frame_pointer=True)

    assert found.rule.cfa == Cfa(native.SP, frame_size)


def test_a_prologue_that_ends_in_a_jump_to_its_body(tmp_path):
    code = assemble("push %rbp; mov %rsp, %rbp; mov 8(%r14), %rax; jmp *16(%rax)", tmp_path)
    found = [infer(code, keeps_frame_pointer=True, offset=at) for at in (0, 1)]

    assert [each.rule.cfa for each in found] == [Cfa(native.SP, 8), Cfa(native.SP, 16)]
    assert RegisterRule(native.FP, Saved.AT_OFFSET, -16) in found[1].rule.registers


def test_a_prologue_that_builds_its_callers_frame(tmp_path):
    found = infer(assemble("push %rbp; mov %rsp, %rbp; push %r15; ret", tmp_path))

    assert found.caller_has_no_frame
    assert RegisterRule(native.PC, Saved.IN_REGISTER, 15) in found.rule.registers


def test_a_return_that_neither_pointer_explains(tmp_path):
    assert infer(assemble("add %rax, %rsp; ret", tmp_path)) is None


@pytest.mark.parametrize("source", ["1: jmp 1b", "jmp *(%r10,%rax,8)", "int3; ret"])
def test_no_way_out(source, tmp_path):
    assert infer(assemble(source, tmp_path)) == INCONCLUSIVE


def test_the_function_after_a_call_that_never_returns_is_not_ours(tmp_path):
    code = assemble("push %rbp; mov %rsp, %rbp; pop %rbp; ret", tmp_path)

    assert infer(code, after_call=True) == INCONCLUSIVE


@pytest.mark.parametrize(
    "operand", ["1f; 1:", "*%r11", "*(%rsp)", "*8(%rax)", "*999(%r13)", "*999(%rax,%rbx,8)"]
)
def test_each_form_of_call(operand, tmp_path):
    assert native.follows_call(assemble(f"call {operand}", tmp_path))
    assert not native.follows_call(assemble(f"call {operand}; .fill 7, 1, 0x90", tmp_path))


@given(st.binary(max_size=300), st.booleans(), st.booleans())
def test_any_bytes_give_a_rule_with_a_return_address_or_none(code, after_call, trusted):
    found = infer(code, after_call, trusted)

    assert not (found and found.rule) or found.rule.registers[-1].register == native.PC
