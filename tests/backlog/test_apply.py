"""`swarm apply`, and the verbs that take a scope."""

import json
import unicodedata
from types import SimpleNamespace

import pytest

from tests.end_to_end.test_crashes import start_daemon
from tests.support.waiting import until
from trio_swarm.client import SwarmError
from trio_swarm.frontends.cli.backlog_file import BacklogFile

slow = pytest.mark.slow
HERE = SimpleNamespace(host=None)
TWO = (
    """engine = "shell"
check = "true"
land = "merge"

[tasks.api]
after = ["schéma"]
prompt = """
    + '''"""
cp table served
echo café >> served
"""

[tasks."schéma"]
prompt = "echo orders > table"
'''
)


def names(machine):
    return [agent["name"] for agent in machine.call("agent.list")["agents"]]


def read(tmp_path, data):
    (tmp_path / "night.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return BacklogFile(str(tmp_path / "night.toml")).tasks(HERE)


@slow
def test_a_backlog_runs_in_order_and_applying_it_again_creates_only_what_is_new(
    machine, repo, apply
):
    plan = apply(TWO, "--dry-run").stdout
    assert [line.split() for line in plan.splitlines()[1:3]] == [
        ["1", "schéma", "shell"],
        ["2", "api", "shell", "schéma"],
    ]
    assert "check        true" in plan
    assert "permissions  all\n  script       echo orders > table" in plan
    assert names(machine) == []
    ran = apply(TWO)
    assert (repo.top / "served").read_text() == "orders\ncafé\n"
    assert "api     waiting             waiting for schéma" in ran.stderr
    assert machine.agent("api")["scope"] == "night"

    machine.swarm("archive", "--scope", "night")
    more = TWO.replace("orders", "items") + '[tasks.docs]\nafter = "api"\nprompt = "cp served docs"'
    ran = apply(more)
    assert "schéma has changed in the file" in ran.stderr
    assert (names(machine), (repo.top / "docs").read_text()) == (["docs"], "orders\ncafé\n")
    tasks = json.loads(apply(more, "--json").stdout)["tasks"]
    assert [task["status"] for task in tasks] == ["changed", "unchanged", "unchanged"]


@slow
def test_it_exits_by_the_worst_and_a_task_that_is_made_again_is_waited_for(machine, repo, apply):
    bad = TWO.replace("echo orders > table", "false") + '[tasks.fine]\nprompt = "touch fine"'
    assert "It depends on schéma, which failed" in apply(bad, status=1).stdout
    machine.swarm("wait", "--scope", "night", status=1)
    digest = machine.swarm("digest", "--scope", "night").stdout
    assert "swarm logs schéma; swarm retry schéma" in digest
    assert "1 landed, 1 failed, 1 not started" in digest
    assert "Left out schéma" in machine.swarm("rm", "--scope", "night", status=1).stderr
    machine.swarm("rm", "schéma")
    apply(TWO)
    assert (repo.top / "served").exists()


@slow
def test_a_task_that_waited_for_a_place_starts_from_what_has_landed_meanwhile(machine, repo, apply):
    machine.configure("[limits]\nmax_working = 1\n")
    machine.spawn(f"until [ -e {machine.root}/go ]; do sleep 0.05; done")
    apply('[tasks.b]\nengine = "shell"\nprompt = "ls later"', "-d")
    repo.commit({"later": ""})
    (machine.root / "go").touch()
    machine.swarm("wait", "--scope", "night")
    assert machine.agent("b")["goal"]["stage"] == "passed"


@slow
def test_scope_means_exactly_its_agents_and_merges_none_that_has_failed(machine, repo, apply):
    repo.agent("touch outside", name="outside")
    tasks = (
        '[tasks.good]\nprompt = "touch good"\n[tasks.bad]\nprompt = "touch bad"\ncheck = "false"'
    )
    apply(f'engine = "shell"\n{tasks}', status=1)
    assert "Left out bad" in machine.swarm("merge", "--scope", "night", status=1).stderr
    assert repo.git("diff", "--name-only", "main^", "main") == "good"
    assert len(machine.json("stop", "--scope", "night")["agents"]) == 2
    machine.swarm("rm", "--scope", "night")
    assert names(machine) == ["outside"]
    assert "No agent has the scope" in machine.swarm("rm", "--scope", "night", status=1).stderr
    for words in (["rm"], ["rm", "--scope", ""], ["rm", "--scope", "night", "outside"]):
        assert "either AGENT or --scope" in machine.swarm(*words, status=2).stderr


@slow
def test_what_only_the_daemon_can_tell_is_refused_with_the_task_and_the_line(machine, repo, apply):
    machine.spawn(name="taken")
    for text, said in {
        TWO + 'after = ["api"]': "task api: There is a cycle: api waits for schéma waits for api.",
        TWO.replace(
            '["schéma"]', '["schema"]'
        ): ":6: task api: There is no task or agent 'schema'. Did",
        TWO + 'engine = "codex"': ":12: task schéma: ",
        TWO + '[tasks.taken]\nprompt = "true"': ":14: task taken: There is already an agent",
        TWO + '[tasks."a b"]\nprompt = "true"': ":14: task a b: 'a b' cannot be a name",
        TWO + 'base = "nowhere"': ":12: task schéma: ",
    }.items():
        assert said in apply(text, status=1).stderr
    assert (names(machine), repo.branches()) == (["taken"], ["main"])


@slow
def test_a_daemon_that_dies_while_it_creates_them_leaves_none(machine, repo):
    daemon = start_daemon(machine, "created", 3)
    until(lambda: (machine.state / "run" / "daemon.sock").exists())
    task = {"cwd": str(repo.top), "engine": "shell", "prompt": "true"}
    asked = {"tasks": [task | {"name": f"t{n}"} for n in range(5)], "env": machine.env, "key": "k"}
    assert machine.refusal("backlog.apply", **asked).code == "CONNECTION_LOST"
    daemon.wait(60)
    assert len(list((machine.state / "agents").iterdir())) == 3
    assert (names(machine), list((machine.state / "agents").iterdir())) == ([], [])
    for _ in range(2):
        assert {it["status"] for it in machine.call("backlog.apply", **asked)["tasks"]} == {"new"}
    assert len(names(machine)) == 5


@pytest.mark.parametrize(
    "saved",
    [
        TWO.replace("\n", "\r\n").encode(),
        TWO.encode("utf-8-sig"),
        TWO.replace(
            '"schéma"]\nprompt = "e', unicodedata.normalize("NFD", '"schéma"]\nprompt = "e')
        ),
    ],
    ids=["crlf", "byte-order mark", "decomposed accent"],
)
def test_a_backlog_as_people_save_it_reads_the_same(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, TWO)


def test_the_keys_are_the_flags_of_run_and_rules_add_up(tmp_path):
    top = 'deny = "git push *"\ntimeout = "2h"\nmax_usd = 2.5\nengine = "pi"\nsandbox = true\n'
    own = (
        'deny = ["rm *"]\nengine = ["claude", "codex"]\nsandbox = false\nat = 2027-01-05T22:00:00Z'
    )
    (task,) = read(tmp_path, f'{top}[tasks.a]\nprompt = "-"\n{own}')
    assert task | {"cwd": "", "revision": "", "at": task["at"][:4]} == {
        "name": "a",
        "scope": "night",
        "prompt": "-",
        "cwd": "",
        "revision": "",
        "at": "2027",
        "deny": ["git push *", "rm *"],
        "engine": "claude,codex",
        "sandbox": False,
        "timeout": 7200,
        "max_usd": 2.5,
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TWO + 'chek = "x"', ":14: task schéma: chek: There is no such key. Did you mean check?"),
        (TWO.replace("check", "chek"), ":2: chek: There is no such key."),
        (TWO.replace("cp table", "tries = 0\n") + "tries = 0", ":15: task schéma: tries: it must"),
        (TWO + 'sandbox = "yes"', ":14: task schéma: sandbox: It must be true or false."),
        (TWO + 'land = "rebase"', ":14: task schéma: land: there is no landing"),
        (TWO + "[tasks.empty]\n", ":14: task empty: It has no prompt."),
        ('[tasks]\napi = "Do it"', ":2: task api: A task is a table"),
        ('[task.api]\nprompt = "Do it"', ":1: task: There is no such key. Did you mean tasks?"),
        ("", ":1: A backlog needs tasks"),
        (TWO + "[tasks.api]", "line 14"),
        (TWO.encode("latin-1"), ":6: This is not UTF-8."),
        (TWO.encode("utf-16"), ":1: This is not UTF-8."),
    ],
    ids=range(12),
)
def test_a_slip_is_refused_with_the_task_and_the_line(tmp_path, text, said):
    with pytest.raises(SwarmError) as refusal:
        read(tmp_path, text)
    assert said in refusal.value.message
