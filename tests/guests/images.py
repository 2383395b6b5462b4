"""The images that the guests run beside tidprof's, since they can reach no registry."""

import shutil
import subprocess

from tests.guests import debian
from tests.live import workloads


def pause(packages):
    """What holds a pod's namespaces."""

    def fill(root):
        root.mkdir()
        shutil.copy(workloads.build("pause.c", "-static"), root)

    return packages.image_of("pause", fill, "/pause")


def python(packages):
    """Its argument is the name of the function of busy_service.py that it runs for ever."""

    def fill(root):
        tree = debian.program_tree("amd64", "trixie", "python3-minimal")
        subprocess.run(["cp", "--archive", "--link", tree, root], check=True)
        shutil.copy(workloads.WORKLOADS / "python/busy_service.py", root)

    return packages.image_of("python", fill, "/usr/bin/python3", "/busy_service.py")
