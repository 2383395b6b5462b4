import subprocess

import pytest

from tests.guests.guest import CHECKOUT


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    subprocess.run([CHECKOUT / "deploy/debian/build.sh", directory], check=True)
    return next(directory.glob("*.deb"))
