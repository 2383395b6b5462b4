"""The oldest of many threads works, then a forked child, then a second interpreter."""

import ctypes
import os
import sys
import threading
import time

INNER = """
import time
def in_other_interpreter():
    end = time.thread_time() + 0.7
    while time.thread_time() < end:
        sum(range(1000))
in_other_interpreter()
"""


def work(name, seconds):
    ctypes.CDLL(None).prctl(15, name)
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def in_child():
    work(b"forked", 0.6)
    work(b"child", 0.7)
    os._exit(0)


def in_crowd():
    over = threading.Event()
    threads = [threading.Thread(target=over.wait) for _ in range(400)]
    for thread in threads:
        thread.start()
    work(b"crowd", 0.7)
    work(b"done", 0)
    over.set()
    for thread in threads:
        thread.join()


def in_first_interpreter():
    from concurrent import interpreters

    interpreter = interpreters.create()
    work(b"nested", 0)
    interpreter.exec(INNER)
    work(b"done", 0)
    interpreter.close()


print("ready", flush=True)
sys.stdin.readline()
os.waitpid(os.fork() or in_child(), 0)
work(b"starting", 0.6)
in_crowd()
in_first_interpreter()
print({})
