"""Runs tidprof with its ring in shared memory, where a Relay writes. All else is the real thing.

Arguments: the memory's descriptor, an eventfd, the number of CPUs to size the ring for, and then
tidprof's own.
"""

import mmap
import os
import sys
from unittest import mock

from tidprof.cli.main import main
from tidprof.kernel import sampler


def run():
    memory, bell, cpus = (int(sys.argv.pop(1)) for _ in range(3))

    class SharedRing(sampler.Ring):
        def __init__(self, _kernels_ring, size):
            os.ftruncate(memory, 2 * (mmap.PAGESIZE + size))
            super().__init__(memory, size)
            self.fd = bell

    with mock.patch.multiple(sampler, Ring=SharedRing, online_cpus=lambda: list(range(cpus))):
        return main()


sys.exit(run())
