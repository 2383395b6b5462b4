"""The known chains of a page in Debian's Firefox."""

from tests.live import javascript
from tests.live.browsers import firefox
from tests.live.javascript import DIRECTORY, main_thread, of_shape
from tests.live.recording import assert_share, recording


def test_a_page():
    shapes = "callback", "inlined", "wasm", "asm"
    with (
        firefox(f"{(DIRECTORY / 'page.html').as_uri()}#{','.join(shapes)}") as browser,
        recording("-t", browser.page_pid, "--no-source", "-d", 25, rate=299) as recorded,
    ):
        pass
    stacks = main_thread(recorded)
    files = {frame.file for stack in stacks for frame in stack.frames if frame.function == "weigh"}

    javascript.assert_possible(stacks, shapes)
    assert_share(stacks, lambda x: not x.cut and len(x.names) > 2 and "[" not in x.names[-1], 0.95)
    assert files == {javascript.SHAPES.as_uri()}
    for shape in ("wasm", "asm"):
        javascript.assert_three_to_one(of_shape(stacks, shape))
