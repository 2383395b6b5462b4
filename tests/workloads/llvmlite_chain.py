"""drive > jit_outer > jit_inner, compiled by LLVM with no frame pointers."""

import ctypes
import os
import sys
import time

from llvmlite import binding

SOURCE = """
define i64 @jit_inner(i64 %laps) noinline uwtable {
entry:
  %room = alloca [32 x i64]
  br label %loop
loop:
  %lap = phi i64 [0, %entry], [%next, %loop]
  store volatile i64 %lap, ptr %room
  %next = add i64 %lap, 1
  %more = icmp ult i64 %next, %laps
  br i1 %more, label %loop, label %done
done:
  ret i64 %next
}

define i64 @jit_outer(i64 %calls) noinline uwtable {
entry:
  br label %loop
loop:
  %call = phi i64 [0, %entry], [%next, %loop]
  %laps = call i64 @jit_inner(i64 20)
  %next = add i64 %call, 1
  %more = icmp ult i64 %next, %calls
  br i1 %more, label %loop, label %done
done:
  ret i64 %laps
}
"""

binding.initialize_native_target()
binding.initialize_native_asmprinter()
machine = binding.Target.from_default_triple().create_target_machine()
engine = binding.create_mcjit_compiler(binding.parse_assembly(SOURCE), machine)
engine.finalize_object()
outer = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(engine.get_function_address("jit_outer"))

print("ready", flush=True)
sys.stdin.readline()
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    outer(1_000_000)
print({}, flush=True)
os._exit(0)  # the interpreter's shutdown is no part of the known chain
