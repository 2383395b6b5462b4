"""Whether a stack could really have occurred, in a workload whose chain of calls is known."""

import re

UNNAMED = "[unknown jit]"


def is_possible(names, chain, is_cut):
    """`names` are a stack's frames that are in `chain` or UNNAMED, from the root.

    A whole stack is the start of the chain, and a cut one is any part of it. Neither may skip a
    function, except where an unnamed frame stands for it, or for it and those inlined in it.
    """
    pattern = "".join("(.*\n)*" if name == UNNAMED else f"{re.escape(name)}\n" for name in names)
    find = re.search if is_cut else re.match
    return bool(find(f"^{pattern}", "".join(f"{name}\n" for name in chain), re.MULTILINE))
