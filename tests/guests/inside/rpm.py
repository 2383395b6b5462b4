"""The life of the RPM, in order, under the real rpm and systemd."""

import subprocess
from pathlib import Path

from tests.guests.inside.layout import HOME
from tests.guests.inside.machine import SAMPLES, Agent, output_of, run, wait_for
from tests.live.recording import count
from tests.live.running import Running

RPM = HOME / "tidprof.rpm"
CONFIG, TOKEN = Path("/etc/tidprof/tidprof.toml"), Path("/var/lib/tidprof/token")


def shown(name):
    return output_of("systemctl", "show", "--value", "-p", name, "tidprof").strip()


def test_it_asks_for_nothing_that_a_minimal_system_lacks():
    needs = output_of("rpm", "--query", "--package", "--requires", RPM).splitlines()

    assert {each for each in needs if not each.startswith(("rpmlib(", "config("))} == {
        *("/bin/kill", "/bin/sh", "glibc >= 2.28")
    }
    assert ".so" not in output_of("rpm", "--query", "--package", "--provides", RPM)


def test_once_installed_and_started_it_profiles_itself():
    # Debian's rpm knows of no installed package, not even glibc.
    run("rpm", "--install", "--nodeps", RPM)
    run("systemctl", "enable", "--now", "tidprof")
    agent = Agent("127.0.0.1:9947", TOKEN.read_text())
    wait_for(lambda: agent.scrape().total(SAMPLES, target="tidprof") > 20)

    assert count(agent.stacks("last=10m"), lambda line: line.holds("Py_BytesMain")) > 0
    assert output_of("rpm", "--verify", "--nodeps", "tidprof") == ""


def test_under_the_units_confinement_it_finds_a_containers_name():
    container_id = "c" * 64
    (place := Path("/var/lib/docker/containers", container_id)).mkdir(parents=True, mode=0o700)
    (place / "config.v2.json").write_text('{"Name": "/web"}')
    CONFIG.write_text(CONFIG.read_text() + '[targets.web]\ncontainer = "web"\n')
    run("systemctl", "reload", "tidprof")
    scope = "systemd-run", "--scope", f"--unit=docker-{container_id}"
    with Running(*scope, "sh", "-c", "while :; do :; done"):
        agent = Agent("127.0.0.1:9947", "")
        wait_for(lambda: agent.scrape().total(SAMPLES, target="web", container="web") > 0)


def test_an_upgrade_keeps_the_config_and_restarts_the_agent():
    CONFIG.write_text("frequency = 19\n" + CONFIG.read_text())
    token = TOKEN.read_text()
    run("rpm", "--upgrade", "--nodeps", "--replacepkgs", RPM)

    assert "sampling at 19 Hz" in shown("StatusText")
    assert shown("UnitFileState") == "enabled"
    assert TOKEN.read_text() == token


def test_removal_stops_it_and_keeps_the_config_and_the_history():
    run("rpm", "--erase", "tidprof")

    assert subprocess.run(["pgrep", "--full", "tidprof serve"]).returncode == 1
    assert not Path("/usr/lib/tidprof").exists()
    assert "frequency = 19" in Path(f"{CONFIG}.rpmsave").read_text()
    assert TOKEN.exists()
