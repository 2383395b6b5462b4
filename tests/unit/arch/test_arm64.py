"""arm64's instructions are read on any machine. The cross compiler's own rules are the truth."""

import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.live.workloads import build_in
from tests.unit.elf.programs import parse
from tidprof.arch.aarch64 import conventions as aarch64
from tidprof.arch.aarch64.conventions import FP, LINK, SP
from tidprof.arch.aarch64.frame_reader import FrameReader
from tidprof.arch.inference import USE_FRAME_POINTER
from tidprof.elf.module import ElfModule
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Saved
from tidprof.profile.findings import Findings

TOOLCHAIN = "aarch64-linux-gnu-"
BASE = 0x10000
NOP = bytes.fromhex("1f2003d5")


def module_of(program):
    return ElfModule(parse(program), b"", lambda path: None, Findings())


def infer(code, after_call=False, keeps_frame_pointer=True):
    def read(address, size):
        return code[address - BASE :][:size] if address >= BASE else b""

    options = {"after_call": after_call, "keeps_frame_pointer": keeps_frame_pointer}
    return FrameReader().infer(BASE, read, **options)


@pytest.fixture
def assemble(tmp_path):
    def assemble(source):
        command = [f"{TOOLCHAIN}as", "-o", tmp_path / "a.o"]
        subprocess.run(command, input=f"{source}\n", text=True, check=True)
        elf = parse(tmp_path / "a.o")
        return elf.section_data(elf.section(".text"))

    return assemble


def link_slot(rule):
    return next((saved.operand for saved in rule.registers if saved.register == LINK), None)


@pytest.mark.parametrize("flag", ["-fno-omit-frame-pointer", "-mbranch-protection=standard"])
def test_agrees_with_the_compiler_at_every_instruction(tmp_path, flag):
    module = module_of(build_in(tmp_path, "waits.c", flag, toolchain=TOOLCHAIN))
    text, agreed = module.elf.section(".text"), 0
    for address in range(text.address, text.address + text.size, 4):
        row = module.frames.row_at(address)
        if row is None or module.elf.read_at(address, 4) == NOP:
            continue
        found = FrameReader().infer(
            address, module.elf.read_at, after_call=False, keeps_frame_pointer=False
        )
        if found and found.rule and found.is_certain and row.rule.cfa.register == SP:
            assert found.rule.cfa == row.rule.cfa, hex(address)
            # Where the return address is in both places, either will do.
            assert link_slot(found.rule) in (link_slot(row.rule), None), hex(address)
            agreed += 1
    assert agreed > 200


@pytest.mark.parametrize(
    ("source", "cfa", "slot"),
    [
        ("stp x29, x30, [sp, #-16]!; mov x29, sp; bl .", 0, None),
        ("mov x29, sp; bl .", 16, -8),
        ("add sp, sp, #32; ret", 32, None),
        ("tbz w16, #0, 1f; br x17; 1: stp x29, x30, [sp, #-16]!; mov x29, sp", 0, None),
        ("bl .; ldp xzr, x30, [sp], #16; ret", 16, -8),
    ],
)
def test_code_without_its_frame(assemble, source, cfa, slot):
    found = infer(assemble(source))
    assert (found.rule.cfa, link_slot(found.rule), found.is_certain) == (Cfa(SP, cfa), slot, True)


@pytest.mark.parametrize("source", ["bl .; nop", "mov sp, x29; ldp x29, x30, [sp], #16; ret"])
def test_code_in_its_frame(assemble, source):
    assert infer(assemble(source)) == USE_FRAME_POINTER


@pytest.mark.parametrize("source", ["add x16, x16, x2; br x16", "ldr x17, [x26, #64]; br x17"])
def test_jumps_that_are_no_tail_calls(assemble, source):
    assert infer(assemble(source)).rule is None


@given(st.binary(max_size=200), st.booleans(), st.booleans())
def test_any_bytes_give_a_rule_or_nothing(code, after_call, keeps_frame_pointer):
    found = infer(code, after_call, keeps_frame_pointer)
    assert not (found and found.rule) or found.rule.cfa.register in (SP, FP)


def test_a_callers_stack_pointer_comes_from_its_own_record():
    record = RegisterRule(FP, Saved.AT_OFFSET, -64), RegisterRule(LINK, Saved.AT_OFFSET, -56)
    rule = FrameRule(Cfa(SP, 96), record, LINK)

    assert aarch64.stack_pointer_beyond_step(rule, 0x1000, 0x10C0) == 0x10A0
    assert aarch64.stack_pointer_beyond_step(rule, 0x1000, 0x9000) is None
    assert aarch64.stack_pointer_beyond_step(rule._replace(registers=record[1:]), 0, 32) is None


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-Wl,-z,pac-plt", "-Wl,-z,force-bti")])
def test_plt_stubs_have_names_and_rules(tmp_path, flags):
    program = build_in(tmp_path, "split.c", *flags, toolchain=TOOLCHAIN)
    module = module_of(program)
    listing = subprocess.check_output([f"{TOOLCHAIN}objdump", "-dj.plt", program], text=True)
    stubs = [line.strip(">:").split(" <") for line in listing.splitlines() if "@plt>:" in line]

    assert len(stubs) > 5
    for address, name in stubs:
        for pc in range(int(address, 16), int(address, 16) + 16, 4):
            assert module.symbol_at(pc).name == name.encode()
            assert module.frames.row_at(pc).rule == aarch64.ENTRY_RULE


def test_the_rules_of_glibcs_lazy_binding_count_what_the_plt_pushed():
    asking = [f"{TOOLCHAIN}gcc", "-print-file-name=ld-linux-aarch64.so.1"]
    loader = Path(subprocess.check_output(asking, text=True).strip())
    listing = subprocess.check_output([f"{TOOLCHAIN}objdump", "-d", loader], text=True)
    # The file is stripped. No other function pops the PLT's pair, and it then jumps to the callee.
    (pop,) = re.findall(r"(\w+):.*ldp\tx17, x30, \[sp\], #16\n.*br\tx16", listing)
    frames, pop = module_of(loader).frames, int(pop, 16)
    start = frames.function_start(pop)

    entry, popping, leaving = (frames.row_at(pc).rule for pc in (start, pop, pop + 4))
    assert (entry.cfa, popping.cfa, leaving.cfa) == (Cfa(SP, 16), Cfa(SP, 16), Cfa(SP, 0))
    call = frames.row_at(pop - 4).rule
    assert (call.cfa, link_slot(call)) == (Cfa(SP, 208 + 16), -8)
    assert RegisterRule(8, Saved.AT_OFFSET, -call.cfa.offset) in call.registers
