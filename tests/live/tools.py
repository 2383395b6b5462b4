"""Finds the programs that deploy/setup/tools.txt lists, and marks the tests that need them."""

import os
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("TIDPROF_CACHE") or "/var/cache/tidprof-tests")
# Where conda-forge and npm put programs. .NET is put on the path by an activation script.
_PROGRAM_DIRECTORIES = ("bin", "lib/dotnet", "node_modules/.bin")
# What the running test must not use, since a machine that runs only its tier does not have it.
undeclared = set()


def installed(name):
    """The directory that holds a tool."""
    assert name not in undeclared, f"this test must be marked with needs({name!r})"
    prefix = CACHE / "tools" / name
    if not prefix.is_dir():
        raise FileNotFoundError(f"there is no {prefix}: 'sudo make test-all' installs it")
    return prefix


def tool(name, program):
    """For example, tool("node-26", "node")."""
    paths = (installed(name) / directory / program for directory in _PROGRAM_DIRECTORIES)
    return next(path for path in paths if path.is_file())


def needing(name, *values):
    """A test's parameters, for a case that needs this tool. By default, the tool's name."""
    return pytest.param(*(values or [name]), marks=pytest.mark.needs(name))


def in_the_full_tier(*values):
    """A test's parameters, for a slow case of what a quick one also covers."""
    return pytest.param(*values, marks=pytest.mark.tier("rest"))


def default_node():
    """For a test that any version of node will do for."""
    return tool("static-node-20", "node").resolve()
