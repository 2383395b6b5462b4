"""Reads the numbers and encoded pointers of DWARF data."""

WORD_MASK = (1 << 64) - 1

# DW_EH_PE_*: the low four bits give a pointer's format, the next three what it is relative to.
ABSOLUTE, ULEB128, SLEB128, SIGNED = 0x00, 0x01, 0x09, 0x08
PC_RELATIVE, TEXT_RELATIVE, DATA_RELATIVE = 0x10, 0x20, 0x30
FUNCTION_RELATIVE, ALIGNED, INDIRECT, OMITTED = 0x40, 0x50, 0x80, 0xFF
FORMAT_BITS = 0x0F
_FIXED_SIZES = {0x02: 2, 0x03: 4, 0x04: 8, 0x0A: 2, 0x0B: 4, 0x0C: 8}

# 64 bits take ten bytes, and an assembler may pad a little.
MAX_LEB128_BITS = 16 * 7


class DwarfError(Exception):
    """The data is corrupt, or uses something that is not supported."""


class Cursor:
    """A position in `data`, whose first byte lives at `address`."""

    __slots__ = ("address", "at", "data", "word_size")

    def __init__(self, data: bytes, address: int = 0, word_size: int = 8, at: int = 0) -> None:
        self.data = data
        self.address = address
        self.word_size = word_size
        self.at = at

    def take(self, size: int) -> bytes:
        taken = self.data[self.at : self.at + size]
        if len(taken) != size:
            raise DwarfError("cut short")
        self.at += size
        return taken

    def integer(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def byte(self) -> int:
        try:
            value = self.data[self.at]
        except IndexError:
            raise DwarfError("cut short") from None
        self.at += 1
        return value

    def uleb128(self) -> int:
        value = self.byte()
        if value < 0x80:
            return value
        value &= 0x7F
        for shift in range(7, MAX_LEB128_BITS, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise DwarfError("number too long")

    def sleb128(self) -> int:
        start = self.at
        value = self.uleb128()
        bits = 7 * (self.at - start)
        return value - (1 << bits) if value >> (bits - 1) else value

    def pointer(self, encoding: int, data_base: int = 0, function_base: int = 0) -> int:
        relative_to, form = encoding & ~FORMAT_BITS, encoding & FORMAT_BITS
        if relative_to == PC_RELATIVE:
            base = self.address + self.at
        elif relative_to in (ABSOLUTE, TEXT_RELATIVE):  # Linux's unwinders take text's base as 0
            base = 0
        elif relative_to == DATA_RELATIVE:
            base = data_base
        elif relative_to == FUNCTION_RELATIVE:
            base = function_base
        elif relative_to == ALIGNED:
            self.at += -(self.address + self.at) % self.word_size
            base = 0
        else:
            raise DwarfError("a pointer that only the running process can follow")

        if form in _FIXED_SIZES:
            value = self.integer(_FIXED_SIZES[form], form >= SIGNED)
        elif form in (ABSOLUTE, SIGNED):
            value = self.integer(self.word_size, form == SIGNED)
        elif form == ULEB128:
            value = self.uleb128()
        elif form == SLEB128:
            value = self.sleb128()
        else:
            raise DwarfError("unknown pointer format")
        return (base + value) & ((1 << 8 * self.word_size) - 1)
