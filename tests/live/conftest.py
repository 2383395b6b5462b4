import pytest

from tests.live import sampled_time

# The delay lets a burst of work on the host pass.
_AGAIN_IF_TIME_WAS_STOLEN = pytest.mark.flaky(
    only_rerun=[f"^{sampled_time.TimeWasStolen.__name__}"], reruns=4, reruns_delay=20
)


def pytest_itemcollected(item):
    item.add_marker(_AGAIN_IF_TIME_WAS_STOLEN)


def pytest_runtest_setup():
    sampled_time.begin_test()
