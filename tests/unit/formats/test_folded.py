from tests.unit.formats.examples import MAIN, hostile_profile, mixed_profile, native, profile_of
from tidprof.formats.folded import writer as folded
from tidprof.profile.model import Stack, Thread


def lines_of(profile):
    return folded.render(profile).decode().splitlines()


def test_lines_are_merged_sorted_and_marked():
    assert lines_of(mixed_profile()) == [
        "app;main;main;run;render_[j] 40",
        "app;main;main;write;vfs_write_[k] 20",
        "app;worker;[cut: no_rule];[unknown jit]_[j];[libc.so.6+0x2f00] 10",
        "app;worker;work;hash 20",
        "app;worker;work;work;write;vfs_write_[k] 10",
    ]


def test_names_cannot_add_fields_or_lines():
    fields = lines_of(hostile_profile())[0].split(";")
    assert fields[:2] == ["a:b\"'", r'<i>:\x0a\xff"q"']
    assert fields[5] == r"""semi:colon 'and' "quotes"\x0a\xfe\x1b[2J"""
    assert len(fields) == 9


def test_empty_names_and_empty_stacks_stay_visible():
    profile = profile_of((Thread(1, 1, "", " "), [native("")], 1), (MAIN, Stack((), "fault"), 2))
    assert lines_of(profile) == ["[no name];[no name];[no name] 1", "app;main;[cut: fault] 2"]


def test_other_modes_weigh_in_microseconds():
    profile = profile_of((MAIN, [native("wait")], 3))
    profile.mode = "off-cpu"
    assert lines_of(profile) == ["app;main;wait 30000"]


def test_an_empty_profile_is_an_empty_file():
    assert folded.render(profile_of()) == b""
