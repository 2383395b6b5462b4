import os
import subprocess

import pytest

from tests.guests import debian
from tests.guests.guest import CHECKOUT


@pytest.fixture(scope="session")
def package_for(tmp_path_factory):
    """Builds each architecture's package once, for all of pytest's workers."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent

    def build(architecture):
        directory = shared / f"package-{architecture}"
        with debian.exclusively(directory.name):
            if not any(directory.glob("*.deb")):
                command = [CHECKOUT / "deploy/debian/build.sh", directory, architecture]
                subprocess.run(command, check=True)
        return next(directory.glob("*.deb"))

    return build


@pytest.fixture(scope="session")
def package(package_for):
    return package_for("amd64")
