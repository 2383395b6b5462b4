"""The `function` and `module` labels, which must keep apart functions that only share a name."""

import functools
import re

from tidprof.profile.model import JIT_MODULE, CodeKind, Frame

# A C++ name can run to kilobytes, which Prometheus would keep in memory for each series.
_MAX_LENGTH = 256
# JavaScript's, and Python's with or without the function around them.
_ANONYMOUS = re.compile(r"\(anonymous\)|(.*\.)?<(lambda|genexpr|listcomp|setcomp|dictcomp)>")
_JAVA_METHOD = re.compile(r"([^ (]+)\.[^ .(]+\(.*\)")


def function_labels(frame: Frame) -> tuple[str, str]:
    if frame.module == JIT_MODULE:
        return _of_language(frame.function, frame.file or frame.module_label, frame.start_line)
    # Or each address would be a series.
    is_unknown = not frame.named and frame.kind in (CodeKind.NATIVE, CodeKind.KERNEL)
    function = "[unknown]" if is_unknown else frame.function
    return function[:_MAX_LENGTH], frame.module.name[-_MAX_LENGTH:]


@functools.lru_cache(maxsize=4096)
def _of_language(function: str, module: str, start_line: int) -> tuple[str, str]:
    if method := _JAVA_METHOD.fullmatch(function):
        module = method[1]
    if start_line and _ANONYMOUS.fullmatch(function):
        function += f":{start_line}"
    return function[:_MAX_LENGTH], module[-_MAX_LENGTH:]
