"""Named targets, and changing them under a running agent."""

import time

import pytest

from tests.live.recording import count
from tests.live.running import run_tidprof
from tests.live.sampled_time import about
from tests.live.service.serving import serving
from tests.live.service.workers import Worker, own_cgroup, unique_name

CPU = "tidprof_thread_cpu_seconds_total"
SAMPLES = "tidprof_samples_total"


@pytest.fixture
def config(tmp_path):
    return tmp_path / "tidprof.toml"


def settled(served):
    time.sleep(0.5)
    return served.scrape()


def test_overlapping_targets_each_count_and_a_profile_counts_once(config):
    name = unique_name()
    config.write_text(
        f'[targets.by_name]\nprocess = "{name}"\nlabels = {{ team = "a \\"b\\"" }}\n'
        f'[targets.by_unit]\nunit = "{name}"\n[targets.absent]\nprocess = "{unique_name()}"\n'
    )
    with own_cgroup() as root, serving("--config", config, "-F", 499) as served:
        (unit := root / f"{name}.service").mkdir()
        with Worker(name, unit) as both, Worker("other", unit) as one:
            both.do("first 0.3")
            one.do("second 0.3")
            scrape = settled(served)
        whole, narrow = served.folded("last=1m"), served.folded("last=1m&target=by_name")
    assert scrape.by("process", CPU, team='a "b"') == {name: pytest.approx(0.3, abs=0.01)}
    assert scrape.total(CPU, target="by_unit") == pytest.approx(0.6, abs=0.03)
    assert scrape.by("target", "tidprof_target_processes") == {
        "by_name": 1,
        "by_unit": 2,
        "absent": 0,
    }
    assert count(whole, lambda line: line.holds("first")) in about(0.3, 499)
    assert {line.process for line in narrow} == {name}


def test_a_reload_keeps_counters_and_orphans_and_counts_newcomers_from_then_on(config):
    with Worker() as kept, Worker("gone") as gone, Worker("new") as new:
        kept_text = f"[targets.kept]\npid = {kept.pid}\nchildren = true\n"
        config.write_text(f"[targets.gone]\npid = {gone.pid}\n{kept_text}")
        with serving("--config", config) as served:
            kept.do("orphan")
            for worker in (kept, gone, new):
                worker.do("first 0.3")
            config.write_text(f"{kept_text}[targets.new]\npid = {new.pid}\n")
            assert "reloaded" in served.reload()
            before = served.scrape()
            for worker in (kept, gone, new):
                worker.do("second 0.3")
            after = settled(served)
            assert served.get("/profile?target=gone").status == 400
            assert {line.process for line in served.folded("")} == {"phases", "orphan", "new"}
    assert after.by("target", CPU).keys() == {"kept", "new"}
    assert after.total(CPU, target="kept", process="phases") == pytest.approx(0.6, abs=0.02)
    assert after.by("process", CPU, target="new") == {"new": pytest.approx(0.3, abs=0.01)}
    assert after.total(CPU, process="orphan") > before.total(CPU, process="orphan") + 0.02


def test_no_sample_goes_astray_while_all_the_bits_change_hands(config):
    names = {"left": unique_name(), "right": unique_name()}
    steady = unique_name()

    def write(lap):
        order = sorted(names, reverse=lap % 2 == 1)
        config.write_text(
            "".join(
                f'[targets.{side}{number}]\nprocess = "{names[side]}"\nexclude_thread = "x{lap}"\n'
                for side in order
                for number in range(31)
            )
            + f'[targets.steady]\nprocess = ["{steady}", "{names["left"]}"]\n'
            + f'exclude_thread = "{names["left"]}"\n'
        )

    write(0)
    with (
        Worker(names["left"]) as left,
        Worker(names["right"]) as right,
        Worker(steady) as third,
        serving("--config", config, "-F", 999) as served,
    ):
        left.send("first 600")
        right.send("first 600")
        third.send("first 0.5")
        for lap in range(1, 12):
            write(lap)
            assert "reloaded" in served.reload()
            time.sleep(0.05)
        third.await_line("done")
        scrape = settled(served)
    for sample in scrape.select(SAMPLES) + scrape.select(CPU):
        side = sample.labels["target"].rstrip("0123456789")
        assert sample.labels["process"] == names.get(side, steady)
    assert len(scrape.select(SAMPLES)) == 63
    assert scrape.total(SAMPLES, target="steady") in about(0.5, 999)
    assert scrape.total(CPU, target="steady") == pytest.approx(0.5, abs=0.01)


def test_a_bad_file_leaves_the_old_config_running(config):
    with Worker() as worker:
        config.write_text(good := f"[targets.a]\npid = {worker.pid}\n")
        with serving("--config", config) as served:
            config.write_text(f"{good}thraed = 'x'\n")
            assert "line 3: targets.a.thraed" in served.reload()
            worker.do("first 0.2")
            scrape = served.scrape_until(lambda scrape: scrape.total(CPU, target="a") >= 0.2)
            assert scrape.total("tidprof_config_last_reload_successful") == 0
            assert "thraed" in served.get("/").text

            # The process that the id stood for has ended, which is no fault of the file's.
            worker.process.kill()
            worker.finish()
            config.write_text(f"frequency = 5\n{good}")
            assert "reloaded" in served.reload()
            assert served.scrape().total("tidprof_config_last_reload_successful") == 1
    assert "a change of frequency takes a restart" in served.tidprof.stderr


def test_check_validates_and_creates_nothing(config):
    text = '[auth]\r\ntoken_file = "token"\r\n[targets.a]\r\nprocess = "a"\r\n'
    config.write_bytes(b"\xef\xbb\xbf" + text.encode())
    result = run_tidprof("serve", "--check", "--config", config)
    assert (result.status, result.stdout) == (0, f"{config} is valid. Targets: a\n")
    assert list(config.parent.iterdir()) == [config]

    config.write_text("[targets.a]\npid = 99999999\n")
    result = run_tidprof("serve", "--check", "--config", config)
    assert result.status == 1
    assert "targets.a: there is no process 99999999" in result.stderr
