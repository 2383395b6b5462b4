import json

from tests.consumers import speedscope as application
from tests.unit.formats.examples import MAIN, crowd_profile, mixed_profile, native, profile_of
from tidprof.formats import speedscope
from tidprof.profile.model import Tick


def test_speedscope_shows_the_same_times(tmp_path):
    path = tmp_path / "a.speedscope.json"
    path.write_bytes(speedscope.render(mixed_profile()))
    with application.opened(path) as page:
        everything = application.function_table(page)
        page.keyboard.press("n")
        page.get_by_text("(2/3)").wait_for()
        main_thread = application.function_table(page)
    assert everything["render"] == ("400.00ms", "400.00ms")
    assert everything["work"] == ("300.00ms", "0.00ns")
    assert everything["[cut: no_rule]"][0] == "100.00ms"
    assert main_thread["vfs_write"] == ("200.00ms", "200.00ms")
    assert "work" not in main_thread


def test_a_thread_is_in_time_order():
    profile = profile_of((MAIN, [native("a")], 3), (MAIN, [native("b")], 1))
    a, b = profile.stacks
    profile.timeline = [Tick(at, 10, *key) for at, key in [(3, a), (2, b), (0, a), (1, a)]]
    (view,) = json.loads(speedscope.render(profile))["profiles"]
    assert (view["samples"], view["weights"]) == ([[0], [1], [0]], [20, 10, 10])


def test_a_crowd_shares_an_entry():
    (view,) = json.loads(speedscope.render(crowd_profile(500)))["profiles"]
    assert (view["name"], view["endValue"]) == ("pool (app)", 5 * 10**9)
