"""The scheduler's hooks. They are loaded only for targets that want to know where threads wait."""

import os
from ctypes import c_uint32

from tidprof.kernel import abi, syscall
from tidprof.kernel.maps import Map
from tidprof.process import guarded

# Programs on one tracepoint run in this order.
_HOOKS = {
    "on_waiter_free": "sched_process_free",
    "on_first_wakeup": "sched_wakeup_new",
    "on_wakeup": "sched_wakeup",
    "on_switch_in": "sched_switch",
    "on_switch": "sched_switch",
}


class WaitHooks:
    """Switches the scheduler's hooks on and off, and runs the sweep for waits."""

    def __init__(self, descriptors: dict[str, int]) -> None:
        self._descriptors = descriptors
        self._states = Map(descriptors["sweep_states"], c_uint32, abi.SweepState)
        self._sweep_link = syscall.link_iterator(descriptors["sweep_waits"])
        self._attached: list[int] = []

    def switch(self, on: bool) -> None:
        if on and not self._attached:
            self._attached = [
                syscall.attach_raw_tracepoint(tracepoint, self._descriptors[program])
                for program, tracepoint in _HOOKS.items()
            ]
        while self._attached and not on:
            os.close(self._attached.pop())

    def sweep(self, reports_all: bool, adopts_since: int) -> bool:
        """Returns False if the ring got too full for every long wait to have its stack taken.

        With `reports_all`, each wait that is going on is sent as far as it has come. One whose
        start was not seen is taken to have begun at `adopts_since`, or left alone if that is 0.
        Raises HungMountError while a read of a target's memory is stuck.
        """

        def run() -> None:
            self._states.put(c_uint32(0), abi.SweepState(adopts_since, reports_all))
            syscall.read_iterator(self._sweep_link)

        guarded.call(self, run)
        state = self._states.get(c_uint32(0))
        return state is None or not state.deferred

    def close(self) -> None:
        self.switch(on=False)
        os.close(self._sweep_link)
