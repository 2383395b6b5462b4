"""Puts one process's PHP frames among its native ones."""

from itertools import compress, count

from tidprof.profile.frame_pool import MachineFrame, Memo
from tidprof.profile.model import (
    REGULAR_EXPRESSION_FRAME,
    UNKNOWN_JIT_FRAME,
)
from tidprof.runtimes.php import releases
from tidprof.runtimes.php.functions import UNKNOWN_FRAME, PhpFunctions
from tidprof.runtimes.reader import Capture, Host, ThreadId
from tidprof.runtimes.scripts.cold_code import parts_of_function
from tidprof.runtimes.scripts.counting_reader import CountingReader
from tidprof.runtimes.scripts.notes import Position
from tidprof.runtimes.scripts.reader import GAP_FRAME
from tidprof.support.weak_method import weakly

# opcache keeps its JIT's code in memory that php-fpm's workers share
# (ext/opcache/shared_alloc_mmap.c). PCRE's JIT has private memory.
_SHARED_MEMORY = (b"/dev/zero", b"/anon_hugepage")
_MAX_ADDRESSES = 1 << 16


class PhpReader(CountingReader):
    """Names a PHP process's frames."""

    source, unknown_frame, jit_tier = "php", UNKNOWN_FRAME, "jit"

    def __init__(self, host: Host) -> None:
        version, release = releases.identify(host.module)
        parts = parts_of_function(host.module, host.module.address_of(b"execute_ex") or 0)
        layout = releases.layout_for(release, host.module, host.bias, (*parts, range(0))[0])
        self._php_functions = PhpFunctions()
        super().__init__(host, layout, self._php_functions)
        self.description = f"PHP {version}"
        self._loop = [range(part.start + host.bias, part.stop + host.bias) for part in parts]
        self._is_loop = Memo[int, bool](weakly(self._runs_php))

    def thread_name(self, thread: ThreadId) -> None:
        return None

    def arrange(self, capture: Capture) -> None:
        """Generated code with no name, just under a function like preg_match, is PCRE's."""
        super().arrange(capture)
        table, innermost = capture.table, min(capture.callees, default=0)
        nameless, gap = table.id_of(UNKNOWN_JIT_FRAME), table.id_of(GAP_FRAME)
        if nameless not in (below := capture.ids[:innermost]):
            return
        caller = next((each for each in capture.callees[innermost] if each != gap), gap)
        if table.facts(_is_preg)[caller]:
            first, *others = (index for index, each in enumerate(below) if each == nameless)
            capture.ids[first] = table.id_of(REGULAR_EXPRESSION_FRAME)
            capture.dropped.update(others)

    def _handler_of(self, position: Position) -> int:
        function = self._php_functions.find(position)
        return 0 if function is None else function.handler

    def _find_jit_code(self) -> range:
        self._is_loop.clear()
        mappings = self._host.surroundings.mappings().mappings
        shared = [mapping for mapping in mappings if mapping.path.startswith(_SHARED_MEMORY)]
        is_one_region = sum(each.end - each.start for each in shared) == (
            shared[-1].end - shared[0].start if shared else -1
        )
        return (
            range(shared[0].start, shared[-1].end)
            if is_one_region and self._jit.words
            else range(0)
        )

    def _loops(self, addresses: list[int]) -> list[int]:
        if len(self._is_loop) > _MAX_ADDRESSES:
            self._is_loop.clear()
        return list(compress(count(), map(self._is_loop.__getitem__, addresses)))

    def _runs_php(self, address: int) -> bool:
        return any(address in code for code in (self._jit_code, *self._loop))


def _is_preg(frames: MachineFrame) -> bool:
    return frames[0].function.startswith("preg_")
