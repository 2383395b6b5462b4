import pytest

from tests.unit.jit.producers import Target


@pytest.fixture
def target(tmp_path):
    return Target(tmp_path)


@pytest.fixture
def small_limits(monkeypatch):
    """Makes a few hundred entries overflow the table, the queue and the kept text."""
    monkeypatch.setattr("tidprof.jit.table.BLOCK_ENTRIES", 8)
    monkeypatch.setattr("tidprof.jit.table.MAX_TABLE_BYTES", 2000)
    monkeypatch.setattr("tidprof.jit.timeline.MAX_QUEUED", 16)
    monkeypatch.setattr("tidprof.jit.archive.SECTION_ENTRIES", 16)
    monkeypatch.setattr("tidprof.jit.archive.RANGES_PER_SECTION", 4)
    monkeypatch.setattr("tidprof.jit.perf_map.checked_text.KEPT_BYTES", 64)
    monkeypatch.setattr("tidprof.jit.perf_map.checked_text.PAGE_BYTES", 64)
