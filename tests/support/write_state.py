"""`python -m tests.support.write_state NAME` keeps a state folder of this version in tests/states/.

Write one for each release that changes what is stored. Never change one that is there.
Snapshots and unmerged work are in git, so the repository and its worktrees are kept too, in an
archive. They name each other by whole paths, and `root.txt` says where they were.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import puppet
from tests.support.machine import CHECKOUT, Machine
from tests.support.namespaces import Namespace
from tests.support.waiting import until

SETTINGS = """\
[lifecycle]
idle_linger = 0

[limits]
max_working = 4

[profiles.team]
env = { TEAM = "1" }
"""
COSTLY = (
    "done(result='paid', model_usage_since_last_result={'m': {'inputTokens': 9, 'costUSD': 2}})"
)
LEFT_OUT = ("run", "worktrees", "daemon.*", "*.lock", "lock", "tmux.conf")


def live_a_day(machine):
    puppet.install(machine)
    machine.configure(SETTINGS)
    machine.swarm("relay", "add", "desk", "--kind", "command", "/bin/true")
    machine.swarm("relay", "add", "hook", "http://127.0.0.1:9/")
    machine.swarm("relay", "pause", "hook")

    def spawn(name, prompt, **params):
        machine.spawn(prompt, name, **{"cwd": "/"} | params)
        machine.call("turn.wait", agent=name, or_blocked=True)

    plain = {"env": {"PATH": "/usr/bin:/bin", "HOME": "/"}}
    spawn("script", "export KEPT=yes; echo héllo", key="k", scope="s", profile="team", **plain)
    machine.ask("exit 3", "script")
    spawn("parent", "swarm run -e shell -n child true", threading="multi")
    spawn("capped", COSTLY, engine="claude", max_usd=1, model="m", permissions="edits")
    machine.send("done()", "capped")
    spawn("cut", "say('half'); ask('1', 'make')", engine="claude", request_timeout=10**8)
    spawn("pane", "true", terminal=True)
    machine.swarm("stop", "pane")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    machine.run("git", "init", "-q", "--template=", "--initial-branch=main")
    machine.run("git", *identity, "commit", "-qm", "first", "--allow-empty")
    spawn("branch", "touch new", cwd=str(machine.work), worktree=True)
    for name, agent in (("nightly", "script"), ("skipped", "pane")):
        job = {"agent": agent, "cron": "30 2 * * *", "tz": "Europe/Berlin", "timeout": 60}
        machine.call("job.add", name=name, prompt="echo night", **job)
        machine.call("job.run", job=name)
        machine.call("job.update", job=name, paused=True)
    until(lambda: machine.call("job.history", job="nightly")["runs"][0]["ended_at"])
    for name in ("script", "parent", "child", "branch", "capped"):
        machine.reaches(name, pid=None)
    until(lambda: machine.call("relay.list")["relays"][0]["backlog"] == 0)


def carry_goals_and_go_back(machine):
    """What stored format 2 added."""

    def spawn(name, prompt, **params):
        machine.spawn(prompt, name, worktree=True, **params)
        machine.swarm("wait", "--or-blocked", name, status=None)

    spawn("landed", "echo 1 > landed", check="git diff --check", land="merge", scope="night")
    spawn("unchecked", "echo 2 > unchecked", check='test -f "$HOME/mended"', land="merge")
    machine.spawn("cat unchecked > later", "later", after=["unchecked"], land="merge")
    spawn("undone", "echo first > note")
    for word in ("second", "third"):
        machine.ask(f"echo {word} > note", "undone")
    machine.call("agent.undo", agent="undone")
    machine.swarm("fork", "-d", "-n", "forked", "--turn", "t1", "undone")
    spawn("archived", "echo shelved | tee shelf")
    machine.swarm("archive", "archived")
    rules = {"allow": ["pytest *"], "deny": ["git push *"]}
    spawn("ruled", "ask('1', 'make test'); hear(); done(result='made')", engine="claude", **rules)
    machine.swarm("approve", "--always=make *", "ruled")
    machine.wait(name="ruled")
    machine.swarm("job", "add", "fresh", "--cron", "@yearly", "-e", "shell", "--check", "true", ":")
    machine.swarm("job", "pause", "fresh")
    for name in ("landed", "unchecked", "undone", "forked", "ruled"):
        machine.reaches(name, pid=None, state="asleep")
    until(lambda: machine.call("relay.list")["relays"][0]["backlog"] == 0)


def as_clients_see_it(machine):
    agents = machine.call("agent.list", all=True)["agents"]
    jobs = machine.call("job.list")["jobs"]
    return {
        "agents": {agent["name"]: agent for agent in agents},
        "turns": {agent["name"]: machine.turns(agent["name"]) for agent in agents},
        "events": {agent["name"]: machine.events(agent["name"]) for agent in agents},
        "jobs": jobs,
        "runs": [machine.call("job.history", job=job["name"])["runs"] for job in jobs],
        "relays": machine.call("relay.list")["relays"],
    }


def main(name):
    folder, network = CHECKOUT / "tests" / "states" / name, Namespace()
    with tempfile.TemporaryDirectory(prefix="swarm-", dir="/tmp") as root:
        machine = Machine(Path(root), network.enter)
        try:
            live_a_day(machine)
            carry_goals_and_go_back(machine)
            seen = as_clients_see_it(machine)
        finally:
            machine.close()  # As a power cut would, with `cut` in the middle of its turn.
            network.close()
        shutil.copytree(machine.state, folder / "state", ignore=shutil.ignore_patterns(*LEFT_OUT))
        with tarfile.open(folder / "git.tar.gz", "w:gz") as archive:
            for kept in ("work", "state/worktrees"):
                archive.add(machine.root / kept, kept)
    (folder / "root.txt").write_text(root + "\n")
    (folder / "seen.json").write_text(json.dumps(seen) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
