"""Usage: tree.py MACHINE PROGRAMS TREE CACHE. Builds the tree that every package wraps.

PROGRAMS is the directory that compile_programs.py has filled. Downloads are kept in CACHE.
"""

import configparser
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deploy.package import own_python
from tidprof.kernel.loading.compiler import CARRIED_DIRECTORY

CHECKOUT = Path(__file__).parents[2]
NEWEST_GLIBC_MINOR = 28
LIBRARIES = own_python.STANDARD_LIBRARY / "site-packages"
_PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
_SOURCES = ("LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.cfg")


def build_tree(machine: str, programs: Path, tree: Path, cache: Path) -> None:
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        work = Path(name)
        fetching = pool.submit(_fetch_pythons, machine, work, cache)
        _install_libraries(machine, work / "libraries")
        _install_tidprof(work / "source", work / "libraries")
        fetching.result()
        shutil.rmtree(tree, ignore_errors=True)
        own_python.copy(work / machine, tree)
        shutil.move(work / "libraries", tree / LIBRARIES)
        carried = CARRIED_DIRECTORY.relative_to(CARRIED_DIRECTORY.parents[3])
        shutil.copytree(programs, tree / LIBRARIES / carried)
        # The service cannot write these, and files written later would outlive the package.
        compiler = work / os.uname().machine / "bin/python3"
        options = ("-q", "-j0", "-s", tree, "--invalidation-mode", "unchecked-hash")
        subprocess.run([compiler, "-IBm", "compileall", *options, tree / "lib"], check=True)
    _add_the_rest(tree)
    subprocess.run(["chmod", "-R", "u+w,go-w,a+rX", tree], check=True)


def _fetch_pythons(machine: str, work: Path, cache: Path) -> None:
    """This machine's own compiles the modules."""
    for each in {machine, os.uname().machine}:
        own_python.fetch(each, work / each, cache)


def _install_libraries(machine: str, target: Path) -> None:
    setup = configparser.ConfigParser()
    setup.read(CHECKOUT / "setup.cfg")
    # pip judges a requirement's condition by the machine that it runs on, whatever --platform says.
    lines = setup["options"]["install_requires"].strip().splitlines()
    unconditional = (line.replace(f'; platform_machine == "{machine}"', "") for line in lines)
    tags = ("manylinux2014", *(f"manylinux_2_{n}" for n in range(17, NEWEST_GLIBC_MINOR + 1)))
    subprocess.run(
        [
            *(*_PIP, "--no-compile", "--no-warn-conflicts", "--target", target),
            *("--only-binary=:all:", "--python-version", own_python.VERSION),
            *(f"--platform={tag}_{machine}" for tag in reversed(tags)),
            *(line for line in unconditional if ";" not in line),
        ],
        check=True,
    )
    for unused in (target / "bin", *target.glob("numpy/**/tests"), target / "tornado/test"):
        shutil.rmtree(unused, ignore_errors=True)


def _install_tidprof(source: Path, target: Path) -> None:
    """From a copy, since setuptools would build in the checkout and take stale files from there."""
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("agent", "bpf"):
        shutil.copytree(CHECKOUT / name, source / name, symlinks=True, ignore=leftovers)
    for name in _SOURCES:
        shutil.copy(CHECKOUT / name, source)
    subprocess.run([*_PIP, "--no-compile", "--no-deps", "--target", target, source], check=True)
    shutil.rmtree(target / "bin")
    next(target.glob("tidprof-*.dist-info/direct_url.json")).unlink()


def _add_the_rest(tree: Path) -> None:
    (tree / "bin").mkdir()
    shutil.copy(CHECKOUT / "deploy/package/launcher", tree / "bin/tidprof")
    share = tree / "share"
    shutil.copytree(CHECKOUT / "docs", share / "doc")
    for name in ("README.md", "CHANGELOG.md"):
        shutil.copy(CHECKOUT / name, share / "doc")
    shutil.copy(CHECKOUT / "LICENSE", share / "licenses")
    for name in ("kubernetes", "monitoring", "systemd"):
        shutil.copytree(CHECKOUT / "deploy" / name, share / name)
    shutil.copy(CHECKOUT / "deploy/package/tidprof.toml", share)


if __name__ == "__main__":
    try:
        build_tree(sys.argv[1], *(Path(path).absolute() for path in sys.argv[2:]))
    except subprocess.CalledProcessError as error:
        sys.exit(f"{Path(error.cmd[0]).name} failed, so there is no tree. Its message is above.")
