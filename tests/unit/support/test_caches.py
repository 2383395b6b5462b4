from hypothesis import given
from hypothesis import strategies as st

from tidprof.support.address_cache import AddressCache
from tidprof.support.bounded_cache import BoundedCache


def test_an_entry_in_use_outlasts_a_stream_of_new_ones():
    cache = BoundedCache(10)
    cache.put("hot", "kept")
    for number in range(100):
        cache.put(number, number)
        assert cache.find("hot") == "kept"
    assert cache.find(0) is None
    assert cache.find(99) == 99


def test_a_renewed_entry_keeps_its_size():
    cache = BoundedCache(100)
    for _ in range(3):
        for key in range(50):
            if cache.find(key) is None:
                cache.put(key, "large", 40)
            assert len(cache) <= 2


ADDRESSES = st.integers(0, 8000)


@given(st.lists(ADDRESSES | st.tuples(ADDRESSES, ADDRESSES | st.just(1 << 64)), max_size=60))
def test_no_answer_outlives_its_code(steps):
    """A number asks about that address, under another key, and a pair replaces a range."""
    cache, replaced = AddressCache(8), []
    for step in steps:
        if isinstance(step, tuple):
            replaced.append(range(*step))
            cache.forget([step])
            continue
        asked = [address for address in steps if isinstance(address, int)][:5]
        for address in [*asked, step]:
            version = [sum(address in span for span in replaced)]
            known = cache.recall(-address, address) or cache.remember(-address, address, version)
            assert known == version
            assert len(cache) <= 8


def test_forgetting_spares_distant_code():
    cache = AddressCache(8)
    cache.remember(1, 0x1000, "near")
    cache.remember(2, 0x9000, "far")
    cache.forget([(0x1000, 0x1001)])
    assert cache == {2: "far"}
