"""Runs shapes.js in PythonMonkey. Its arguments are where that is, the seconds, and the shapes."""

import importlib
import sys
import time
import types
from pathlib import Path

# Only the engine. The rest of the package wants modules from npm.
package = sys.modules["pythonmonkey"] = types.ModuleType("pythonmonkey")
package.__path__ = [f"{sys.argv[1]}/pythonmonkey"]
engine = importlib.import_module("pythonmonkey.pythonmonkey")


def in_python(laps):
    return spin(laps)


def rest():
    print("{}", flush=True)
    sys.stdin.read()


def start():
    print("ready", flush=True)
    input()
    run(float(sys.argv[2]), sys.argv[3:])
    engine.eval("(rest) => { onCallBack = rest; }")(rest)
    run(1, ["wasm"])


shapes = Path(__file__).with_name("shapes.js")
engine.eval(shapes.read_text(), {"filename": str(shapes)})
set_up = """(gc, clock, inPython) => {
    collect = gc;
    cpuSeconds = clock;
    SHAPES.python = function python() { return inPython(3000); };
    return [run, spin];
}"""
run, spin = engine.eval(set_up)(engine.collect, time.process_time, in_python)
start()
