"""The names of a JVM's threads, from the java.lang.Thread of each JavaThread."""

from tidprof.runtimes.hotspot.fields import field_offsets
from tidprof.runtimes.hotspot.references import References
from tidprof.runtimes.hotspot.structs import VmStructs, number, read_number
from tidprof.runtimes.hotspot.thread_list import thread_list
from tidprof.runtimes.reader import MAX_THREAD_NAME, MovingNameError, ThreadId, UnreadableNameError
from tidprof.runtimes.thread_index import ThreadIndex
from tidprof.support.weak_method import weakly
from tidprof.targets.globs import NAME_BYTES

# The fields that are read lie this near the start of their objects.
_MAX_FIELD_OFFSET = 1024
# Enough for most names, and for the array's header.
_FIRST_READ = 128
# By String.coder.
_UTF_16 = 1
_ENCODINGS = {0: "latin-1", _UTF_16: "utf-16-le"}
_FIRST_WITH_BYTE_STRINGS = 9
# Before it, a JavaThread has the address of its object, and the collector changes it there.
_FIRST_WITH_HANDLES = 16
_FIRST_WITH_UNALIGNED_ARRAYS = 23


class ThreadNames:
    """Reads the name of a thread from the Java heap.

    Raises UnpublishedError or UnreadableNameError while it is being made.
    """

    def __init__(self, vm: VmStructs, version: int, is_arm64: bool) -> None:
        thread = field_offsets(vm, "Thread", "name", "eetop")
        self._has_coder = version >= _FIRST_WITH_BYTE_STRINGS
        string = field_offsets(vm, "String", "value", "coder" if self._has_coder else "hash")
        if thread is None or string is None or max(*thread, *string) > _MAX_FIELD_OFFSET:
            raise UnreadableNameError
        self._memory = vm.memory
        (self._name, self._java_thread), (self._characters, self._coder) = thread, string
        self._os_thread = vm("Thread::_osthread", "JavaThread::_osthread")
        self._tid = vm("OSThread::_thread_id")
        self._handle = vm("JavaThread::_threadObj")
        self._has_handle = version >= _FIRST_WITH_HANDLES
        heap = vm.static("Universe::_collectedHeap")
        self._collections = heap + vm("CollectedHeap::_total_collections")
        self._is_collecting = heap + vm(
            "CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active"
        )
        self._references = References(vm, is_arm64)
        self._describe_arrays(vm, version)
        self._index = ThreadIndex(thread_list(vm), weakly(self._tid_of))

    def find(self, thread: ThreadId) -> bytes | None:
        java_thread = self._index.find(thread.own_tid)
        if java_thread is None:
            return None
        collections = read_number(self._memory, self._collections, 4)
        try:
            name, _ = self._read_name(java_thread)
        except UnreadableNameError:
            self._check_no_collection_since(collections)
            raise
        # The kernel's name bears it out, since a thread gives it the start of its own.
        if name[:NAME_BYTES] != thread.kernel_name and name != thread.last_name:
            self._confirm(java_thread, name, collections)
        return name

    def _confirm(self, java_thread: int, name: bytes, collections: int) -> None:
        """While the collector moves objects, a reference may lead to some other string."""
        self._check_no_collection_since(collections)
        try:
            again, references = self._read_name(java_thread)
        finally:
            self._check_no_collection_since(collections)
        # ZGC moves objects while threads run, and mends each reference only when it is next used.
        stale_colours = self._references.read_stale_colours()
        if again != name or (references & stale_colours and name != b"main"):
            raise UnreadableNameError

    def _check_no_collection_since(self, collections: int) -> None:
        if (
            read_number(self._memory, self._is_collecting, 1)
            or read_number(self._memory, self._collections, 4) != collections
        ):
            raise MovingNameError

    def _read_name(self, java_thread: int) -> tuple[bytes, int]:
        """The name, and the bits of all the references that led to it."""
        memory, size = self._memory, self._references.size
        root = read_number(memory, java_thread + self._handle)
        root = read_number(memory, root) if self._has_handle else root
        fields = memory.read(
            self._references.uncoloured(root), max(self._name, self._java_thread) + 8
        )
        if number(fields, self._java_thread) != java_thread:
            raise UnreadableNameError
        string = number(fields, self._name, size)
        fields = memory.read(
            self._references.address(string), max(self._characters, self._coder) + 8
        )
        array, coder = number(fields, self._characters, size), number(fields, self._coder, 1)
        data = memory.read(self._references.address(array), _FIRST_READ)
        length = number(data, self._array_length, 4)
        if not self._has_coder:
            coder, length = _UTF_16, 2 * length
        end = self._array_data + min(length, MAX_THREAD_NAME << min(coder, 1))
        if end > len(data):
            data = memory.read(self._references.address(array), end)
        if end > len(data) or coder not in _ENCODINGS:
            raise UnreadableNameError
        text = data[self._array_data : end].decode(_ENCODINGS[coder], "backslashreplace")
        return text.encode(), root | string | array

    def _describe_arrays(self, vm: VmStructs, version: int) -> None:
        """The length follows the object's header (oops/arrayOop.hpp)."""
        if vm.flag(b"UseCompactObjectHeaders"):
            self._array_length = 8
        else:
            self._array_length = 12 if vm.flag(b"UseCompressedClassPointers") else 16
        self._array_data = self._array_length + 4
        if version < _FIRST_WITH_UNALIGNED_ARRAYS:
            self._array_data += -self._array_data % 8

    def _tid_of(self, java_thread: int) -> int:
        os_thread = read_number(self._memory, java_thread + self._os_thread)
        return read_number(self._memory, os_thread + self._tid, 4)
