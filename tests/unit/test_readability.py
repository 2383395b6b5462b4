import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "agent/tidprof"
# Its classes mirror the structs of bpf/abi.h, which explains them.
MIRROR = PACKAGE / "kernel/abi.py"


def test_every_module_and_public_class_has_a_docstring():
    lacking = []
    for path in PACKAGE.rglob("*.py"):
        module = ast.parse(path.read_text())
        classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
        public = [] if path == MIRROR else [node for node in classes if node.name[0] != "_"]
        lacking += [
            (path, getattr(n, "name", "")) for n in (module, *public) if not ast.get_docstring(n)
        ]
    assert not lacking
