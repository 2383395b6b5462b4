"""Runs BPF programs of two names in turn, each freed before the next is loaded. Usage: LAPS"""

import ctypes
import os
import struct
import sys
import time

from tidprof.kernel import syscall

SOCKET_FILTER, SET_NAME = 1, 15
INSTRUCTION = struct.Struct("BBhi")
# r0 = the packet's length; r0 /= 3, many times over; exit
CODE = b"".join(
    INSTRUCTION.pack(*each)
    for each in [(0x61, 0x10, 0, 0), *[(0x37, 0, 0, 3)] * 100, (0x95, 0, 0, 0)]
)
PACKET = bytes(64)

print("ready", flush=True)
input()
for name in ("one", "two") * int(sys.argv[1]):
    program = syscall.load_program(name, SOCKET_FILTER, CODE, 0, 0)
    ctypes.CDLL(None).prctl(SET_NAME, name.encode())
    request = struct.pack("I4xI4xQ8xI", program, len(PACKET), syscall.address_of(PACKET), 1000)
    end = time.thread_time() + 0.08
    while time.thread_time() < end:
        syscall.bpf(syscall.Command.PROGRAM_RUN, request)
    os.close(program)
    time.sleep(0.05)
print("{}")
