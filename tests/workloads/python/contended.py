"""Threads that take turns at the GIL, and others whose waits only look alike. args: seconds."""

import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor


def burn():
    while True:
        sum(range(1000))


def nap():
    time.sleep(1000)


def take_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


def serve():
    queue.Queue().get()


def start(name, work):
    threading.Thread(target=work, name=name, daemon=True).start()


pool = ThreadPoolExecutor(2, "pool")
list(pool.map(time.sleep, [0.05] * 2))
for name, work in {"napper": nap, "locked": take_lock, "server": serve}.items():
    start(name, work)
for number in range(3):
    start(f"burn-{number}", burn)
print("ready", flush=True)
sys.stdin.readline()
time.sleep(float(sys.argv[1]))
print("{}", flush=True)
sys.stdin.read()
