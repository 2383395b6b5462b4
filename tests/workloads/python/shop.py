"""A server whose handlers queue for one lock. Each line of input starts a thread's brief burst."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

lock = threading.Lock()


def parse_order():
    return sum(number * number for number in range(20_000))


def charge():
    with lock:  # they queue here
        time.sleep(0.03)


def serve():
    while True:
        parse_order()
        charge()


def rebuild_index(seconds):
    while time.thread_time() < seconds:
        sorted(range(3000), reverse=True)


pool = ThreadPoolExecutor(4, "idle")
list(pool.map(time.sleep, [0.05] * 4))
for number in range(3):
    threading.Thread(target=serve, name=f"http-{number}", daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    burst = threading.Thread(target=rebuild_index, args=(float(line),), name="indexer")
    burst.start()
    burst.join()
    print("done", flush=True)
