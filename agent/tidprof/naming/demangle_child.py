"""Demangles names for `Demangler`, in a process that can be lost.

Standard input is a packet socket. A request is a name. A reply is a status byte and, after
DEMANGLED, the text. The process ends when the other end closes, as it does if the parent dies.
"""

import os
import resource
import signal
import sys

DEMANGLED, NOT_MANGLED, TOO_LONG = b"+", b"-", b"!"

# A packet must fit a socket's default buffer. The longest real names expand to about this.
MAX_PACKET_BYTES = 1 << 17
# A real name takes microseconds.
MAX_CPU_SECONDS = 0.25
# Beyond the address space that the interpreter has at the start.
MAX_MEMORY_BYTES = 32 << 20


def _serve(library_directory: str) -> None:
    sys.path.append(library_directory)
    import pycxxfilt

    _limit_resources()
    while name := os.read(0, MAX_PACKET_BYTES):
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        try:
            text = pycxxfilt.demangle(name.decode())
        except ValueError:
            text = None
        reply = NOT_MANGLED if text is None else DEMANGLED + text.encode()
        os.write(0, reply if len(reply) <= MAX_PACKET_BYTES else TOO_LONG)


def _limit_resources() -> None:
    with open("/proc/self/statm", "rb") as statm:
        in_use = int(statm.read().split()[0]) * resource.getpagesize()
    # A core limit of 1, unlike 0, also keeps a crash from the host's crash collector.
    for kind, limit in (resource.RLIMIT_AS, in_use + MAX_MEMORY_BYTES), (resource.RLIMIT_CORE, 1):
        hard = resource.getrlimit(kind)[1]
        allowed = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (allowed, allowed))
    # The timer's signal must end the process, whatever was inherited.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


if __name__ == "__main__":
    _serve(sys.argv[1])
