"""Whole, named stacks, however a program was compiled and linked."""

import os
import re
import shutil
import subprocess

import pytest

from tests.live.chance import most_hits
from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running
from tests.live.test_native_stacks import outline
from tests.live.tools import CACHE, needing, tool
from tests.live.workloads import WORKLOADS, build, build_in

NO_EH_FRAME = ("-g", "-fno-asynchronous-unwind-tables")
BUILDS = {
    "lld": ("-fuse-ld=lld",),
    "gold": ("-fuse-ld=gold",),
    "not_pie": ("-no-pie", "-fno-pie"),
    "static": ("-static",),
    "debug_frame": NO_EH_FRAME,
    "compressed": (*NO_EH_FRAME, "-gz"),
    "musl": (),
    "musl_static": ("-static",),
}
# What may follow `repeat`, and what shows that samples did land in the hard part.
SHAPES = {
    "prologues": ("prologues( saves_registers)?", "saves_registers"),
    "system_calls": ("system_calls( lib)?", "read"),
    "raised_signal": ("raised_signal( lib)?( __restore_rt)?( lib)?( handler( leaf)?)?", "leaf"),
}


def is_whole_and_named(line):
    """Debian strips these two libraries, which leaves their local functions without names."""
    unnamed = {frame.partition("+")[0] for frame in line.user_frames if frame.startswith("[")}
    return not line.cut and unnamed <= {"[libc.so", "[libgcc_s.so.1"}


@pytest.mark.parametrize("name", BUILDS)
def test_linkers_and_libcs(name, tmp_path):
    toolchain = "musl-" if "musl" in name else ""
    program = build_in(tmp_path, "shapes.c", *BUILDS[name], toolchain=toolchain)
    if name == "static":
        assert b"GNU_EH_FRAME" not in subprocess.check_output(["readelf", "-l", program])
    with (
        Running(program, "prologues", 0.4) as first,
        Running(program, "system_calls", 0.4, env={"IN_THREAD": "1"}) as second,
        Running(program, "raised_signal", 0.4) as third,
    ):
        workloads = first, second, third
        pids = ",".join(str(w.pid) for w in workloads if w.await_line("ready"))
        with recording("-p", pids, "--thread", "shape", "--no-source", rate=999) as recorded:
            for workload in workloads:
                workload.send()

    true = "|".join(below for below, _ in SHAPES.values())
    whole = {outline(line) for line in recorded.lines if not line.cut}
    root = "((_start )?lib main|clone3 start_thread|lib) repeat"
    assert [stack for stack in whole if not re.fullmatch(f"{root}( lib| ({true}))?", stack)] == []
    assert_share(recorded.lines, is_whole_and_named, 0.999)
    for shape, (_, inner) in SHAPES.items():
        assert count(recorded.lines, lambda line, c=(shape, inner): line.holds(*c)) > 20


def assert_whole_unless_leaving(lines):
    """For a moment, the unwinder's own return address is its handler's."""
    leaving = [x for x in lines if x.cut == "stack_switch" and x.frames[0].startswith("_Unwind_")]
    assert count(leaving) <= most_hits(count(lines), 0.02)
    assert_share([line for line in lines if line not in leaving], is_whole_and_named, 0.999)


def test_cpp_throwing_exceptions():
    lines = record_workload([build("throws.cpp", "-static-libstdc++", "-static-libgcc")]).lines

    order = ("main", "catcher", "guarded", "thrower")
    for line in lines:
        own = [name for frame in line.frames for name in order if frame.startswith(name)]
        assert line.cut or own == list(order[: len(own)]), line
    assert_whole_unless_leaving(lines)
    assert_share(lines, lambda line: line.holds("__cxa_throw", "_Unwind_RaiseException"), 0.4)
    assert count(lines, lambda line: line.holds("_Unwind_Resume")) > 20


def test_rust(tmp_path):
    program = tmp_path / "panics"
    subprocess.run(["/usr/bin/rustc", "-O", "-o", program, WORKLOADS / "panics.rs"], check=True)
    lines = record_workload([program], "--thread", "busy", rate=1999).lines

    assert_whole_unless_leaving(lines)
    chain = ("start_thread", "panics::repeat", "panics::arrange", "panics::weigh")
    assert_share(lines, lambda line: line.holds(*chain), 0.8)


GO_ROOT = ("runtime.goexit", "runtime.main", "main.main", "main.repeat")
# What each shape's samples must show below it.
GO_SHAPES = {
    "leaf": (),
    "prologues": ("main.framed",),
    "clock": ("time.Now",),
    "allocate": ("runtime.mallocgc",),
    "signals": ("syscall.Tgkill",),
}
CGO_SHAPES = {
    "intoC": ("runtime.cgocall", "c_outer", "c_leaf"),
    "throughC": ("c_calls_back", "runtime.cgocallbackg", "main.leaf"),
}


def go_command(version):
    return shutil.which("go") if version == "debian" else tool("go", "go")


def build_go(version, directory, *flags, has_cgo=False):
    environment = os.environ | {"GOCACHE": str(CACHE / "go"), "CGO_ENABLED": str(int(has_cgo))}
    command = [go_command(version), "build", "-buildvcs=false", *flags, "-o", directory / "shapes"]
    subprocess.run(command, cwd=WORKLOADS / "go", env=environment | {"CC": "gcc"}, check=True)
    return directory / "shapes"


def record_go(version, directory, shapes, *flags, has_cgo):
    program = build_go(version, directory, *flags, has_cgo=has_cgo)
    return record_workload([program, *shapes], "--no-source", rate=999)


def assert_go_shapes(lines, shapes):
    for shape, below in shapes.items():
        chain = (*GO_ROOT, f"main.{shape}", *below)
        assert count(lines, lambda line, c=chain: not line.cut and line.holds(*c)) > 0, shape
    for line in lines:
        if not line.cut and "main.repeat" in line.frames:
            assert line.frames[: len(GO_ROOT)] == GO_ROOT, line
        if not line.cut and "main.frameless" in line.frames:
            assert line.holds("main.prologues", "main.framed", "main.frameless"), line


@pytest.mark.parametrize("version", ["debian", needing("go", "latest")])
def test_stripped_go(version, tmp_path):
    recorded = record_go(
        version, tmp_path, [*GO_SHAPES, "yield", "grow"], "-ldflags=-s -w", has_cgo=False
    )

    assert_go_shapes(recorded.lines, GO_SHAPES)
    if version == "latest":
        assert count(recorded.lines, lambda x: x.holds("main.allocate", "runtime.systemstack"))
    assert "gopclntab" in recorded.summary["sources"]
    own = [line for line in recorded.lines if any(f.startswith("main.") for f in line.frames)]
    assert_share(own, lambda line: not line.cut, 0.998)
    assert_share(own, lambda line: not any("[shapes" in frame for frame in line.frames), 1)
    # While the runtime is between two stacks, nothing on either says where the other is.
    assert_share(recorded.lines, lambda line: line.cut in ("", "stack_switch"), 0.998)


@pytest.mark.parametrize("version", ["debian", needing("go", "latest")])
def test_stripped_go_keeps_its_inlined_functions(version, tmp_path):
    recorded = record_workload([build_go(version, tmp_path, "-ldflags=-s -w"), "nested"], rate=999)
    lines = [line for line in recorded.lines if "main.nested" in line.frames]
    frames = {frame for _, stack in recorded.profile.stacks for frame in stack.frames}
    source = (WORKLOADS / "go/shapes.go").read_text().splitlines()

    assert_share(lines, lambda x: x.holds("main.nested", "main.relay_[i]", "main.stir_[i]"), 0.95)
    assert {(f.file, source[f.line - 1].strip()) for f in frames if f.function == "main.relay"} == {
        (str(WORKLOADS / "go/shapes.go"), "sink = stir(lap)")
    }


def test_cgo_in_go_1_19_is_cut_at_the_switch(tmp_path):
    lines = record_go("debian", tmp_path, ["intoC"], has_cgo=True).lines

    def is_cut_at_the_switch(line):
        return line.cut == "stack_switch" and line.frames[:2] == ("runtime.asmcgocall", "c_outer")

    # The runtime's monitor is another thread, whose share depends on what a wake-up costs.
    assert_share(
        [x for x in lines if "runtime.sysmon" not in x.frames], is_cut_at_the_switch, 0.985
    )


@pytest.mark.needs("go")
def test_cgo(tmp_path):
    lines = record_go("latest", tmp_path, [*CGO_SHAPES, "movedStack"], has_cgo=True).lines

    assert_go_shapes(lines, CGO_SHAPES)
    assert_share([x for x in lines if "c_outer" in x.frames], is_whole_and_named, 0.999)
    assert_share([x for x in lines if "main.leaf" in x.frames], is_whole_and_named, 0.999)
    assert not [x for x in lines if "c_leaf" in x.frames and "main.bystander" in x.frames]
