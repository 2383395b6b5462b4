import pytest

from tests.unit.formats.examples import KERNEL, LIBC, MAIN, native, profile_of, script, wait
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.model import CodeKind, Frame, Module

MODULES = {
    "py": Module("python3.13", "/usr/bin/python3.13"),
    "json": Module("_json.so", "/usr/lib/python3.13/lib-dynload/_json.so"),
    "node": Module("node", "/usr/bin/node"),
    "jvm": Module("libjvm.so"),
    "renamed": Module("my-service"),
    "uv": Module("libuv.so.1"),
    "z": Module("libz.so.1"),
    "c": LIBC,
}


def frame(word):
    """MODULE!NAME is native, and machinery if it ends in "~". Any other word is a script's."""
    module, _, name = word.rpartition("!")
    if word.startswith("[sleeping"):
        return wait()
    if module == "k":
        return Frame(name, CodeKind.KERNEL, KERNEL)
    if not module:
        return script(name, "")._replace(named=name != "?")
    found = native(name.rstrip("~").replace("+", " "), module=MODULES[module])
    return found._replace(named=name != "?", is_machinery=name.endswith("~"))


def shown(text, **options):
    frames = list(map(frame, text.split()))
    profile = FrameOptions(**options).for_files(profile_of((MAIN, frames, 3)))
    ((_, stack), weight), *others = profile.stacks.items()
    assert (weight.samples, others) == (3, [])
    return " ".join(each.function for each in stack.frames)


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ("py!_start c!__libc_start_main py!? py!eval~ f py!? py!list_sort g py!? py!?", "f g"),
        ("py!eval~ f json!scan py!PyDict_New c!malloc k!fault", "f malloc fault"),
        ("py!eval~ f py!? z!deflate", "f deflate"),
        ("z!main z!embed py!eval~ f", "main embed f"),
        ("py!eval~ f py!alloc py!gc_collect_main py!? py!visit", "f gc_collect_main ? visit"),
        ("f py!gc_collect_main py!eval~ finalise py!?", "f gc_collect_main finalise"),
        ("c!clone3 py!? py!PyMem_Free", "clone3 ? PyMem_Free"),
        ("py!eval~ py!eval~ k!fault", "eval eval fault"),
        ("py!main py!eval~ ? py!?", "main ? ?"),
        ("node!uv_run node!SSL_read node!Builtins_JSEntry~ f node!node::Hash node!sha1", "f sha1"),
        (
            "f node!v8::Alloc node!(garbage+collector) node!v8::Scavenge",
            "f (garbage collector) v8::Scavenge",
        ),
        ("c!start_thread jvm!Thread::run f jvm!JVM_Sleep c!futex [sleeping]", "f futex [sleeping]"),
        ("c!clone3 uv!uv_run node!Builtins_JSEntry~ f uv!uv_fs_read c!read", "f read"),
        ("py!eval~ f uv!uv_run", "f uv_run"),
        ("renamed!run renamed!eval~ f renamed!helper", "f"),
    ],
)
def test_what_is_the_interpreters(stack, expected):
    assert shown(stack, hide_interpreter=True) == expected


def test_hiding_native_code_leaves_a_native_stack_as_it_is():
    stack = "py!eval~ f z!deflate c!write k!vfs [sleeping]"
    assert shown(stack, hide_native=True) == "f [sleeping]"
    assert shown("z!main c!write k!vfs", hide_native=True) == "main write vfs"


def test_hiding_the_kernel_loses_no_time():
    assert shown("z!main c!write k!vfs [sleeping]", hide_kernel=True) == "main write [sleeping]"
    assert shown("k!kthread k!work", hide_kernel=True) == "[kernel]"


def test_files_hold_all_frames_and_people_start_without_the_interpreters():
    profile = profile_of((MAIN, [frame("py!?"), frame("f")], 1))
    assert FrameOptions().for_files(profile) is profile
    assert FrameOptions(all_frames=True).for_people(profile) is profile
    assert [len(stack.frames) for _, stack in FrameOptions().for_people(profile).stacks] == [1]
