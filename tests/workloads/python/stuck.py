"""Usage: stuck.py DIRECTORY fault|lock. Once it reads a line, it needs an answer of that mount.

"fault" jumps to a page that has not been read yet. "lock" also waits for the mount while it holds
the lock on its address space, with a writer queued behind it, which shuts out every reader.
"""

import ctypes
import mmap
import os
import sys
import threading
import time

LIBC = ctypes.CDLL(None)
LIBC.mmap.restype = ctypes.c_void_p
SIZE = 1 << 20


def map_file(name, protection):
    file = os.open(os.path.join(sys.argv[1], name), os.O_RDONLY)
    return LIBC.mmap(None, SIZE, protection, mmap.MAP_PRIVATE, file, 0)


def jumps():
    ctypes.CFUNCTYPE(None)(code)()


def reads():
    """Unlike a fault, a read through /proc keeps the lock while it waits for the page."""
    time.sleep(3)
    os.pread(os.open("/proc/self/mem", os.O_RDONLY), 1, data)


def maps():
    time.sleep(4)
    LIBC.mmap(None, SIZE, mmap.PROT_READ, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)


def after_the_line(function):
    LIBC.prctl(15, function.__name__.encode())
    line_came.wait()
    function()


code = map_file("code", mmap.PROT_READ | mmap.PROT_EXEC)
data = map_file("data", mmap.PROT_READ)
line_came = threading.Event()
for function in [jumps] if sys.argv[2] == "fault" else [jumps, reads, maps]:
    threading.Thread(target=after_the_line, args=[function]).start()
print("ready", flush=True)
input()
line_came.set()
