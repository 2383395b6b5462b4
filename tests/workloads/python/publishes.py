"""Runs a little generated x86-64 code for ever, and names it in a perf map."""

import ctypes
import mmap
import os

# mov ecx, 1 << 24; again: dec ecx; jnz again; ret
CODE = bytes.fromhex("b900000001 ffc9 75fc c3")

page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(CODE)
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
with open(f"/tmp/perf-{os.getpid()}.map", "w") as names:
    names.write(f"{address:x} {len(CODE):x} counts_down\n")
print("ready", flush=True)
while True:
    ctypes.CFUNCTYPE(None)(address)()
