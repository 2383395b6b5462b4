"""One piece of generated code, as one source describes it."""

from tidprof.elf.rules import Row

# Times in CLOCK_MONOTONIC nanoseconds that no sample reaches.
LONG_AGO = -(1 << 62)
NEVER = 1 << 62
# Longer names are cut. Template-heavy C++ and .NET generics stay well below this.
MAX_NAME_BYTES = 4096


class Code:
    """A name for the addresses from `start` up to, but not at, `end`.

    Sources that publish more than names override the methods.
    """

    __slots__ = ("earliest_ns", "end", "latest_ns", "name", "source", "start")

    def __init__(
        self, start: int, end: int, name: bytes, source: str, earliest_ns: int, latest_ns: int
    ) -> None:
        self.start = start
        self.end = end
        self.name = name
        self.source = source
        # It was published at some moment between these two.
        self.earliest_ns = earliest_ns
        self.latest_ns = latest_ns

    def __repr__(self) -> str:
        return f"<{self.source} {self.start:#x}-{self.end:#x} {self.name!r}>"

    @property
    def has_rules(self) -> bool:
        return False

    @property
    def has_lines(self) -> bool:
        return False

    def row_at(self, address: int) -> Row | None:
        """Return the unwind rule at `address`, with absolute bounds."""
        return None

    def position_at(self, address: int) -> tuple[bytes, int] | None:
        """Return the source file, which is empty if unknown, and the line."""
        return None

    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` of the code's bytes as published; none if the source has none."""
        return b""


def clipped_row(row: Row | None, shift: int, code: Code) -> Row | None:
    """Move `row` by `shift`, and keep it from claiming addresses outside `code`."""
    if row is None:
        return None
    return Row(max(row.start + shift, code.start), min(row.end + shift, code.end), row.rule)
