"""The functions that one process has been seen to run."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from tidprof.profile.frame_pool import MachineFrame
from tidprof.runtimes.scripts.notes import Description
from tidprof.support.bounded_cache import BoundedCache

# Thousands of functions. The cache keeps two generations of this size.
GENERATION_BYTES = 6 << 20
# What one costs, besides any table of its own.
FUNCTION_BYTES = 600

Function = TypeVar("Function")


class Functions(ABC, Generic[Function]):
    """Keeps what BPF has described, by fingerprint, and makes a frame of a place in one."""

    def __init__(self) -> None:
        self._known = BoundedCache[int, Function](GENERATION_BYTES)

    @property
    def turns(self) -> int:
        """Each time this rises, the functions that are not described again will be forgotten."""
        return self._known.turns

    def find(self, fingerprint: int) -> Function | None:
        return self._known.find(fingerprint)

    def learn(self, description: Description) -> None:
        if self.find(description.fingerprint) is None:
            function, table_bytes = self._function_from(description)
            self._known.put(description.fingerprint, function, FUNCTION_BYTES + table_bytes)

    def frames_at(self, fingerprint: int, place: int) -> MachineFrame | None:
        """None if its description has not come. Empty for a frame that is not the program's."""
        function = self.find(fingerprint)
        return None if function is None else self._frames_in(function, place)

    @abstractmethod
    def _function_from(self, description: Description) -> tuple[Function, int]:
        """Also returns the size of the tables that it holds."""

    @abstractmethod
    def _frames_in(self, function: Function, place: int) -> MachineFrame: ...
