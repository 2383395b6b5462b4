"""top > middle > (sorted) > weigh > tiny."""

import sys
import time


def tiny(value):
    return value * 31 % 97


def weigh(value):
    return tiny(value) + tiny(value + 1)


def middle():
    # Returned, the list would be freed in top.
    sorted(range(2000), key=weigh)


def top(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        middle()


print("ready", flush=True)
sys.stdin.readline()
top(float(sys.argv[1]))
print({})
