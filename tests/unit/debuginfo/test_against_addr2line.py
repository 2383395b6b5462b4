"""Every byte of real compilers' output, against binutils and LLVM."""

import re
from pathlib import Path

import pytest

from tests.live.workloads import WORKLOADS
from tests.unit.debuginfo.detailed import (
    Sampled,
    addr2line,
    code_addresses,
    compile_workload,
    names,
)
from tests.unit.elf.programs import parse, run, system_libc

# binutils 2.40 names the wrong file for some lines of DWARF 5, and misses some of clang's calls.
GNU, LLVM = "addr2line", "llvm-addr2line-14"


def compare(program, addresses, oracle, with_lines=1.0):
    sampled = Sampled().sample(program, addresses)
    chains = sampled.finish()
    assert not sampled.findings.problems
    known = found = 0
    for chain, expected in zip(chains, addr2line(program, addresses, oracle), strict=True):
        assert [frame.inlined for frame in chain] == [False] + [True] * (len(expected) - 1), chain
        for frame, (name, file, line) in zip(chain, expected, strict=True):
            known += bool(line)
            found += bool(frame.line)
            # A line is left out if, and only if, it is in another file than its function.
            assert frame.line == (line if Path(frame.file).name == file else 0), chain
            # Where DWARF has no mangled name, binutils gives that of the enclosing symbol.
            if oracle == LLVM and frame.inlined and name.startswith(("_Z", "_R")):
                assert frame.symbol == name
    assert known
    assert found >= with_lines * known
    return chains


def line_of(source, text):
    lines = (WORKLOADS / source).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if text in line)
    return number


BUILDS = [
    ("gcc", "-gdwarf-4", GNU),
    ("gcc", "-gdwarf-5", LLVM),
    ("gcc", "-gdwarf-4 -gz -no-pie", GNU),
    ("gcc", "-gdwarf-5 -gdwarf64 -gz=zlib-gnu", LLVM),
    ("clang-14", "-gdwarf-4", LLVM),
    ("clang-14", "-gdwarf-5", LLVM),
]


@pytest.mark.parametrize(("compiler", "flags", "oracle"), [*BUILDS, ("gcc", "-flto", LLVM)])
def test_c(tmp_path, compiler, flags, oracle):
    program = compile_workload(tmp_path, "inlined.c", "-w", *flags.split(), compiler=compiler)
    chains = compare(program, code_addresses(program, "^(main|work|stir)$"), oracle)
    assert any(chain[-2:] == ("blend", "stir") for chain in names(chains))
    stirs = [frame for chain in chains for frame in chain if frame.function == "stir"]
    assert {frame.inlined for frame in stirs} == {False, True}
    place = str(WORKLOADS / "inlined.c"), line_of("inlined.c", "void stir(")
    assert {frame.identity for frame in stirs} == {("stir", "inlined", *place)}


@pytest.mark.parametrize(("compiler", "flags", "oracle"), BUILDS)
def test_cpp(tmp_path, compiler, flags, oracle):
    program = compile_workload(tmp_path, "inlined_scopes.cpp", *flags.split(), compiler=compiler)
    chains = compare(program, code_addresses(program, "^_Z|^main$"), oracle, with_lines=0.98)
    frames = [frame for chain in chains for frame in chain]
    for name, definition in {
        "scale(long)": "long scale(",
        "(anonymous namespace)::Hidden::fold(long)": "long fold(",
        "long shapes::twice<long>(long)": "T twice(",
    }.items():
        line = line_of("inlined_scopes.cpp", definition)
        copies = [f for f in frames if f.start_line == line and f.file.endswith("scopes.cpp")]
        assert {frame.inlined for frame in copies} == {False, True}
        assert {frame.function for frame in copies} == {name}
        assert len({frame.identity for frame in copies}) == 1
    functions = {frame.function.removesuffix("(long)") for frame in frames}
    assert {"shapes::Square::area() const", "(anonymous namespace)::only_inlined"} <= functions
    lambda_line = line_of("inlined_scopes.cpp", "std::sort(")
    assert any(f.start_line == lambda_line and "::operator()" in f.function for f in frames)


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust(tmp_path, mangling):
    program = tmp_path / "inlined"
    run("rustc", "-O", "-g", *mangling, WORKLOADS / "inlined.rs", "-o", program)
    chains = compare(program, code_addresses(program, "7inlined4work"), LLVM, with_lines=0.9)
    assert {chain[0].function for chain in chains} == {"inlined::work"}
    stirs = {f for chain in chains for f in chain if re.search(r"Mixer>?::stir$", f.function)}
    assert {frame.start_line for frame in stirs} == {line_of("inlined.rs", "fn stir")}


def test_the_compressed_debug_file_of_libc():
    build_id = parse(system_libc()).build_id
    debug_file = f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    # A few functions include another file into their body, whose lines are left out.
    chains = compare(system_libc(), code_addresses(debug_file, at_most=1000), LLVM, with_lines=0.95)
    assert sum(len(chain) > 1 for chain in chains) > 100


def test_an_inlined_copy_takes_the_alias_that_the_symbol_table_prefers(tmp_path):
    source = tmp_path / "alias.c"
    source.write_text(
        "volatile int sink;\n"
        "int __inner_take(int n) { return n * sink; }\n"
        'int take(int) __attribute__((alias("__inner_take")));\n'
        "int main(int n) { return __inner_take(n) + 1; }\n"
    )
    program = compile_workload(tmp_path, str(source))
    chains = Sampled().sample(program, code_addresses(program, "^main$")).finish()
    assert names(chains) == {("main",), ("main", "take")}


def test_a_discarded_function_lends_no_lines(tmp_path):
    source = tmp_path / "discarded.c"
    body = "sink += 3;\n" * 1500
    source.write_text(
        f"volatile int sink;\nint main() {{ return sink; }}\nvoid unused() {{{body}}}"
    )
    program = compile_workload(tmp_path, str(source), "-ffunction-sections", "-Wl,--gc-sections")
    chains = Sampled().sample(program, code_addresses(program, "^(main|_start)$")).finish()
    frames = {frame for chain in chains for frame in chain}
    assert {(f.function, f.start_line) for f in frames} == {("main", 2), ("_start", 0)}
    assert {frame.line for frame in frames} <= {0, 2}
