"""Takes what tidprof needs of conda-forge's CPython, which runs anywhere with glibc 2.17."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

VERSION = "3.13"
STANDARD_LIBRARY = Path(f"lib/python{VERSION}")
# The interpreter has the product's name, since `ps` and the journal show that.
INTERPRETER = Path("libexec/tidprof")

_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# pyroute2 imports sqlite3. For arm64, the later builds of that bring 35 MB of ICU along.
_PACKAGES = (f"python={VERSION}.*=*_cp{VERSION.replace('.', '')}", "libstdcxx", "zstd")
_MORE_PACKAGES = {"x86_64": (), "aarch64": ("libsqlite=3.52",)}
# OpenSSL has the path of its config file built in. It must be one that only root can write.
_BUILT_IN_PREFIX = "/usr/lib/tidprof"
# What tidprof opens with ctypes, and what the wheels expect of the system.
_WANTED_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libzstd.so.1")
_UNUSED = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "config-3*", "ensurepip", "venv", "pydoc_data"),
    *("test", "_test*", "_ctypes_test*", "xx*", "_xx*"),
    *("idlelib", "tkinter", "_tkinter*", "turtle*", "curses", "_curses*", "readline*"),
)
_NO_MICROMAMBA = (
    "The packages have their own Python, and need micromamba to fetch it from conda-forge. It is "
    "a single file: install it as the Mamba project's documentation describes, then put it in "
    "/usr/local/bin or give make MICROMAMBA=/its/path"
)


def fetch(machine: str, prefix: Path, cache: Path) -> None:
    micromamba = shutil.which(os.environ.get("MICROMAMBA") or "micromamba")
    if micromamba is None:
        sys.exit(_NO_MICROMAMBA)
    subprocess.run(
        [
            *(micromamba, "create", "--yes", "--quiet", "--no-pyc", "--root-prefix", cache),
            *("--prefix", prefix, "--relocate-prefix", _BUILT_IN_PREFIX),
            *("--override-channels", "--channel", "conda-forge", "--platform", _PLATFORMS[machine]),
            *_PACKAGES,
            *_MORE_PACKAGES[machine],
        ],
        check=True,
    )


def copy(prefix: Path, tree: Path) -> None:
    shutil.copytree(prefix / STANDARD_LIBRARY, tree / STANDARD_LIBRARY, ignore=_UNUSED)
    (tree / INTERPRETER).parent.mkdir()
    shutil.copy(prefix / f"bin/python{VERSION}", tree / INTERPRETER)
    binaries = [tree / INTERPRETER, *(tree / STANDARD_LIBRARY).glob("lib-dynload/*.so")]
    libraries = _with_dependencies(prefix, {*_WANTED_LIBRARIES, *_needed_by(binaries)})
    binaries += (Path(shutil.copy(prefix / "lib" / name, tree / "lib")) for name in libraries)
    # The symbols stay, so that tidprof can name its own frames.
    subprocess.run(["eu-strip", "--strip-debug", *binaries], check=True)
    _copy_licences(prefix, {f"bin/python{VERSION}", *(f"lib/{n}" for n in libraries)}, tree)


def _needed_by(binaries: list[Path]) -> set[str]:
    listing = subprocess.check_output(["eu-readelf", "--dynamic", *binaries], text=True)
    return set(re.findall(r"NEEDED .*\[(.+)\]", listing))


def _with_dependencies(prefix: Path, names: set[str]) -> set[str]:
    """Those that the prefix does not have are glibc's."""
    present = {name for name in names if (prefix / "lib" / name).exists()}
    wider = names | _needed_by([prefix / "lib" / name for name in present])
    return present if wider == names else _with_dependencies(prefix, wider)


def _copy_licences(prefix: Path, copied: set[str], tree: Path) -> None:
    for path in prefix.glob("conda-meta/*.json"):
        package = json.loads(path.read_text())
        if not copied.isdisjoint(package["files"]):
            place = tree / "share/licenses" / f"{package['name']}-{package['version']}"
            texts = Path(package["extracted_package_dir"], "info/licenses")
            shutil.copytree(texts, place) if texts.exists() else place.mkdir(parents=True)
            (place / "SPDX").write_text(package["license"] + "\n")
