"""Installing this .deb over that of the last release."""

import time
from pathlib import Path

from tests.guests.inside.layout import HOME, PACKAGE
from tests.guests.inside.machine import SAMPLES, Agent, output_of, run, wait_for
from tests.live.recording import count
from tidprof import __version__

CONFIG, TOKEN = Path("/etc/tidprof/tidprof.toml"), Path("/var/lib/tidprof/token")
# What apt does where nobody can be asked about a config that both sides have changed.
INSTALL = ("dpkg", "--force-unsafe-io", "--force-confdef", "--force-confold", "--install")


def test_the_config_the_token_and_the_history_stay():
    run(*INSTALL, HOME / "released.deb")
    CONFIG.write_text("frequency = 19\n" + CONFIG.read_text().replace(".tidprof]", ".mine]"))
    run("systemctl", "restart", "tidprof")
    config, agent = CONFIG.read_text(), Agent("127.0.0.1:9947", TOKEN.read_text())
    wait_for(lambda: agent.scrape().total(SAMPLES, target="mine") > 20)
    end = round(time.time())
    time.sleep(25)  # until the chunks of that period have ended
    period = f"target=mine&from={end - 600}&to={end}"
    before = agent.stacks(period)

    run(*INSTALL, PACKAGE)

    scrape = wait_for(lambda: (s := agent.scrape()).total(SAMPLES, target="mine") > 5 and s)
    assert scrape.select("tidprof_build_info", version=__version__)
    assert CONFIG.read_text() == config
    assert count(agent.stacks(period)) == count(before) > 0
    assert {path.name for path in Path("/usr/lib/tidprof").iterdir()} == {"lib", "libexec"}
    assert "python3" not in output_of("dpkg-query", "--show", "-f${Depends}", "tidprof")
