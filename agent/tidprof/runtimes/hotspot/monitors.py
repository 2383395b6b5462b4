"""Tells when a Java thread is waiting for a monitor that another thread holds."""

import re

from tidprof.runtimes.hotspot.interpreter import Interpreter
from tidprof.runtimes.reader import Capture

# share/runtime/objectMonitor.cpp. A thread in Object.wait is not contending until it is woken.
_CONTENDING = re.compile(r"ObjectMonitor::(?:re)?enter", re.IGNORECASE)
# The stubs of C1 and C2 (share/c1/c1_Runtime1.cpp and share/opto/runtime.cpp).
_STUB = re.compile("monitorenter|complete_monitor_locking")
# The pieces of the interpreter for that bytecode, and for the entry to a synchronized method.
_CODELETS = (b"monitorenter", b"method entry point (kind = zerolocals_synchronized)")


def first_generated(capture: Capture, code: range) -> int:
    """The index of the innermost frame in the JVM's generated code; 0 too if there is none."""
    return next((index for index, address in enumerate(capture.addresses) if address in code), 0)


def is_entering_monitor(capture: Capture, interpreter: Interpreter, code: range) -> bool:
    """By the JVM's own functions, or in a stripped library by the code that called them."""
    index = first_generated(capture, code)
    if not index:
        return False
    if capture.frame(index - 1).named:
        return any(_CONTENDING.match(capture.frame(each).function) for each in range(index))
    if (address := capture.addresses[index]) in interpreter.code:
        return interpreter.codelet_at(address).description in _CODELETS
    stub = capture.frame(index)
    return stub.is_machinery and bool(_STUB.search(stub.function))
