from xml.etree import ElementTree

import pytest

from tests.consumers.svg import opened, shown_boxes
from tests.unit.formats.examples import (
    HOSTILE_NAMES,
    MAIN,
    hostile_profile,
    mixed_profile,
    native,
    profile_of,
    waiting_profile,
)
from tidprof.formats.svg import flame_tree
from tidprof.formats.svg import writer as svg
from tidprof.profile.comparison import compare
from tidprof.viewer import diff_svg


def test_widths_tooltips_and_zoom(tmp_path):
    (path := tmp_path / "a.svg").write_bytes(svg.render(mixed_profile()))
    with opened(path) as page:
        boxes = shown_boxes(page)
        page.locator(".box", has_text="run").click()
        zoomed = shown_boxes(page)
        page.keyboard.press("Escape")
        assert shown_boxes(page) == boxes
    shares = [boxes[name].share for name in ("main", "render", "hash", "[cut: no_rule]")]
    assert shares == [0.6, 0.4, 0.2, 0.1]
    assert boxes["render"].details == "40.00%, 0.40 s\n/srv/app.js:10"
    assert {name: box.share for name, box in zoomed.items()} == dict.fromkeys(
        ("all", "main", "run", "render"), 1
    )


def test_hostile_names_stay_text_inside_their_boxes(tmp_path):
    profile = hostile_profile()
    profile.stacks |= profile_of((MAIN, [native("]]>\uffff")], 1)).stacks
    (path := tmp_path / "a.svg").write_bytes(svg.render(profile))
    with opened(path) as page:
        boxes = shown_boxes(page)
    assert set(boxes) == {"all", r"]]>\xef\xbf\xbf", *HOSTILE_NAMES}
    assert all(box.label and box.label_fits for box in boxes.values())


@pytest.mark.parametrize(("profile", "count"), [(profile_of(), 1), (waiting_profile(), 12)])
def test_empty_and_waiting_profiles_are_drawn(profile, count):
    assert len(ElementTree.fromstring(svg.render(profile)).findall("{*}g")) == count


def test_the_narrowest_boxes_go_first(monkeypatch):
    monkeypatch.setattr(flame_tree, "MAX_BOXES", 3)
    names = [box.function.name for box in flame_tree.boxes([mixed_profile()])]
    assert names == ["all", "main", "run"]


def test_a_difference_is_red_blue_and_grey(tmp_path):
    def profile(**samples):
        return profile_of(*((MAIN, [native(name)], count) for name, count in samples.items()))

    hostile = HOSTILE_NAMES[0]
    comparison = compare(
        profile(gone=400, steady=500, **{hostile: 100}), profile(steady=1020, **{hostile: 980})
    )
    (path := tmp_path / "a.svg").write_bytes(diff_svg.render(comparison, [hostile]))
    with opened(path) as page:
        boxes = shown_boxes(page)
        page.locator(".box", has_text="gone").click()
        assert set(shown_boxes(page)) == {"all", "gone"}
    assert boxes[hostile].red > boxes[hostile].blue + 100
    assert boxes["gone"].blue > boxes["gone"].red + 100
    assert boxes["gone"].share == 0.2
    assert abs(boxes["steady"].red - boxes["steady"].blue) < 10
    assert boxes["steady"].details.endswith("+1.00 points, within sampling noise")
