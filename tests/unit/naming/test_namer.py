from types import SimpleNamespace

from tidprof.naming.namer import Namer


def test_generated_code_that_never_gets_names_takes_bounded_memory():
    code_map = SimpleNamespace(version=0)
    region = SimpleNamespace(is_generated=True)
    program = SimpleNamespace(code_map=code_map, region_at=lambda _: region, code_at=lambda _: None)
    namer = Namer(program, None)
    namer._name_addresses(None, range(1, 20_000))
    assert len(namer.nameless) < 5000

    code_map.version += 1
    assert namer.forget([])
    assert not namer._frames
