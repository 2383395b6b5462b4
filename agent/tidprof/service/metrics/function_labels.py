"""The `function` and `module` labels, which must keep apart functions that only share a name."""

import functools
import re

from tidprof.profile.model import JIT_MODULE, CodeKind, Frame

# A C++ name can run to kilobytes, which Prometheus would keep in memory for each series.
_MAX_LENGTH = 256
# JavaScript's, and Python's with or without the function around them.
_ANONYMOUS = re.compile(r"\(anonymous\)|(.*\.)?<(lambda|genexpr|listcomp|setcomp|dictcomp)>")
_JAVA_METHOD = re.compile(r"([^ (]+)\.[^ .(]+\(.*\)")


@functools.lru_cache(maxsize=4096)
def function_labels(frame: Frame) -> tuple[str, str]:
    function, module = frame.function, frame.module_label
    if not frame.named and frame.kind in (CodeKind.NATIVE, CodeKind.KERNEL):
        function = "[unknown]"  # or each address would be a series
    elif frame.module == JIT_MODULE:
        method = _JAVA_METHOD.fullmatch(function)
        module = method[1] if method else frame.file or module
        if frame.start_line and _ANONYMOUS.fullmatch(function):
            function += f":{frame.start_line}"
    return function[:_MAX_LENGTH], module[-_MAX_LENGTH:]
