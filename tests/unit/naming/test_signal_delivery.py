from types import SimpleNamespace

import pytest

from tests.unit.elf.programs import build, load, nm
from tidprof.naming.signal_delivery import is_half_delivered

SOURCE = """
#include <signal.h>
void handler(int number) { raise(number); }
int main(void) { signal(SIGINT, handler); return 0; }
"""
BIAS = 0x10000
DELIVERING = ("el0t_64_sync", "el0_svc", "do_notify_resume")


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    path = build(tmp_path_factory.mktemp("a"), "-static", source=SOURCE)
    region = SimpleNamespace(binary=SimpleNamespace(module=load(path)), bias=BIAS)
    program, symbols = SimpleNamespace(region_at=lambda _: region), nm(path)

    def judge(kernel, *places):
        addresses = [BIAS + symbols[name][0] + offset for name, offset in places]
        frames = [SimpleNamespace(function=name) for name in kernel]
        return is_half_delivered(program, frames, addresses)

    return judge


def test_a_handler_with_the_old_link_register(judge):
    assert judge(DELIVERING, ("handler", 0), ("main", 8))


def test_a_handler_that_is_ready_to_run(judge):
    assert not judge(DELIVERING, ("handler", 0), ("__restore_rt", 0))


def test_a_thread_that_has_yet_to_be_turned(judge):
    assert not judge(DELIVERING, ("raise", 4), ("main", 8))


@pytest.mark.parametrize(
    "kernel", [("el0t_64_sync", "do_page_fault"), ("do_syscall_64", "handle_signal")]
)
def test_other_work_of_the_kernel_and_other_machines(judge, kernel):
    assert not judge(kernel, ("handler", 0), ("main", 8))
