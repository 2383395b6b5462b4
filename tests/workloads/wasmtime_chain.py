"""wasm_outer > wasm_inner, published as argv[2] says: perfmap, jitdump or gdb."""

import os
import sys
import time

import wasmtime
from wasmtime import _ffi

SOURCE = """
(module
  (func $wasm_inner (param $laps i32) (result i32) (local $value i32)
    (loop $again
      (local.set $value (i32.xor (i32.mul (local.get $value) (i32.const 31)) (local.get $laps)))
      (br_if $again (local.tee $laps (i32.sub (local.get $laps) (i32.const 1)))))
    (local.get $value))
  (func $wasm_outer (export "outer") (param $calls i32) (result i32) (local $sum i32)
    (loop $again
      (local.set $sum (i32.add (local.get $sum) (call $wasm_inner (i32.const 10))))
      (br_if $again (local.tee $calls (i32.sub (local.get $calls) (i32.const 1)))))
    (local.get $sum)))
"""

config = wasmtime.Config()
if sys.argv[2] == "gdb":
    config.debug_info = True
else:
    # The Python binding has no setter for all of the C interface's profiling strategies.
    _ffi.wasmtime_config_profiler_set(config.ptr(), {"jitdump": 1, "perfmap": 3}[sys.argv[2]])
store = wasmtime.Store(wasmtime.Engine(config))
outer = wasmtime.Instance(store, wasmtime.Module(store.engine, SOURCE), []).exports(store)["outer"]

print("ready", flush=True)
sys.stdin.readline()
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    outer(store, 10_000_000)
print({}, flush=True)
os._exit(0)  # the interpreter's shutdown is no part of the known chain
