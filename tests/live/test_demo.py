"""The program behind `make demo` gives the flame graph that a newcomer should see."""

import subprocess
from pathlib import Path

from tests.live.recording import assert_share, count, recording

CHECKOUT = Path(__file__).parents[2]


def test_named_threads_with_named_jit_frames_between_native_ones():
    subprocess.run(["make", "-s", "-C", CHECKOUT, "build/landscape"], check=True)
    with recording("--", CHECKOUT / "build/landscape") as recorded:
        pass

    def in_thread(name, *chain):
        return count(recorded.of_thread(name), lambda line: line.holds("start_thread", *chain))

    assert_share(recorded.lines, lambda line: not line.cut, 0.998)
    assert_share(recorded.lines, lambda line: "[unknown jit]_[j]" not in line.frames, 1)
    clouds = ("paint_row", "shader sky_[j]", "shader clouds_[j]", "shader turbulence_[j]")
    assert in_thread("paint-sky", *clouds, "value_noise") > 20
    assert in_thread("paint-ground", "paint_row", "shader ground_[j]", "shader lake_[j]") > 20
    assert in_thread("encoder", "encode_layer", "remove_speckles") > 5
