"""Usage: shapes.py SECONDS SHAPE... Runs each shape in turn, in a thread named after it."""

import asyncio
import contextlib
import ctypes
import functools
import gc
import hashlib
import json
import sys
import threading
import time

SECONDS = float(sys.argv[1])
LIBC = ctypes.CDLL(None)


def name_thread(name):
    LIBC.prctl(15, name.encode())


def repeat(function):
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        function()


def spin(laps=300_000):
    for lap in range(laps):
        lap * lap


def passed_on(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Scale:
    def __init__(self):
        spin()

    @staticmethod
    @passed_on
    def größe():
        spin()

    @passed_on
    def weigh(self, value):
        def inner():
            spin()

        inner()
        return -value


SCALE = Scale()


def callback():
    sorted(range(10), key=SCALE.weigh)


def construct():
    for _ in range(10):
        Scale()
    Scale.größe()


def produce():
    for _ in range(10):
        spin()
        yield 1


def relay():
    yield from produce()


def generators():
    return sum(relay())


async def fetch():
    await asyncio.sleep(0)
    spin(8_000_000)


async def handle():
    await fetch()


def coroutines():
    asyncio.run(handle())


def clean_up():
    try:
        yield
    finally:
        spin()


def pass_throw_on():
    yield from clean_up()


def throw():
    generator = pass_throw_on()
    next(generator)
    with contextlib.suppress(KeyError):
        generator.throw(KeyError)


def descend(depth):
    return descend(depth - 1) if depth else spin(1_000_000)


def deep():
    descend(150)


def too_deep():
    sys.setrecursionlimit(3000)
    descend(2000)


def digest(data=bytes(1 << 26)):
    hashlib.sha256(data).digest()


TEMPLATE = """
def outer_{0}():
    return sorted(range(20), key=inner_{0})
def inner_{0}(value):
    return sum(leaf_{0}(value))
def leaf_{0}(value):
    for _ in range(10):
        yield [value]*50 and 1
for _ in range(10):
    outer_{0}()
"""


def churn(serials=iter(range(100_000, 1_000_000))):  # noqa: B008
    """Names of one length, so that each generation gets the addresses of the last."""
    serial = next(serials)
    exec(compile(TEMPLATE.format(serial), f"made_{serial}.py", "exec"), {})
    gc.collect(1)


def run(shape):
    name_thread(shape)
    repeat(globals()[shape])
    name_thread("done")


def start(shape):
    thread = threading.Thread(target=run, args=(shape,))
    thread.start()
    return thread


def main():
    # Emulated, the first event loop takes 2% of the time that the coroutines are given.
    asyncio.run(asyncio.sleep(0))
    print("ready", flush=True)
    sys.stdin.readline()
    # Samples have no Python frames until the profiler has seen the process run.
    while time.thread_time() < 0.6:
        spin()
    for shapes in sys.argv[2:]:
        for thread in [start(shape) for shape in shapes.split("+")]:
            thread.join()
    print(json.dumps({}))


if __name__ == "__main__":
    main()
