import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from tests.live import sampled_time
from tests.live.servers import NOBODY

_AGAIN_IF_TIME_WAS_STOLEN = pytest.mark.flaky(
    only_rerun=[f"^{sampled_time.TimeWasStolen.__name__}"], reruns=4
)


def pytest_itemcollected(item):
    item.add_marker(_AGAIN_IF_TIME_WAS_STOLEN)


def pytest_runtest_setup(item):
    if item.execution_count > 1:
        sampled_time.await_calm_host()
    sampled_time.begin_test()


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as directory:
        shutil.chown(directory, NOBODY.pw_uid)
        yield Path(directory)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
