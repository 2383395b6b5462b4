"""What DWARF says of an address, in the form in which it leaves the child."""

from typing import NamedTuple


class DwarfFunction(NamedTuple):
    """A function's name, and where it is declared."""

    # Mangled if the compiler recorded that, and otherwise with its scopes.
    name: bytes
    # Where it is defined.
    file: bytes
    line: int
    # An address in a copy that is not inlined; 0 if none is known.
    copy_address: int


class Position(NamedTuple):
    """A line in a function, which may be inlined in another."""

    # A key to ask for the `DwarfFunction` with; 0 for code that is in none, such as assembly.
    function: int
    file: bytes
    line: int
