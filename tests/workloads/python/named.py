"""Threads whose names share their first 15 bytes, each running a function of its own.

Usage: named.py SCENARIO SECONDS, where SCENARIO is a function. It prints the CPU time of "orders".
"""

import ctypes
import json
import os
import sys
import threading
import time

ORDERS, PAYMENTS = "kafka-consumer-orders-", "kafka-consumer-payments-"
PR_SET_NAME = 15
used_by_orders = []


def spin():
    return sum(number * number for number in range(2000))


def orders():
    spin()


def payments():
    spin()


def unsettled():
    spin()


def repeat(lap, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        lap()
    if lap is orders:
        used_by_orders.append(time.thread_time())


class Crowded(threading.Thread):
    """It has more attributes than CPython shares the keys of, and its name comes after them."""

    def __init__(self, **options):
        vars(self).update({f"attribute_{number}": number for number in range(40)})
        super().__init__(**options)


def start(name, lap, seconds, kind=threading.Thread):
    thread = kind(target=repeat, args=(lap, seconds), name=name)
    thread.start()
    return thread


def steady(seconds):
    threads = [
        start(f"{ORDERS}1", orders, seconds),
        start(f"{ORDERS}größe-函数", orders, seconds, Crowded),
        start(f"{PAYMENTS}1", payments, seconds),
        start("pool-1-thread-1", spin, seconds),
        start("pool-1-thread-12", payments, seconds),
    ]
    for thread in threads:
        thread.join()


def brief(seconds):
    for number in range(round(seconds / 0.1)):
        start(f"{ORDERS}{number}", orders, 0.05).join()
        start(f"{PAYMENTS}{number}", payments, 0.05).join()


def requests(seconds):
    """A thread for each request, which works for a moment and then waits."""

    def handle(lap):
        while time.thread_time() < 0.001:
            lap()
        time.sleep(0.03)
        if lap is orders:
            used_by_orders.append(time.thread_time())

    threads = []
    for number in range(round(seconds / 0.004)):
        for pool, lap in ((ORDERS, orders), (PAYMENTS, payments)):
            threads.append(threading.Thread(target=handle, args=(lap,), name=f"{pool}{number}"))
            threads[-1].start()
            time.sleep(0.001)
    for thread in threads:
        thread.join()


def numbered(seconds):
    """Each has no name in Python, and runs for a moment before it gives the kernel one."""

    def work():
        repeat(spin, 0.003)
        ctypes.CDLL(None).prctl(PR_SET_NAME, b"io-worker")
        repeat(orders, 0.03)

    for _ in range(round(seconds / 0.033)):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()


def renamed(seconds):
    """Another thread renames it, so the kernel's name stays. Each name has a second to settle."""
    steps = [unsettled]

    def work():
        while step := steps[-1]:
            step()

    thread = threading.Thread(target=work, name=f"{PAYMENTS}1")
    thread.start()
    clock = time.pthread_getcpuclockid(thread.ident)
    for pool, step in ((ORDERS, orders), (PAYMENTS, payments)):
        time.sleep(0.2)
        thread.name = f"{pool}1"
        time.sleep(1)
        before = time.clock_gettime(clock)
        steps.append(step)
        time.sleep(seconds)
        steps.append(unsettled)
        if step is orders:
            used_by_orders.append(time.clock_gettime(clock) - before)
    steps.append(None)


def forked(seconds):
    repeat(spin, 0.3)
    if os.fork():
        os.wait()
        sys.exit()
    brief(seconds)


def transfer(first, second, both_hold_one):
    with first:
        both_hold_one.wait()
        second.acquire()


def deadlock(_seconds):
    savings, current, both_hold_one = threading.Lock(), threading.Lock(), threading.Barrier(3)
    for name, locks in (("savings", (savings, current)), ("current", (current, savings))):
        arguments = (*locks, both_hold_one)
        threading.Thread(target=transfer, args=arguments, name=f"transfer-from-{name}").start()
    both_hold_one.wait()
    time.sleep(0.2)
    start("busy", orders, 600)


print("ready", flush=True)
sys.stdin.readline()
globals()[sys.argv[1]](float(sys.argv[2]))
print(json.dumps({"used": sum(used_by_orders)}), flush=True)
