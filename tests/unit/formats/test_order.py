import pytest

from tests.unit.formats.examples import APP, LIBC, MAIN, mixed_profile, native, profile_of, script
from tidprof.errors import TidprofError
from tidprof.formats.order import order_file


def test_only_real_symbols_are_listed_hottest_first():
    main, mangled = native("main"), native("ns::f(int)")._replace(symbol="_ZN2ns1fEi")
    profile = profile_of(
        (MAIN, [main, native("warm")], 3),
        (MAIN, [main, mangled, native("tiny")._replace(inlined=True)], 5),
        (MAIN, [main, native("puts@plt")], 9),
        (MAIN, [main, native("[app+0x10]")._replace(named=False)], 9),
        (MAIN, [main, native("copy"), native("memcpy", module=LIBC)], 90),
    )
    assert order_file(profile, None) == (APP.path, b"_ZN2ns1fEi\nwarm\nmain\ncopy\n")


@pytest.mark.parametrize("wanted", [LIBC.name, LIBC.path])
def test_a_module_is_chosen_by_name_or_path(wanted):
    assert order_file(mixed_profile(), wanted) == (LIBC.path, b"write\n")


def test_a_refusal_says_what_would_work():
    with pytest.raises(TidprofError, match=f"one of: {APP.path}, {LIBC.path}"):
        order_file(mixed_profile(), "libz.so")
    with pytest.raises(TidprofError, match="no native symbols"):
        order_file(profile_of((MAIN, [script("f", "")], 1)), None)
