"""Python as servers run it. Usage: hosts.py forks|waits|greenlets|loop, or as a WSGI app."""

import os
import sys
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(3000):
            number * number


def in_children(count, work, at_once):
    for _ in range(count):
        if not os.fork():
            work()
            os._exit(0)
        if not at_once:
            os.wait()
    for _ in range(count * at_once):
        os.wait()


def forks():
    print("ready", flush=True)
    input()
    in_children(60, lambda: spin(0.01), at_once=False)
    print("{}")


def await_database():
    time.sleep(1)


def waits():
    in_children(4, await_database, at_once=True)


def greenlets():
    import greenlet

    def take_turns():
        while True:
            spin(0.002)
            greenlet.getcurrent().parent.switch()

    def red():
        take_turns()

    def blue():
        take_turns()

    def switch_from(depth, other):
        """Through C, so that each starts at another height of the stack."""
        return list(map(switch_from, [depth - 1], [other])) if depth else other.switch()

    others = [greenlet.greenlet(red), greenlet.greenlet(blue)]
    for lap in range(300):
        switch_from(5 - lap % 5, others[lap % 2])


def loop():
    spin(0.7)


def application(environment, start_response):
    spin(0.02)
    start_response("200 OK", [])
    return [b"ok"]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
