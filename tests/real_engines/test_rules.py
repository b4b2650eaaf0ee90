"""Rules mean the same on each real engine."""

import json

import pytest

from tests.real_engines.test_asking_codex_and_gemini import server
from tests.real_engines.test_codex import script
from tests.support.engines import NAMES
from tests.support.needs import need


@pytest.fixture(params=NAMES)
def engine(request, model):
    return model.install(request.param)


def decisions(machine):
    return [(it["outcome"], it["rules"]) for it in machine.events(type="request.closed")]


def is_asked(machine, prompt):
    machine.send(prompt)
    (request,) = machine.reaches(phase="blocked")["requests"]
    machine.call("agent.cancel", agent="a")
    machine.wait()
    return request


def files(machine):
    return sorted(str(it.relative_to(machine.work)) for it in machine.work.rglob("*.txt"))


def test_what_is_allowed_runs_unasked_and_anything_more_is_asked(machine, engine):
    (machine.work / "src").mkdir()
    rules = ("--allow", "touch *", "--allow", "echo *", "--allow", "edit:src/**")
    task = "RUN: touch a.txt && echo made > src/b.txt"
    ran = machine.swarm("run", "-n", "a", "-e", engine.name, *rules, task)
    assert "by the rules `touch *`, `echo *`, `edit:src/**`" in ran.stderr
    machine.ask(engine.write_file(machine.work / "src" / "c.txt"))
    assert decisions(machine)[1:] == [("allowed", ["edit:src/**"])]
    phases = {it["changes"].get("phase") for it in machine.events(type="agent.updated")}
    assert {"working", "blocked"} & phases == {"working"}
    assert is_asked(machine, "RUN: touch d.txt; rm a.txt")["rules"] == ["rm a.txt"]
    is_asked(machine, "RUN: echo made > e.txt")
    is_asked(machine, engine.write_file(machine.work / "f.txt"))
    assert files(machine) == ["a.txt", "src/b.txt", "src/c.txt"]


def test_deny_wins_at_all_and_over_the_engines_own_leave_and_the_model_is_told_why(
    machine, model, engine
):
    engine.allow_unasked(machine, "touch")
    machine.configure('[permissions]\ndeny = ["touch never*", "ls *", "edit:secret/**"]')
    machine.spawn(engine=engine.name, permissions="all", allow=["touch *"])
    for prompt, rule in [
        ("RUN: touch never.txt", "touch never*"),
        ("RUN: ls", "ls *"),
        ("RUN: echo a > secret/a.txt", "edit:secret/**"),
        (engine.write_file(machine.work / "secret" / "b.txt"), "edit:secret/**"),
    ]:
        assert machine.ask(prompt)["status"] == "done"
        assert decisions(machine)[-1] == ("denied", [rule])
        assert f"rule `{rule}` forbids" in str(model.requests()[-1]["messages"][-2:])
    machine.ask("RUN: cp /dev/null free.txt")
    machine.ask(engine.write_file(machine.work / "written.txt"))
    assert files(machine) == ["free.txt", "written.txt"]
    assert machine.notices() == []


def test_a_denied_tool_is_refused_although_the_engine_would_not_ask(machine, model, engine):
    (path := machine.work / "notes.txt").write_text("LOUD")
    args, rule, prompt = [], "tool:read*", None
    if engine.name == "codex":  # It reads by commands, so its case is an MCP tool.
        allowed = server(machine, "horn").replace("}", ',default_tools_approval_mode="approve"}')
        args, rule = ["-c", f"mcp_servers.horn={allowed}"], "tool:mcp__horn__shout"
        prompt = script("mcp__horn__shout", {})
    machine.spawn(engine=engine.name, permissions="all", deny=[rule], args=args)
    machine.ask(prompt or engine.read_file(path))
    assert decisions(machine) == [("denied", [rule])]
    assert "LOUD" not in str(model.requests()[-1]["messages"])


def test_a_rule_that_is_set_later_holds_from_the_next_turn_in_the_same_conversation(machine, model):
    model.install("claude")
    machine.spawn("RUN: touch a.txt", engine="claude", permissions="all")
    first = machine.wait()
    machine.swarm("set", "a", "--deny", "touch *")
    assert machine.ask("RUN: touch b.txt")["conversation"] == first["conversation"]
    machine.swarm("set", "a", "--deny", "")
    machine.configure(f'[worktrees.repositories."{machine.work}"]\ndeny = ["touch c*"]')
    machine.ask("RUN: touch c.txt")
    machine.ask("RUN: touch d.txt")
    assert files(machine) == ["a.txt", "d.txt"]


def test_claudes_cd_does_not_move_where_a_later_redirection_leads(machine, model):
    model.install("claude")
    (machine.work / ".git").mkdir()
    machine.spawn(engine="claude", permissions="edits", allow=["cd *", "echo *"])
    machine.ask("RUN: cd .git")
    machine.ask("RUN: echo a > a.txt")
    assert files(machine) == ["a.txt"]


def test_codex_is_refused_if_a_rule_of_its_own_would_hide_a_denied_command(machine, model):
    model.install("codex")
    (folder := machine.home / ".codex" / "rules").mkdir()
    asking = 'prefix_rule(pattern=["git", "push"], decision="prompt")'
    (folder / "default.rules").write_text(f'{asking}\nprefix_rule(["git", ["a", "b"]])')
    machine.spawn(engine="codex", deny=["git push *"])
    refusal = machine.swarm("set", "a", "--deny", "git b *", status=1).stderr
    assert f"Line 2 of {folder}/default.rules" in refusal


def test_claudes_interface_is_handed_the_rules(machine, model):
    need("tmux")
    engine = model.install("claude")
    engine.accept_dialogs(machine)
    rules = {"allow": ["touch *", "edit:src/**"], "deny": ["touch never*", "edit:src/secret.txt"]}
    machine.spawn(engine="claude", terminal=True, **rules)
    for name in ("a.txt", "never.txt"):
        machine.ask(f"RUN: touch {name}")
    for name in ("b.txt", "secret.txt"):
        machine.ask(engine.write_file(machine.work / "src" / name))
    assert files(machine) == ["a.txt", "src/b.txt"]
    machine.send("RUN: touch c.txt; rm a.txt")
    machine.reaches(phase="blocked")


@pytest.mark.parametrize("name", NAMES[1:])
def test_an_interface_that_cannot_apply_a_rule_is_refused(machine, model, name):
    model.install(name)
    refusal = machine.swarm("run", "-dt", "-e", name, "--deny", "git push *", status=1).stderr
    assert "way to apply `git push *` in a terminal" in refusal
    assert json.loads(machine.swarm("--json", "ls").stdout)["agents"] == []


@pytest.mark.parametrize(
    ("name", "flag"), [("claude", "--dangerously-skip-permissions"), ("gemini", "--yolo")]
)
def test_a_flag_that_stops_the_asking_is_refused_in_the_deny_rules_name(machine, model, name, flag):
    model.install(name)
    words = ("-e", name, "--permissions", "all", "--deny", "git push *", "--", flag)
    error = machine.swarm("run", "-d", *words, status=1).stderr
    assert f"no room for {flag} beside the deny rule `git push *`. Leave it out." in error
