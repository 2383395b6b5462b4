"""Code that is not where its file's offsets suggest, or whose symbols say little."""

import subprocess

import pytest

from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.tools import default_node
from tests.live.workloads import WORKLOADS, build


def test_a_library_whose_code_shares_its_page_with_its_data(tmp_path):
    (padding := tmp_path / "padding.c").write_text("const char padding[70000] = {1};")
    library = build("huge_pages.c", "-DLIBRARY", "-shared", "-fPIC", "-fuse-ld=lld", padding)
    (caller := tmp_path / "caller.c").write_text(
        "#include <time.h>\nvoid moved(void); int main() { while (clock() < 500000) moved(); }"
    )
    subprocess.run(["gcc", caller, library, "-o", tmp_path / "caller"], check=True)
    with recording("--", tmp_path / "caller", rate=999) as recorded:
        pass

    assert_share(recorded.lines, lambda x: not x.cut and x.holds("main", "moved_leaf"), 0.97)


def test_a_library_whose_code_was_all_moved_before_the_recording():
    alignment = "-Wl,-z,max-page-size=0x200000,-z,separate-code"
    library = build("huge_pages.c", "-DLIBRARY", "-shared", "-fPIC", alignment)
    recorded = record_workload([build("huge_pages.c", library)], rate=999)

    assert_share(recorded.lines, lambda x: not x.cut and x.holds("main", "moved_leaf"), 0.99)


@pytest.mark.parametrize("flags", [[], ["--always-sparkplug"]])
def test_node_with_large_pages(flags):
    command = [default_node(), "--use-largepages=on", WORKLOADS / "node/json.js", 1.5]
    # Compiled code calls the copy of V8's builtins, which is then in anonymous memory too.
    command[2:2] = flags
    with recording("--no-source", "--", *command) as recorded:
        pass
    lines = [line for line in recorded.lines if "roundTrip" in ";".join(line.frames)]

    assert_share(lines, lambda line: not line.cut and "[unknown jit]_[j]" not in line.frames, 0.97)


def test_musls_memcpy_whose_symbol_has_no_size(tmp_path):
    (source := tmp_path / "copy.c").write_text(
        "#include <string.h>\n#include <time.h>\nchar a[1 << 20], b[1 << 20];\n"
        "int main() { while (clock() < 500000) memcpy(a, b, sizeof(a)); }"
    )
    program = tmp_path / "copy"
    subprocess.run(["musl-gcc", "-static", "-fno-builtin", source, "-o", program], check=True)
    with recording("--", program, rate=999) as recorded:
        pass

    assert count(recorded.lines, lambda x: x.holds("main", "memcpy")) > count(recorded.lines) / 2
    # A sample in the middle of exec has an address in no file, which rightly has no name.
    assert not [x for x in recorded.lines if any(f.startswith("[copy+") for f in x.frames)]


def test_generated_code_beside_a_second_mapping_of_a_file_is_not_named_from_that_file():
    recorded = record_workload([build("second_copy.c"), 0.6])

    assert_share(recorded.lines, lambda x: x.holds("main", "[unknown jit]_[j]", "compute"), 0.98)
    assert not [line for line in recorded.lines if "filler" in line.frames]
