"""The inside of a `HelperProcess`.

Standard input is a packet socket. The process ends when the other end closes, as it does if the
parent dies.
"""

import os
import resource
import signal
from collections.abc import Callable

# A packet must fit a socket's default buffer. The longest real names expand to about this.
MAX_PACKET_BYTES = 1 << 17
TOO_LONG = b"!"


def serve(answer: Callable[[bytes], bytes], cpu_seconds: float, memory_bytes: int) -> None:
    """Each request gets `cpu_seconds`. `memory_bytes` is beyond the address space in use by now."""
    _limit_resources(memory_bytes)
    while request := os.read(0, MAX_PACKET_BYTES):
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        reply = answer(request)
        os.write(0, reply if len(reply) <= MAX_PACKET_BYTES else TOO_LONG)


def _limit_resources(memory_bytes: int) -> None:
    with open("/proc/self/statm", "rb") as statm:
        in_use = int(statm.read().split()[0]) * resource.getpagesize()
    limits = {
        resource.RLIMIT_AS: in_use + memory_bytes,
        # A core limit of 1, unlike 0, also keeps a crash from the host's crash collector.
        resource.RLIMIT_CORE: 1,
        # A library must not open the paths that its input names.
        resource.RLIMIT_NOFILE: 0,
    }
    for kind, limit in limits.items():
        hard = resource.getrlimit(kind)[1]
        allowed = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (allowed, allowed))
    # The timer's signal must end the process, whatever was inherited.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
