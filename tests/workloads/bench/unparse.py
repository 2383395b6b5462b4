"""Parses, prints and compiles a part of the standard library for ever: deep and varied stacks."""

import argparse
import ast
from pathlib import Path

source = Path(argparse.__file__).read_text()
while True:
    compile(ast.unparse(ast.parse(source)), "", "exec")
