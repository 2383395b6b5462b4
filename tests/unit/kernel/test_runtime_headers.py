"""A runtime's header and its line in the registry are all that the BPF programs need."""

import shutil
import subprocess
import sys

from tidprof.kernel.loading import inputs
from tidprof.runtimes.registry import BPF_HEADERS


def test_a_new_header_gets_a_kind_and_only_the_calls_that_it_defines(tmp_path, monkeypatch):
    shutil.copytree(inputs.SOURCE_DIRECTORY, tmp_path / "bpf")
    monkeypatch.setattr(inputs, "SOURCE_DIRECTORY", tmp_path / "bpf")
    header = "static bool collect_lua(const struct context *context) { return false; }\n"
    (tmp_path / "bpf/runtimes/lua.h").write_text(header)
    source = inputs.read_source("x86_64", (*BPF_HEADERS, "lua"))
    assert header in source
    assert "\tRUNTIME_lua,\n\tRUNTIME_COUNT" in source
    assert "= collect_lua(context)" in source
    assert "step_lua" not in source
    assert "collect_hotspot" not in source


def test_a_function_in_a_file_that_the_header_includes_is_called():
    for machine in ("x86_64", "aarch64"):
        assert "= step_hotspot_leaf(context)" in inputs.read_source(machine, BPF_HEADERS)


def test_listing_the_headers_leaves_numpy_for_later():
    """It starts threads, which would keep the capabilities that the service gives up."""
    code = "import sys, tidprof.service.service, tidprof.cli.record; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
