"""Usage: busy_service.py FUNCTION. Runs that function of this file until it is told to end."""

import signal
import sys


def add_up():
    return sum(number * number for number in range(1000))


def serve_orders():
    add_up()


def serve_new_orders():
    add_up()


def mine_coins():
    add_up()


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    work = globals()[sys.argv[1]]
    while True:
        work()


main()
