"""The consumer's side of a BPF ring buffer."""

import mmap
import struct

from tidprof.kernel.barrier import memory_barrier

_HEADER_SIZE = 8
_LARGEST_RECORD = 64 << 10
_BUSY = 1 << 31
_DISCARDED = 1 << 30
_read_length = struct.Struct("I").unpack_from


class Ring:
    def __init__(self, fd: int, size: int) -> None:
        self.fd = fd
        self._size = size
        self._consumer_page = mmap.mmap(fd, mmap.PAGESIZE)
        # The data repeats past its end, so that no record wraps around.
        length = mmap.PAGESIZE + size + _LARGEST_RECORD
        self._data = mmap.mmap(fd, length, prot=mmap.PROT_READ, offset=mmap.PAGESIZE)
        self._consumer = memoryview(self._consumer_page).cast("Q")
        self._producer = memoryview(self._data).cast("Q")

    @property
    def is_empty(self) -> bool:
        return self._consumer[0] == self._producer[0]

    def drain(self, at_most: int) -> list[bytes]:
        spans: list[slice] = []
        data, mask, first = self._data, self._size - 1, mmap.PAGESIZE
        position, end = self._consumer[0], self._producer[0]
        memory_barrier()
        while position < end and len(spans) < at_most:
            header = first + (position & mask)
            (length,) = _read_length(data, header)
            if length & _BUSY:
                continue  # another CPU is microseconds from finishing it
            size = length & ~_DISCARDED
            if size == length:
                spans.append(slice(header + _HEADER_SIZE, header + _HEADER_SIZE + size))
            position += _HEADER_SIZE + (size + 7 & ~7)
        memory_barrier()
        records = [data[span] for span in spans]
        memory_barrier()
        self._consumer[0] = position
        return records

    def close(self) -> None:
        self._consumer.release()
        self._producer.release()
        self._consumer_page.close()
        self._data.close()
