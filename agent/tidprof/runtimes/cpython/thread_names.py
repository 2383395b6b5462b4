"""The names of a CPython's threads, from the objects in `threading._active`."""

import contextlib
import re
from collections.abc import Iterator

from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.objects import Objects
from tidprof.runtimes.reader import Host, ThreadId, UnreadableNameError
from tidprof.runtimes.thread_index import ThreadIndex
from tidprof.support.weak_method import weakly

# Also for a program that never imports `threading`.
_MAIN_THREAD = b"MainThread"
# What `threading` calls a thread that it did not start, which may have a better name in the kernel.
_STRANGER = re.compile(r"Dummy-\d+")
_MAX_INTERPRETERS = 64


class ThreadNames:
    """Reads the name of a thread from its `threading.Thread`."""

    def __init__(self, host: Host, build: Build) -> None:
        self._objects = Objects(host, build)
        self._offsets = build.offsets
        self._interpreters = host.bias + build.runtime + build.offsets["runtime_interpreters"]
        # By the address of an interpreter's sys.modules: the globals of its `threading`, or else
        # how many modules it had when that was looked for.
        self._threading: dict[int, int] = {}
        self._sizes_searched: dict[int, int] = {}
        self._indexes: dict[int, ThreadIndex] = {}

    def find(self, thread: ThreadId) -> bytes | None:
        try:
            name = self._find(thread)
        except UnreadableNameError:
            # Mostly the interpreter is yet to start, or has ended.
            if thread.is_main and not self._threading:
                return _MAIN_THREAD
            raise
        return _MAIN_THREAD if name is None and thread.is_main else name

    def _find(self, thread: ThreadId) -> bytes | None:
        for module in self._threading_modules():
            if (found := self._thread_object(module, thread)) is not None:
                name = self._name_of(found, thread)
                if not _STRANGER.fullmatch(name):
                    return name.encode()
        return None

    def _name_of(self, thread_object: int, thread: ThreadId) -> str:
        objects = self._objects
        name = objects.string(objects.attribute(thread_object, "_name"))
        # A rename in the middle of that frees the string, so a new name must be read twice.
        is_new = name.encode() != thread.last_name
        if is_new and name != objects.string(objects.attribute(thread_object, "_name")):
            raise UnreadableNameError
        return name

    def _thread_object(self, module: int, thread: ThreadId) -> int | None:
        objects = self._objects
        if thread.is_main:
            # Not by its id, which a fork leaves as it was, and which gevent's greenlets share.
            return objects.item(module, "_main_thread") or None
        if module not in self._indexes:
            if not (active := objects.item(module, "_active")):
                return None
            self._indexes[module] = ThreadIndex(
                lambda: objects.values(active), weakly(self._tid_of)
            )
        return self._indexes[module].find(thread.own_tid)

    def _tid_of(self, thread_object: int) -> int:
        with contextlib.suppress(UnreadableNameError):  # it has ended, and been freed
            return self._objects.small_integer(self._objects.attribute(thread_object, "_native_id"))
        return 0

    def _threading_modules(self) -> Iterator[int]:
        """The globals of each interpreter's `threading`, the main interpreter's first."""
        objects, tables = self._objects, list[int]()
        interpreter = objects.word(self._interpreters)
        while interpreter and len(tables) < _MAX_INTERPRETERS:
            tables.append(objects.word(interpreter + self._offsets["interpreter_modules"]))
            interpreter = objects.word(interpreter + self._offsets["interpreter_next"])
        if self._sizes_searched.keys() - tables:
            for known in (self._threading, self._sizes_searched, self._indexes):
                known.clear()
        for table in filter(None, reversed(tables)):
            if table not in self._threading:
                self._search(table)
            if table in self._threading:
                yield self._threading[table]

    def _search(self, modules: int) -> None:
        size = self._objects.size(modules)
        if self._sizes_searched.get(modules) != size:
            if module := self._objects.item(modules, "threading"):
                self._threading[modules] = self._objects.module_dict(module)
            self._sizes_searched[modules] = size
