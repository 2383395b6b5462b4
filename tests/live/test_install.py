"""However pip gets tidprof, it works in a plain venv, away from the checkout and any compiler."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.live.recording import assert_share, parse_folded
from tests.live.tools import in_the_full_tier

pytestmark = pytest.mark.xdist_group("install")

CHECKOUT = Path(__file__).parents[2]
SYSTEM_PYTHON = "/usr/bin/python3"
BUSY = "import time\nwhile time.process_time() < 1: sum(range(9999))"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files that are here now, so that no build touches the checkout."""
    copy = tmp_path_factory.mktemp("source")
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("agent", "bpf"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=leftovers)
    for name in (
        ".gitignore",
        "LICENSE",
        "MANIFEST.in",
        "README.md",
        "pyproject.toml",
        "setup.cfg",
    ):
        shutil.copy(CHECKOUT / name, copy)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Copy the checkout")
    return copy


@pytest.fixture(scope="module")
def origins(source, tmp_path_factory):
    built = tmp_path_factory.mktemp("built")
    # This makes the wheel from the sdist, so what the wheel holds, the sdist does too.
    run(sys.executable, "-m", "build", "--outdir", built, source)
    return {
        "wheel": next(built.glob("*.whl")),
        "sdist": next(built.glob("*.tar.gz")),
        "git": f"git+{source.as_uri()}",
    }


def test_the_wheel_holds_every_source_file(source, origins):
    files = run("git", "-C", source, "ls-files", "agent", "bpf").splitlines()
    wanted = {name[6:] if name.startswith("agent/") else f"tidprof/{name}" for name in files}

    with zipfile.ZipFile(origins["wheel"]) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == wanted, "is each package listed in setup.cfg?"


@pytest.mark.parametrize(
    "origin",
    ["wheel", in_the_full_tier("sdist"), in_the_full_tier("git")],
)
def test_it_records_a_profile(origin, origins, tmp_path):
    venv = tmp_path / "venv"
    run(SYSTEM_PYTHON, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    # A dependency that had to be built would need a compiler.
    run(*pip, "install", "--no-compile", "--only-binary", ":all:", origins[origin])

    record = ("tidprof", "record", "-F", "499", "-o", "a.folded", "-o", "a.html")
    run(*record, "--", "python", "-c", BUSY, cwd=tmp_path, env={"PATH": str(venv / "bin")})

    lines = parse_folded((tmp_path / "a.folded").read_text())
    assert_share(lines, lambda line: not line.cut and line.holds("_start", "Py_BytesMain"), 0.96)
    assert "<script" in (tmp_path / "a.html").read_text()
    shutil.rmtree(venv)
