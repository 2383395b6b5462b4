import os
import resource
import subprocess
import sys

import pytest

import tidprof
from tests.live.running import run_tidprof
from tests.unit.formats.examples import (
    MAIN,
    mixed_profile,
    native,
    profile_of,
    script,
    waiting_profile,
)
from tidprof.cli.main import main
from tidprof.files.endings import FORMATS
from tidprof.profile.model import Module


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Returns the lines of stdout with their spaces squeezed, and stderr."""
    monkeypatch.chdir(tmp_path)
    tidprof.save(mixed_profile(), "a.pb.gz")
    tidprof.save(waiting_profile(), "wall.pb.gz")
    for name, text in ("old", "f 500\nmain;g 500"), ("new", "f 1400\nmain;g 600"):
        (tmp_path / name).write_text(text)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["tidprof", *arguments])
        assert main() == status
        out, err = capfd.readouterr()
        return [" ".join(line.split()) for line in out.splitlines()], err

    return run


def test_several_files_add_up(run):
    lines, _ = run("report", "a.pb.gz", "a.pb.gz", "-n", "2")
    assert "30.0% 60 30.0% 60 [kernel] vfs_write" in lines
    assert "30.0% 60 7 more functions" in lines


def test_sorting_by_total(run):
    assert "0.0% 0 60.0% 60 app main" in run("report", "a.pb.gz", "--sort=total", "-n1")[0]


def test_callers_and_callees_count_recursion_once(run):
    lines, _ = run("report", "a.pb.gz", "--callers", "work")
    start = lines.index("share samples callers, function and callees") + 1
    assert lines[start : start + 6] == [
        "30.0% 30 caller [root]",
        "10.0% 10 caller work app",
        "30.0% 30 work app self 0.0%",
        "20.0% 20 callee hash app",
        "10.0% 10 callee work app",
        "10.0% 10 callee write libc.so.6",
    ]


def test_lines(run):
    lines, _ = run("report", "a.pb.gz", "--lines")
    assert "30.0% 30 30.0% 30 [jit] app.js:12 render turbofan 100%" in lines
    assert "10.0% 10 10.0% 10 [interpreted] app.js:11 render ignition 100%" in lines
    assert "self samples total samples module line being run" in lines


def test_waits_are_listed_by_time(run):
    assert "75.0% 1.50 s 75.0% 1.50 s app take_job sleeping 100%" in run("report", "wall.pb.gz")[0]


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ("--thread w*", 40),
        ("--exclude-thread w?rker", 60),
        ("-t 100 -p 100", 60),
        ("--process app --function write", 30),
        ("--function [unknown*", 10),
        ("--function write --exclude-function main", 10),
    ],
)
def test_narrowing(run, options, samples):
    lines, _ = run("report", "a.pb.gz", "-o", "-", *options.split())
    assert sum(int(line.split()[-1]) for line in lines) == samples


def test_names_as_people_type_them(run):
    thread, name = MAIN._replace(name="connection-hand"), "ns::f(" + "int, " * 50 + "int)"
    frames = [native("eval")._replace(is_machinery=True), native(name)]
    tidprof.save(profile_of((thread, frames, 1)), "b.pprof")
    options = "--thread", "connection-handler", "--function", "ns::f", "--hide-interpreter"
    assert run("report", "b.pprof", *options)[0][5:8] == [
        "self samples total samples module function",
        f"100.0% 1 100.0% 1 app {name}",
        "",
    ]


@pytest.mark.parametrize("source", ["old", "a.pb.gz", "wall.pb.gz"])
def test_every_input_converts_to_every_format(run, source):
    endings = [ending for ending in FORMATS if (source, ending) != ("old", ".order")]
    run("report", source, *(f"--output=out{ending}" for ending in endings), "--summary=out.json")
    assert all(os.path.getsize(f"out{ending}") for ending in endings)
    assert tidprof.load("out.pb.gz") == tidprof.load(source)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("report missing", 1, "cannot read 'missing': No such file"),
        ("report .", 1, "Is a directory"),
        ("report a.pb.gz wall.pb.gz", 1, "measure different things"),
        ("report a.pb.gz --thread x", 1, "There are: 'main' in 'app', 'worker' in 'app'"),
        ("report a.pb.gz --function x", 1, "no stack"),
        ("report a.pb.gz --callers x", 1, "no function matches"),
        ("report old --lines", 1, "no line numbers"),
        ("report a.pb.gz -o ./a.pb.gz", 2, "is an input too"),
        ("report a.pb.gz --module app", 2, ".order"),
        ("diff old new -o x.folded", 2, "Use .html or .svg"),
        ("diff a.pb.gz wall.pb.gz", 1, "measure different things"),
    ],
)
def test_refusals(run, command, status, message):
    assert message in run(*command.split(), status=status)[1]


def test_a_difference_is_normalised_and_can_fail(run):
    lines, _ = run("diff", "old", "new", "--fail-above", "25")
    assert "50.0% 5.05 s 70.0% 14.14 s +20.0 " * 2 + "f" in lines
    assert "0.0% 0.00 s 0.0% 0.00 s ~+0.0 50.0% 5.05 s 30.0% 6.06 s -20.0 main" in lines
    _, said = run("diff", "old", "new", "--fail-above", "15%", "-o", "d.svg", status=1)
    assert "the most was f, by 20.0" in said
    assert os.path.getsize("d.svg")


def test_noise_does_not_fail(run, tmp_path):
    (tmp_path / "few").write_text("f 7\nmain;g 3")
    lines, said = run("diff", "old", "few", "--fail-above", "5")
    assert "50.0% 5.05 s 70.0% 0.07 s ~+20.0 " * 2 + "f" in lines
    assert "within sampling noise" in said


def test_a_program_that_is_twice_as_slow_everywhere_fails_by_its_total(run, tmp_path):
    for name, samples in {"slow": 1000, "few": 5, "few-slow": 10}.items():
        (tmp_path / name).write_text(f"f {samples}\nmain;g {samples}")
    lines, _ = run("diff", "old", "slow", "--fail-above", "0", "--fail-total-above", "150")
    assert "Total: 10.10 s before, 20.20 s after: +100.0%" in lines
    _, said = run("diff", "old", "slow", "--fail-total-above", "50%", status=1)
    assert "the total time grew by 100.0%" in said
    run("diff", "slow", "old", "--fail-total-above", "0")
    assert "within sampling noise" in run("diff", "few", "few-slow", "--fail-total-above", "50")[1]


def test_a_closed_pipe_does_not_hide_a_failure(run):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tidprof", "diff", "old", "new", "--fail-above=1"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr


@pytest.mark.parametrize(
    "command", ["report a.pb.gz -n1 -o x.svg -o x.html", "diff old new -o x.html"]
)
def test_neither_bcc_nor_numpy_is_needed(run, command):
    script = (
        "import sys; sys.modules.update(bcc=None, numpy=None, pyroute2=None)\n"
        "from tidprof.cli.main import main; sys.exit(main())"
    )
    subprocess.run([sys.executable, "-c", script, *command.split()], check=True)


def test_a_small_file_needs_little_memory(tmp_path):
    (path := tmp_path / "three.folded").write_text("a;b 1\na;c 2\na 3\n")
    result = run_tidprof("report", path, preexec_fn=limit_memory)

    assert result.status == 0, result.stderr
    assert "6 samples" in result.stdout


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (250_000 << 10,) * 2)


def test_a_pattern_is_cut_only_for_a_name_that_may_be_and_that_is_said(run):
    whole = MAIN._replace(name="pool-1-thread-1", kernel_name="pool-1-thread-1")
    longer, cut = MAIN._replace(name="pool-1-thread-12"), whole._replace(tid=5, kernel_name="")
    rows = [(thread, [native(name)], 1) for thread, name in ((whole, "one"), (longer, "twelve"))]
    tidprof.save(profile_of(*rows), "java.pprof")
    tidprof.save(profile_of((cut, [native("either")], 1)), "c.pprof")
    for pattern, function in (("pool-1-thread-1", "one"), ("pool-1-thread-12", "twelve")):
        lines, errors = run("report", "java.pprof", "--thread", pattern, "-o", "-")
        assert (lines, errors) == ([f"app;{pattern};{function} 1"], "")
    lines, errors = run("report", "c.pprof", "--thread", "pool-1-thread-12", "-o", "-")
    assert lines == ["app;pool-1-thread-1;either 1"]
    assert "'pool-1-thread-12' is ambiguous" in errors


def test_tables_start_without_the_interpreter_and_files_keep_it(run):
    helper = native("helper", module=Module("python3"))
    tidprof.save(profile_of((MAIN, [script("f", ""), helper], 1)), "py.pprof")
    for command in (["report", "py.pprof"], ["diff", "py.pprof", "py.pprof"]):
        plain, whole = ("\n".join(run(*command, *more)[0]) for more in ([], ["--all-frames"]))
        assert ["helper" in text for text in (plain, whole)] == [False, True]
        assert ["--all-frames" in text for text in (plain, whole)] == [True, False]
    assert run("report", "py.pprof", "-o", "-")[0] == ["app;main;f_[j];helper 1"]
    assert run("report", "py.pprof", "-o", "-", "--hide-interpreter")[0] == ["app;main;f_[j] 1"]
    assert "contradict" in run("report", "py.pprof", "--all-frames", "--hide-native", status=2)[1]
