import pytest

from tests.live.chains import UNNAMED, is_possible


@pytest.mark.parametrize(
    ("stack", "if_whole", "if_cut"),
    [
        ("", True, True),
        ("top middle", True, True),
        ("top ? leaf", True, True),
        ("? leaf", True, True),
        ("top ? middle leaf ?", True, True),
        ("middle leaf", False, True),
        ("top leaf", False, False),
        ("? top leaf", False, False),
        ("top top middle", False, False),
        ("middle ? top", False, False),
        ("top middle leaf leaf", False, False),
        ("op middle", False, False),
    ],
)
def test_a_stack_may_not_skip_repeat_or_swap_a_function(stack, if_whole, if_cut):
    names = [UNNAMED if name == "?" else name for name in stack.split()]
    chain = ("top", "middle", "leaf")

    assert is_possible(names, chain, is_cut=False) == if_whole
    assert is_possible(names, chain, is_cut=True) == if_cut
