"""Prints the names of the standard library that tidprof's source uses, and that this Python lacks.

A Python that was built against an old glibc leaves out whatever that did not have.
"""

import ast
import importlib
import sys
from pathlib import Path

import tidprof


def used_names(tree):
    imported = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, each.name) for each in node.names)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported:
            yield node.value.id, node.attr


trees = (ast.parse(path.read_text()) for path in Path(tidprof.__file__).parent.rglob("*.py"))
used = {(m, name) for tree in trees for m, name in used_names(tree) if m in sys.stdlib_module_names}
assert len(used) > 100
for module, name in sorted(used):
    if not hasattr(importlib.import_module(module), name):
        print(f"{module}.{name}")
