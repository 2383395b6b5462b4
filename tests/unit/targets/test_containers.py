"""Containers are found in each runtime's layout of cgroups and of files."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidprof.errors import UsageError
from tidprof.process.files import Root
from tidprof.profile.model import ContainerName
from tidprof.targets.cgroup_tree import CgroupTree
from tidprof.targets.cgroups import is_within_glob
from tidprof.targets.container_choice import ContainerChoice
from tidprof.targets.cpus import cpus_text, parse_cpus
from tidprof.targets.selectors import Selectors

ID, UID = "0123456789abcdef" * 4, "8d5c1a2e-0b1f-4c3d-9e7a-123456789abc"
POD_SLICE = f"kubepods-burstable-pod{UID.replace('-', '_')}.slice"
IN_SLICE = f"kubepods.slice/kubepods-burstable.slice/{POD_SLICE}"
WEB = ContainerName("shop", "web-7d4b9c-x2x7p", "app-server")
ALONE = ContainerName(container="web")
KUBELET = {f"var/log/containers/{WEB.pod}_{WEB.namespace}_{WEB.container}-{ID}.log": ""}
TASKS = "run/containerd/io.containerd.runtime.v2.task"


def bundle(place, **annotations):
    return {f"{TASKS}/{place}/config.json": json.dumps({"annotations": annotations})}


def cri_bundle(kind):
    keys = "sandbox-namespace", "sandbox-name", "container-name", "container-type"
    values = zip(keys, (*WEB, kind), strict=True)
    return bundle(f"k8s.io/{ID}", **{f"io.kubernetes.cri.{key}": value for key, value in values})


def docker(name, root="var/lib/docker"):
    return {f"{root}/containers/{ID}/config.v2.json": json.dumps({"Name": f"/{name}"})}


def tree_of(directory, cgroup, files):
    (directory / "cgroups" / cgroup / "inner").mkdir(parents=True)
    (directory / "root").mkdir(exist_ok=True)
    for name, text in files.items():
        (path := directory / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return CgroupTree(os.fsencode(directory / "cgroups"), lambda: Root(str(directory / "root")))


@pytest.mark.parametrize(
    ("cgroup", "files", "name"),
    [
        (f"{IN_SLICE}/cri-containerd-{ID}.scope", KUBELET, WEB),
        (f"{IN_SLICE}/cri-containerd-{ID}.scope", cri_bundle("container"), WEB),
        (f"system.slice/containerd.service/{POD_SLICE}:cri-containerd:{ID}", KUBELET, WEB),
        (f"kubepods/burstable/pod{UID}/{ID}", KUBELET, WEB),
        (f"{IN_SLICE}/crio-{ID}.scope", KUBELET, WEB),
        (f"kubepods/burstable/pod{UID}/crio-{ID}", KUBELET, WEB),
        (f"{IN_SLICE}/docker-{ID}.scope", docker(f"k8s_{WEB[2]}_{WEB[1]}_shop_{UID}_3"), WEB),
        (f"system.slice/docker-{ID}.scope", docker("web") | bundle(f"moby/{ID}"), ALONE),
        (
            f"docker/{ID}",
            docker("web", "srv/d") | {"etc/docker/daemon.json": '{"data-root": "/srv/d"}'},
            ALONE,
        ),
        (
            f"system.slice/nerdctl-{ID}.scope",
            bundle(f"default/{ID}", **{"nerdctl/name": "web"}),
            ALONE,
        ),
        ("default/web", bundle("default/web"), ALONE),
    ],
)
def test_a_layout(tmp_path, cgroup, files, name):
    found = tree_of(tmp_path, cgroup, files).walk()
    named = {each.path.decode(): each.container.name for each in found if each.container}

    assert named == {f"/{cgroup}": name, f"/{cgroup}/inner": name}


@pytest.mark.parametrize(
    ("cgroup", "files"),
    [
        (f"{IN_SLICE}/crio-conmon-{ID}.scope", KUBELET),
        (f"{IN_SLICE}/cri-containerd-{ID}.scope", cri_bundle("sandbox")),
        (f"{IN_SLICE}/docker-{ID}.scope", docker(f"k8s_POD_{WEB.pod}_shop_{UID}_0")),
        (f"docker/{ID}", {f"var/lib/docker/containers/{ID}/config.v2.json": '{"Name": "/w'}),
        (f"docker/{ID}", {f"var/lib/docker/containers/{ID}/config.v2.json": "[" * 10**5}),
        (f"docker/{ID}", {"etc/docker/daemon.json": '{"data-root": 7}'}),
    ],
)
def test_monitors_sandboxes_and_damaged_files_give_no_name(tmp_path, cgroup, files):
    assert tree_of(tmp_path, cgroup, files).container_names() == set()


def test_a_users_cgroup_cannot_take_a_pods_name(tmp_path):
    tree = tree_of(tmp_path, f"user.slice/{ID}", KUBELET)
    os.chown(tmp_path / "cgroups/user.slice", 1000, 1000)

    assert tree.container_names() == set()


def test_a_pods_cgroup_may_have_been_given_to_its_user(tmp_path):
    tree = tree_of(tmp_path, f"kubepods/{ID}", KUBELET)
    os.chown(tmp_path / "cgroups/kubepods" / ID, 65536, 65536)

    assert tree.container_names() == {WEB}


def test_a_link_among_the_hosts_files_stays_in_its_root(tmp_path):
    tree = tree_of(tmp_path, f"docker/{ID}", docker("web", "data/docker") | {"var/lib/x": ""})
    (tmp_path / "root/var/lib/docker").symlink_to("/data/docker")

    assert tree.container_names() == {ALONE}


@pytest.mark.parametrize(
    ("globs", "chosen"),
    [
        ({"pod": ("web-*",)}, {WEB}),
        ({"pod": ("*",)}, {WEB}),
        ({"pod": ("s*/*",)}, {WEB}),
        ({"pod": ("other/web-*", "web")}, set()),
        ({"container": ("*",)}, {WEB, ALONE}),
        ({"container": ("[w]eb",)}, set()),
        ({"container": ("web", "app-*")}, {WEB, ALONE}),
        ({"container": ("web",), "pod": ("web-*",)}, set()),
        ({"namespace": ("shop",)}, {WEB}),
    ],
)
def test_what_globs_choose(globs, chosen):
    assert set(filter(ContainerChoice(**globs).accepts, [WEB, ALONE, ContainerName()])) == chosen


def test_an_id_must_be_as_long_as_docker_shows_it():
    accepts = [ContainerChoice(container=(ID[:n],)).accepts(ALONE, ID) for n in (11, 12, 64)]

    assert accepts == [False, True, True]


@pytest.mark.parametrize("given", [{"pod": ("a/b/c",)}, {"pod": ("a/",)}, {"container": ("a/b",)}])
def test_a_name_that_cannot_match_is_refused(given):
    with pytest.raises(UsageError, match="is no"):
        Selectors(**given).resolve()


@pytest.mark.parametrize(
    ("glob", "matches"),
    [
        ("/system.slice/*.scope", True),
        ("/*/a-?.scope/inner", True),
        ("/**/a-*", True),
        ("/**/inner", True),
        ("/*.scope", False),
        ("/system.slice/a-?", False),
        ("/system.slice/[a]*", False),
        ("/*/*/*/*", False),
    ],
)
def test_a_cgroups_glob(glob, matches):
    assert is_within_glob(b"/system.slice/a-1.scope/inner", glob.encode()) == matches


@given(st.frozensets(st.integers(0, 40), min_size=1))
def test_a_list_of_cpus_reads_back(cpus):
    assert parse_cpus(cpus_text(cpus)) == cpus


def test_lists_of_cpus_as_people_type_them():
    assert parse_cpus(" 0 - 2, 8\n") == {0, 1, 2, 8}
    assert cpus_text({0, 1, 2, 8}) == "0-2,8"
    for text in ("", "1,", "-1", "2-1", "0-99999999999", "all", "1 2"):
        with pytest.raises(ValueError, match="a list of CPUs"):
            parse_cpus(text)
