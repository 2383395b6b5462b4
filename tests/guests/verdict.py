"""Judges a guest by what it printed, and boots it again after a fault of the emulator's."""

import re
import warnings

RESULT = "guest job ended with status"
_MAX_BOOTS = 3
_FAILED_TEST = re.compile(r"\b(FAILED|ERROR)\b")
# The first line of an oops ends with its number, on both architectures.
_KERNEL_FAULT = re.compile(r"^.*(\[#\d+\]|Kernel panic|BUG: ).*", re.M)
# An x86 oops shows the code in memory, with the next instruction's first byte in angle brackets.
_LAST_BYTE_RUN = re.compile(r"Code: .*\b(\w\w) <\w\w>")
_BREAKPOINT = "cc"


def stale_breakpoint(console):
    """The oops, if it is the one fault of QEMU 7.2 that cannot be avoided with two CPUs.

    The kernel patches its own code by way of a breakpoint, and QEMU may run that after another CPU
    has taken it out. A real jump into padding or a freed BPF program finds a breakpoint too, but
    that one is still in memory.
    """
    fault = _KERNEL_FAULT.search(console)
    if not fault or "int3: 0000 [#1]" not in fault[0]:
        return None
    code = _LAST_BYTE_RUN.search(console, fault.start())
    return console[fault.start() : code.end()] if code and code[1] != _BREAKPOINT else None


def boot_until_judged(boot):
    """Returns the console of a guest whose tests all passed, and whose kernel had no fault."""
    for boots in range(1, _MAX_BOOTS + 1):
        console = boot()
        print(console)
        oops = stale_breakpoint(console)
        if not oops or _FAILED_TEST.search(console) or boots == _MAX_BOOTS:
            break
        # pytest shows a warning even if the test passes.
        warnings.warn(
            f"QEMU ran a stale breakpoint, so the guest boots again:\n{oops}", stacklevel=1
        )
    assert not _FAILED_TEST.search(console), "a test failed in the guest"
    fault = _KERNEL_FAULT.search(console)
    assert not fault, f"the guest's kernel had a fault: {fault[0]}"
    assert re.findall(rf"{RESULT} (\d+)", console) == ["0"], "the guest's tests did not end well"
    return console
