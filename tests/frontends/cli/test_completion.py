"""Completion, by pressing Tab in real shells."""

import pytest

from tests.support.namespaces import system_program
from tests.support.needs import need

LOADING = {
    "bash": "source <(swarm completion bash)",
    "zsh": "swarm completion zsh > _swarm; fpath+=($PWD); autoload -U compinit; compinit -u",
    "fish": "swarm completion fish | source",
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", LOADING)
def test_tab_completes_verbs_flags_and_names(machine, shell):
    need(shell)
    need("tmux")
    machine.spawn(name="login-fix")
    machine.call("job.add", name="nightly", agent="login-fix", cron="@yearly", prompt="true")
    (machine.home / ".zshrc").touch()
    machine.spawn(terminal=True, env=machine.env | {"SHELL": system_program(shell)})
    machine.ask(f"{LOADING[shell]}; printf 'load%s\\n' ed")
    machine.shows("loaded")
    for typed, completed in (
        ("swarm appr", "swarm approve"),
        ("swarm run --perm", "swarm run --permissions"),
        ("swarm logs -f log", "swarm logs -f login-fix"),
        ("swarm stop a lo", "swarm stop a login-fix"),
        ("swarm job run ni", "swarm job run nightly"),
        ("swarm job add x --agent l", "swarm job add x --agent login-fix"),
    ):
        machine.press("C-u", typed, "Tab")
        machine.shows(completed)


def test_asking_for_names_starts_no_daemon(machine):
    assert machine.swarm("completion", "bash", "--names", "agent").stdout == ""
    assert machine.processes() == []
