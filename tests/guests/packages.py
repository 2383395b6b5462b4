"""Builds what `make dist`, `deb`, `rpm` and `image` do, once for all of pytest's workers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.guests import debian
from tests.live.tools import CACHE
from tidprof import __version__

CHECKOUT = Path(__file__).parents[2]
LAST_RELEASE = "68b8a17"
INTERPRETER = "libexec/tidprof"
_WRAPPERS = {
    "tarball": "package/tarball.sh",
    "deb": "debian/build.sh",
    "rpm": "rpm/build.sh",
    "image": "image/build.sh",
}


class Packages:
    def __init__(self, directory):
        self._directory = directory

    def tree(self, machine="x86_64"):
        def build(place):
            (programs := place / "programs").mkdir()
            _run_module("deploy.package.compile_programs", machine, programs)
            tree = place / "out" / f"tidprof-{__version__}-linux-{machine}"
            _run_module("deploy.package.tree", machine, programs, tree, CACHE / "mamba")

        return self._once(f"tree-{machine}", build)

    def wrapped(self, kind, machine="x86_64"):
        command = [CHECKOUT / "deploy" / _WRAPPERS[kind], self.tree(machine)]
        return self._once(f"{kind}-{machine}", lambda place: _run(*command, place / "out"))

    def pytest_libraries(self):
        """Compiled for the tree's Python, on any machine."""
        python = self.tree() / INTERPRETER

        def build(place):
            target = place / "out/pytest"
            _run_module("pip", "install", "--quiet", "--no-compile", "--target", target, "pytest")
            _run(python, "-Im", "compileall", "-q", "--invalidation-mode=unchecked-hash", target)

        return self._once("pytest", build)

    def released_deb(self):
        def build(place):
            _run("git", "-C", CHECKOUT, "archive", "--output", place / "source.tar", LAST_RELEASE)
            shutil.unpack_archive(place / "source.tar", place / "source")
            _run(place / "source/deploy/debian/build.sh", place / "out")

        return self._once("released", build)

    def image_of(self, name, fill, *entrypoint):
        """localhost/NAME:test, with what `fill` puts in its root."""

        def build(place):
            fill(place / "root")
            archive = place / "out" / f"{name}.tar"
            image = f"localhost/{name}:test"
            _run_module("deploy.image.oci", place / "root", image, "amd64", archive, *entrypoint)

        return self._once(f"image-of-{name}", build)

    def _once(self, name, build):
        """`build` leaves one thing in the directory `out` of the place that it is given."""
        place = self._directory / name
        with debian.exclusively(f"package-{name}"):
            if not (place / "done").exists():
                shutil.rmtree(place, ignore_errors=True)
                (place / "out").mkdir(parents=True)
                build(place)
                (place / "done").touch()
        return next((place / "out").iterdir())


def shared_by_workers(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return Packages((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "packages")


def _run_module(*arguments):
    _run(sys.executable, "-m", *arguments)


def _run(*command):
    subprocess.run(command, check=True, cwd=CHECKOUT)
