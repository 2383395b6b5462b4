import os

import pytest
from hypothesis import settings

from tests.guests.packages import shared_by_workers

pytest_plugins = ["tests.tiers"]

# Under sudo, tidprof and py-spy launch programs as the caller, who cannot read the tests' files.
# A test of that behaviour sets these itself.
for variable in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
    os.environ.pop(variable, None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return shared_by_workers(tmp_path_factory)
