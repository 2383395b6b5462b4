"""Where things are in a guest."""

from pathlib import Path

# Has the tests, and the files that a job names.
HOME = Path("/opt/tests")
# The self-contained tree, whose Python runs the tests.
TIDPROF_TREE = HOME / "tidprof"
PACKAGE = HOME / "tidprof.deb"
MODULES = HOME / "modules"
CLASSES = HOME / "classes"
# Has the packages that run in a chroot, each under its name.
TREES = HOME / "trees"
# Debian 13's node.
NODE_ROOT = HOME / "node"
# Tests that change the whole machine run only on one of this name.
HOSTNAME = "tidprof-guest"
