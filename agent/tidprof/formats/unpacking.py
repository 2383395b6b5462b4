"""The limits on a saved profile, and the way out of gzip."""

import zlib

from tidprof.errors import TidprofError

# Room for about two million distinct stacks, while a gzip bomb is soon refused.
MAX_UNPACKED_BYTES = 256 * 2**20
# Lines, or entries of pprof's tables. Only a bomb has more within the limit above.
MAX_RECORDS = 5_000_000
# Some thirty times what the deepest walk needs.
MAX_STACK_FRAMES = 2**17

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


def unpack(data: bytes) -> bytes:
    """Raises `TidprofError`, whose message reads well after the file's name and a colon."""
    if data.startswith(_GZIP_MAGIC) and len(data) <= MAX_UNPACKED_BYTES:
        data = _gunzip(data)
    if len(data) > MAX_UNPACKED_BYTES:
        raise too_large(f"{MAX_UNPACKED_BYTES >> 20} MiB of unpacked data")
    if not data:
        raise TidprofError("it is empty. Record or copy it again.")
    return data


def too_large(limit: str) -> TidprofError:
    return TidprofError(f"it is over the limit of {limit}. Record a shorter time or fewer threads.")


def _gunzip(data: bytes) -> bytes:
    # Unlike GzipFile.read, this does not reserve the whole limit for a small file.
    stream = zlib.decompressobj(_GZIP_WINDOW_BITS)
    try:
        unpacked = stream.decompress(data, MAX_UNPACKED_BYTES + 1)
    except zlib.error as error:
        cause = f"is damaged ({str(error).rpartition(': ')[2]})"
    else:
        if len(unpacked) > MAX_UNPACKED_BYTES or (stream.eof and not stream.unused_data):
            return unpacked
        end = len(data) - len(stream.unused_data)
        cause = f"is cut short at byte {end}"
        if stream.eof:
            cause = f"ends at byte {end}, and other data follows it"
    raise TidprofError(f"its gzip stream {cause}. Record or copy it again.")
