"""Decompresses sections, never to more than a stated size. Bad input gives no bytes."""

import ctypes
import zlib

# xz's largest preset needs 65 MB for its dictionary.
MAX_XZ_MEMORY = 80 << 20


def unpack_zlib(packed: bytes, size: int) -> bytes:
    try:
        data = zlib.decompressobj().decompress(packed, size + 1)
    except zlib.error:
        return b""
    return data if len(data) == size else b""


def unpack_zstd(packed: bytes, size: int) -> bytes:
    """Use the host's libzstd, if it has one: Python has no zstd before 3.14."""
    try:
        decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    except OSError:
        return b""
    decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    decompress.restype = ctypes.c_size_t
    data = ctypes.create_string_buffer(size)
    return data.raw if decompress(data, size, packed, len(packed)) == size else b""


def unpack_xz(packed: bytes, limit: int) -> bytes:
    try:
        import lzma  # optional in CPython builds
    except ImportError:
        return b""
    stream = lzma.LZMADecompressor(memlimit=MAX_XZ_MEMORY)
    try:
        data = stream.decompress(packed, limit)
    except lzma.LZMAError:
        return b""
    return data if stream.eof else b""
