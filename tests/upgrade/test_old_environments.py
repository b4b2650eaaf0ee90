"""Release 0.1.0 stored the whole environment of an agent."""

import pytest

from tests.agents.test_logins import SECRETS, SHOW, holding, log_in_with
from tests.support.waiting import until


@pytest.mark.slow
def test_it_still_launches_and_loses_only_the_copies_that_the_login_shell_makes_needless(
    machine, installation
):
    log_in_with(machine, "export NPM_TOKEN=hush-npm GH_TOKEN=hush-another")
    (machine.home / "tools").mkdir()
    (machine.home / "tools" / "tool").symlink_to(machine.bin / "true")
    (machine.runtime / "link").symlink_to(machine.home / "tools")
    env = SECRETS | {"PATH": f"{machine.runtime}/link:{machine.bin}"}
    machine.swarm("run", "-e", "shell", "-n", "a", "true", env=env)
    assert holding(machine.state, "hush-npm") == ["env.json"]

    installation.upgrade()
    machine.swarm("ls")
    stored = machine.folder() / "env.json"
    until(lambda: "hush-npm" not in stored.read_text())
    machine.reboot()
    assert machine.ask(f"tool && {SHOW}")["result"] == "-aws:-npm:-gh\n"
    assert holding(machine.state, "hush-npm") == []
