"""The self-contained build on a bare old system, and the source under other releases' bcc."""

import os
import re
import shlex
import subprocess

import pytest

from tests.guests.debian import program_tree
from tests.guests.packages import CHECKOUT, INTERPRETER
from tests.live import test_cpython
from tests.live.recording import assert_share, parse_folded, recording
from tests.live.releases import in_tree
from tests.live.running import Running, run_tidprof
from tests.live.service.workers import Worker
from tests.live.workloads import WORKLOADS

MAX_BYTES, NEWEST_GLIBC = 80_000_000, (2, 28)
# Where packages are built in CI anyway, for its guests.
pytestmark = pytest.mark.tier("slice")


def test_the_tarball_profiles_a_process_from_a_bare_debian_11(packages, tmp_path):
    root = tmp_path / "root"
    bare = program_tree("amd64", "bullseye", "bash", "coreutils", "dash")
    subprocess.run(["cp", "--archive", bare, root], check=True)
    (root / "any where").mkdir()
    subprocess.run(
        ["tar", "-xf", packages.wrapped("tarball"), "-C", root / "any where"], check=True
    )
    (program,) = root.glob("any where/*/bin/tidprof")
    (root / "usr/bin/tidprof").symlink_to(f"/{program.relative_to(root)}")
    assert not [*root.glob("usr/bin/python*"), *root.glob("usr/lib/*/libbcc*")]

    command = [*in_tree(root, "/sys"), "tidprof", "record", "-F", 499, "-o", "-", "-p"]
    with Worker() as worker, Running(*command, worker.pid) as tidprof:
        tidprof.await_line("sampling at", stream="stderr")
        worker.do("first 0.6")
        tidprof.process.terminate()
        assert tidprof.finish() == 0, tidprof.stderr

    lines = parse_folded(tidprof.stdout)
    assert_share(lines, lambda line: not line.cut and line.holds("_start", "main", "first"), 0.98)


def test_its_python_has_all_that_the_source_uses(packages):
    command = packages.tree() / INTERPRETER, "-IB", WORKLOADS / "python/missing_names.py"

    assert subprocess.check_output(command, text=True) == ""


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_tree_needs_only_an_old_glibc(packages, machine):
    tree = packages.tree(machine)
    binaries = [*tree.rglob("*.so"), *tree.rglob("*.so.*"), tree / "libexec/tidprof"]
    listing = subprocess.check_output(["eu-readelf", "-hdV", *binaries], text=True)
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", listing)
    needed = set(re.findall(r"NEEDED .*\[(.+)\]", listing)) - {path.name for path in binaries}

    assert max((int(major), int(minor)) for major, minor in versions) <= NEWEST_GLIBC
    assert all(re.match(r"ld-linux|lib(c|m|dl|rt|util|pthread)\.so", name) for name in needed), (
        needed
    )
    assert len(set(re.findall(r"Machine: +(.+)", listing))) == 1


@pytest.mark.tier("rest")
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize("kind", ["tarball", "deb", "rpm", "image"])
def test_each_package_is_small(packages, kind, machine):
    assert packages.wrapped(kind, machine).stat().st_size < MAX_BYTES


@pytest.mark.parametrize(
    "release",
    [
        pytest.param("bullseye", id="0.18"),
        pytest.param("trixie", id="0.31", marks=pytest.mark.tier("rest")),
    ],
)
def test_another_bcc_compiles_programs_that_work(release, tmp_path):
    prefix = in_tree(program_tree("amd64", release, "python3-bpfcc"), CHECKOUT)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join(prefix)} /usr/bin/python3 "$@"\n')
    python.chmod(0o755)
    environment = os.environ | {"TIDPROF_BCC_PYTHON": str(python), "CACHE_DIRECTORY": str(tmp_path)}
    shapes = "callback", "coroutines"
    with Running("/usr/bin/python3", test_cpython.SHAPES, 1, *shapes) as workload:
        workload.await_line("ready")
        # This takes the programs of the waiting modes, which are compiled apart.
        dumped = run_tidprof("dump", "-p", workload.pid, env=environment)
        with recording("-p", workload.pid, env=environment) as recorded:
            workload.send()
            assert workload.finish() == 0, workload.stderr

    assert f"<module> ({test_cpython.SHAPES}:" in dumped.stdout, dumped.stdout + dumped.stderr
    for shape in shapes:
        test_cpython.assert_known_chain(recorded, shape)
