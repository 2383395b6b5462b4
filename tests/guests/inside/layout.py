"""Where things are in a guest."""

from pathlib import Path

# Has the tests and the package.
HOME = Path("/opt/tests")
PACKAGE = HOME / "tidprof.deb"
MODULES = HOME / "modules"
CLASSES = HOME / "classes"
# Has the BPF programs that the host compiled.
CODE_CACHE = HOME / "cache"
# Has the packages that run in a chroot, each under its name.
TREES = HOME / "trees"
# Debian 13's node.
NODE_ROOT = HOME / "node"
# Tests that change the whole machine run only on one of this name.
HOSTNAME = "tidprof-guest"
