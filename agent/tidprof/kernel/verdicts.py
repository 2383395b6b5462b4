"""Tells BPF what the agent has decided from threads' full names. See bpf/select_full_name.h."""

import sys
import time
from ctypes import c_uint32

from tidprof.kernel import abi
from tidprof.kernel.maps import Map
from tidprof.kernel.records import Identities, NameRequest, ProcessKey, decode_name_requests
from tidprof.kernel.ring import Ring

# Room for 2,000 requests. One that is lost only puts off the reading of a name.
REQUEST_RING_SIZE = 256 << 10


class Verdicts:
    """Takes BPF's requests for threads' names, and gives it the answers.

    Both maps forget their oldest entries. A thread is then sampled until it has one again.
    """

    def __init__(
        self, descriptors: dict[str, int], config: abi.Config, identities: Identities
    ) -> None:
        self.requests = Ring(descriptors["name_requests"], REQUEST_RING_SIZE)
        self._config, self._identities = config, identities
        self._sources = Map(descriptors["name_origins"], abi.ProcessKey, c_uint32)
        self._verdicts = Map(descriptors["thread_verdicts"], abi.ThreadKey, abi.ThreadVerdict)

    def take_requests(self) -> list[NameRequest]:
        return decode_name_requests(self.requests.drain(sys.maxsize), self._identities)

    def set_name_origin(self, process: ProcessKey, source: abi.NameOrigin) -> None:
        self._sources.put(abi.ProcessKey(*process), c_uint32(source))

    def reject(self, process: ProcessKey, tid: int, kernel_name: bytes, targets: int) -> None:
        """Keep the thread out of exactly these targets, for as long as it has this name."""
        verdict = abi.ThreadVerdict(
            targets, kernel_name, self._config.generation, time.monotonic_ns()
        )
        self._verdicts.put(abi.ThreadKey(abi.ProcessKey(*process), tid), verdict)
