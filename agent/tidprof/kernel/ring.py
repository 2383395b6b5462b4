"""The consumer's side of a BPF ring buffer."""

import mmap
import os

from tidprof.kernel.barrier import memory_barrier

_HEADER_SIZE = 8
_LARGEST_RECORD = 64 << 10
_BUSY = 1 << 31
_DISCARDED = 1 << 30
# Drops those two, and rounds down to the records' alignment.
_LENGTH_MASK = _DISCARDED - 8
# On x86-64, a record's bytes are never seen before the header that says it is complete.
_REORDERS_READS = os.uname().machine != "x86_64"


class Ring:
    """Reads a ring's records straight from its memory; kernel/bpf/ringbuf.c has the layout."""

    def __init__(self, fd: int, size: int) -> None:
        self.fd = fd
        self._size = size
        self._consumer_page = mmap.mmap(fd, mmap.PAGESIZE)
        # The data repeats past its end, so that no record wraps around.
        length = mmap.PAGESIZE + size + _LARGEST_RECORD
        self._data = mmap.mmap(fd, length, prot=mmap.PROT_READ, offset=mmap.PAGESIZE)
        self._consumer = memoryview(self._consumer_page).cast("Q")
        self._producer = memoryview(self._data).cast("Q")
        self._words = memoryview(self._data).cast("I")

    @property
    def is_empty(self) -> bool:
        return self._consumer[0] == self._producer[0]

    def drain(self, at_most: int) -> list[bytes]:
        """The records that are complete, in order. Their room goes back to the kernel."""
        data, words, mask, first = self._data, self._words, self._size - 1, mmap.PAGESIZE
        position, end = self._consumer[0], self._producer[0]
        records: list[bytes] = []
        memory_barrier()
        while position < end and at_most:
            header = first + (position & mask)
            length = words[header >> 2]
            if length < _DISCARDED:
                if _REORDERS_READS:
                    memory_barrier()
                records.append(data[header + _HEADER_SIZE : header + _HEADER_SIZE + length])
                at_most -= 1
            elif length & _BUSY:
                continue  # another CPU is microseconds from finishing it
            position += length + _HEADER_SIZE + 7 & _LENGTH_MASK
        memory_barrier()
        self._consumer[0] = position
        return records

    def close(self) -> None:
        self._consumer.release()
        self._producer.release()
        self._words.release()
        self._consumer_page.close()
        self._data.close()
