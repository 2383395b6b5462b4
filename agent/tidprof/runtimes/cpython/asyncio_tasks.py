"""Lists the asyncio tasks of a running CPython 3.11 or later. See Modules/_asynciomodule.c."""

import contextlib
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from tidprof.elf.file import ElfFile
from tidprof.profile.model import Stack
from tidprof.profile.suspended import ASYNCIO_TASK, MAX_TASKS, Task
from tidprof.profile.text import printable
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.coroutines import Coroutines
from tidprof.runtimes.cpython.objects import Objects
from tidprof.runtimes.reader import Host, UnreadableNameError
from tidprof.support.steady_read import read_steadily

FIRST_VERSION = 11
# Weak sets in asyncio.tasks. From 3.14 on, the tasks of the C module are in linked lists instead.
_SETS = ("_all_tasks", "_scheduled_tasks")
# Of _Py_AsyncioModuleDebugOffsets: a task's link, and the heads in an interpreter and a thread.
_LISTS_SECTION, _LISTS = ".AsyncioDebug", struct.Struct("<48xQ8xQ24xQ")
# A task of the C module has some twenty members, which differ even between patch releases.
_MAX_MEMBERS = 32
_WHOLE_PASSES, _MAX_PASSES = 2, 20
_CONTEXT = "_contextvars.Context"
_MAX_THREADS, _MAX_GATHERED = 10_000, 4


class _Members(NamedTuple):
    """Of a task, in the order of the C module's struct. Its context follows them."""

    waiter: int
    coroutine: int
    name: int


class AsyncioTasks:
    """Reads the tasks of one process, which goes on running meanwhile."""

    def __init__(self, host: Host, build: Build) -> None:
        self._pid, self._findings, self._offsets = host.pid, host.findings, build.offsets
        self._objects = Objects(host, build)
        self._coroutines = Coroutines(self._objects, build)
        self._interpreters = host.bias + build.runtime + build.offsets["runtime_interpreters"]
        self._addresses: dict[int, None] = {}
        self._members_offset = 0

    def suspended(self, files: Iterable[ElfFile]) -> list[Task]:
        """`files` are those that the process has loaded."""
        sections = ((file, file.section(_LISTS_SECTION)) for file in files)
        lists = [file.read_at(found.address, _LISTS.size) for file, found in sections if found]
        links = next((_LISTS.unpack(data) for data in lists if len(data) == _LISTS.size), None)
        self._find_all(links)
        reads = (partial(self._read, each) for each in self._addresses)
        tasks = (read_steadily(read, UnreadableNameError) for read in reads)
        return list(filter(None, tasks))

    def _find_all(self, links: tuple[int, ...] | None) -> None:
        """A task that ends meanwhile breaks its list, so several passes are added up."""
        passes_left = _WHOLE_PASSES
        for _ in range(_MAX_PASSES):
            with contextlib.suppress(UnreadableNameError):
                for address in islice(self._all(links), MAX_TASKS):
                    self._addresses[address] = None
                if not (passes_left := passes_left - 1):
                    return
        self._findings.note(
            f"Some tasks of process {self._pid} may be missing, as they change so fast."
        )

    def _all(self, links: tuple[int, ...] | None) -> Iterator[int]:
        objects, offsets = self._objects, self._offsets
        for interpreter in self._chain(self._interpreters, offsets["interpreter_next"]):
            modules = objects.word(interpreter + offsets["interpreter_modules"])
            if not (module := modules and objects.item(modules, "asyncio.tasks")):
                continue
            for weak_set in filter(
                None, (objects.item(objects.module_dict(module), n) for n in _SETS)
            ):
                yield from objects.weakly_held(objects.attribute(weak_set, "data"))
            if links is not None:
                link, in_interpreter, in_thread = links
                first = interpreter + offsets["interpreter_threads"]
                heads = [each + in_thread for each in self._chain(first, offsets["thread_next"])]
                for head in (interpreter + in_interpreter, *heads):
                    yield from (node - link for node in self._ring(head))

    def _chain(self, first: int, next_offset: int) -> Iterator[int]:
        address = self._objects.word(first)
        for _ in range(_MAX_THREADS):
            if not address:
                return
            yield address
            address = self._objects.word(address + next_offset)

    def _ring(self, head: int) -> Iterator[int]:
        node = self._objects.word(head)
        while node != head:
            yield node
            node = self._objects.word(node)

    def _read(self, task: int) -> Task | None:
        waiter, coroutine, _ = self._members_of(task)
        frames = self._coroutines.frames(coroutine)
        if frames is None:
            return None
        name, awaits = self._name_of(task), self._describe(waiter)
        return Task(self._pid, ASYNCIO_TASK, name, awaits, Stack(tuple(frames)))

    def _describe(self, waiter: int) -> str:
        if waiter in self._addresses:
            return f"task {self._name_of(waiter)}"
        kind = self._objects.type_name(waiter).rpartition(".")[2] if waiter else "NoneType"
        if kind == "_GatheringFuture":
            children = self._objects.list_items(self._objects.attribute(waiter, "_children"))
            pending = [each for each in children if self._is_pending(each)]
            names = [self._name_of(each) for each in pending[:_MAX_GATHERED]]
            more = f" and {len(pending) - len(names):,} more" if pending[_MAX_GATHERED:] else ""
            return f"gather of {', '.join(names) or 'futures'}{more}"
        return "its turn" if kind == "NoneType" else printable(kind)

    def _is_pending(self, task: int) -> bool:
        is_task = task in self._addresses
        return is_task and self._coroutines.frames(self._members_of(task).coroutine) is not None

    def _name_of(self, task: int) -> str:
        """From 3.12 on, a task that was given no name has only its number."""
        objects, name = self._objects, self._members_of(task).name
        is_number = objects.type_name(name) == "int"
        return (
            f"Task-{objects.small_integer(name)}" if is_number else printable(objects.string(name))
        )

    def _members_of(self, task: int) -> _Members:
        objects = self._objects
        with contextlib.suppress(UnreadableNameError):
            # asyncio's own Python version of the class, which some libraries switch to.
            if coroutine := objects.attribute(task, "_coro"):
                waiter, name = (objects.attribute(task, each) for each in ("_fut_waiter", "_name"))
                return _Members(waiter, coroutine, name)
        self._members_offset = self._members_offset or self._find_members(task)
        *members, context = struct.unpack("<4Q", objects.read(task + self._members_offset, 32))
        if objects.type_name(context) != _CONTEXT:
            raise UnreadableNameError  # it has been freed
        return _Members(*members)

    def _find_members(self, task: int) -> int:
        """Nowhere else in a task does a context follow a string or a number."""
        previous = ""
        for offset in range(self._offsets["object_size"], 8 * _MAX_MEMBERS, 8):
            kind = ""
            with contextlib.suppress(UnreadableNameError):
                kind = self._objects.type_name(self._objects.word(task + offset))
            if kind == _CONTEXT and previous in ("str", "int"):
                return offset - 24
            previous = kind
        raise UnreadableNameError
