"""What is particular to Claude Code, on the real one."""

import json

import pytest

from tests.support.waiting import is_alive, pid_in, until


@pytest.fixture
def claude(model):
    return model.install("claude")


def test_run_takes_it_by_default_and_asks_whatever_its_own_settings_prefer(machine, claude):
    (machine.home / ".claude").mkdir()
    mode = {"permissions": {"defaultMode": "acceptEdits"}}
    (machine.home / ".claude" / "settings.json").write_text(json.dumps(mode))
    machine.swarm("run", "-d", "-n", "a", "RUN: touch x")
    machine.reaches(engine="claude", permissions="ask", phase="blocked")


def test_cost_is_per_turn_although_claude_counts_it_up_across_resumes(machine, claude):
    machine.spawn("one", engine="claude")
    cost = machine.wait()["usage"]["cost_usd"]
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert machine.ask("two")["usage"]["cost_usd"] == cost > 0
    assert machine.agent()["usage"]["cost_usd"] == pytest.approx(2 * cost)


def test_questions_come_one_at_a_time_and_survive_the_daemon(machine, claude):
    def question(text, *labels):
        options = [{"label": label, "description": f"about {label}"} for label in labels]
        return {"question": text, "header": "H", "multiSelect": False, "options": options}

    questions = [question("Which store?", "SQLite", "Postgres"), question("Port?", "80", "443")]
    prompt = "TOOL: AskUserQuestion " + json.dumps({"questions": questions})
    machine.spawn(prompt, engine="claude", permissions="all")
    (request,) = machine.reaches(phase="blocked")["requests"]
    assert (request["kind"], request["title"]) == ("question", "Which store?")
    assert "2. Postgres · about Postgres" in machine.swarm("show", "a").stdout
    assert "swarm answer" in machine.swarm("approve", "a", status=1).stderr
    assert "Port?" in machine.swarm("answer", "a", "2").stderr
    machine.kill_daemon()
    machine.swarm("answer", "a", "any free one")
    result = machine.wait()["result"]
    assert '"Which store?"="Postgres"' in result
    assert '"Port?"="any free one"' in result


def test_the_reason_for_a_denial_reaches_the_model(machine, claude):
    machine.spawn("RUN: touch x", engine="claude")
    machine.reaches(phase="blocked")
    machine.swarm("deny", "a", "use the test database")
    assert machine.wait()["result"] == "RESULT: use the test database"


def test_always_for_an_edit_allows_edits_only_and_writes_no_settings(machine, claude):
    machine.spawn(claude.write_file(machine.work / "one"), engine="claude")
    machine.reaches(phase="blocked")
    machine.swarm("approve", "--always", "a")
    machine.ask(claude.write_file(machine.work / "two"))
    machine.send("RUN: rm one")
    machine.reaches(phase="blocked")
    machine.swarm("approve", "--always", "a")
    machine.wait()
    assert [path.name for path in machine.work.iterdir()] == ["two"]


def test_after_clear_the_newer_conversation_is_resumed(machine, claude):
    machine.spawn("old", engine="claude")
    old = machine.wait()["conversation"]
    machine.ask("/clear")
    assert machine.ask("new")["conversation"] != old
    machine.swarm("daemon", "stop", "--agents")
    recalled = machine.ask("RECALL")["result"]
    assert recalled.endswith("new")
    assert "old" not in recalled


def test_the_launchs_config_folder_is_used_whatever_the_daemons_is(machine, claude):
    machine.swarm("run", "-n", "a", "kiwi", env={"CLAUDE_CONFIG_DIR": str(machine.home / "one")})
    machine.swarm("daemon", "stop", "--agents")
    machine.swarm("daemon", "start", env={"CLAUDE_CONFIG_DIR": str(machine.home / "two")})
    assert machine.ask("RECALL")["result"] == "RECALL: kiwi"


def test_a_profile_beats_the_account_in_the_persons_own_settings(machine, model, claude):
    own = {"env": {"ANTHROPIC_BASE_URL": f"{model.url}/own", "ANTHROPIC_AUTH_TOKEN": "own-key"}}
    (machine.home / ".claude").mkdir()
    (machine.home / ".claude" / "settings.json").write_text(json.dumps(own))
    machine.configure(f'[profiles.p]\nbase_url = "{model.url}/team"\nkey_command = ["printf", "k"]')
    machine.swarm("run", "--profile", "p", "hello")
    (request,) = model.requests()
    assert (request["path"], request["keys"]) == ("/team/v1/messages", ["k"])


def test_a_background_task_keeps_it_awake_and_the_turn_it_starts_is_logged(machine, claude):
    machine.configure("[lifecycle]\nidle_linger = 0\norphan_grace = 0")
    task = {"command": "until [ -e go ]; do sleep 0.05; done", "run_in_background": True}
    machine.spawn("TOOL: Bash " + json.dumps(task), engine="claude", permissions="all")
    assert machine.wait()["status"] == "done"
    machine.kill_daemon()
    assert machine.reaches(state="live", phase="working")["background"]
    assert "In the background" in machine.swarm("logs", "a").stdout
    (machine.work / "go").touch()
    until(lambda: machine.statuses() == ["done", "done"])
    assert machine.turns()[1]["source"] == "engine"
    machine.reaches(state="asleep", phase="done")


def test_a_background_subagents_request_outlives_the_turn_that_began_it(machine, claude):
    job = {"description": "d", "prompt": "RUN: touch made", "subagent_type": "general-purpose"}
    machine.spawn("TOOL: Agent " + json.dumps(job), engine="claude")
    assert machine.wait("t1")["status"] == "done"
    machine.reaches(phase="blocked")
    machine.swarm("approve", "a")
    until((machine.work / "made").exists)


def test_the_result_of_its_own_turn_does_not_end_ours(machine, puppet):
    puppet(
        "done(is_error=True, origin={'kind': 'task-notification'})\n"
        "done(result='ours', user_message_uuids=[message['uuid']])"
    )
    assert (machine.wait()["status"], machine.wait()["result"]) == ("done", "ours")


@pytest.mark.parametrize("words", [("--", "--continue"), ("--conversation", "a title")])
def test_no_other_way_leads_into_a_conversation_that_may_be_shared(machine, puppet, words):
    assert "The claude engine has no" in machine.swarm("run", "task", *words, status=1).stderr


@pytest.mark.parametrize(
    ("hook", "command"),
    [
        ("UserPromptSubmit", "echo not today >&2; exit 2"),
        ("PreToolUse", """echo '{"continue": false, "stopReason": "not today"}'"""),
    ],
)
def test_a_turn_that_a_hook_stopped_is_not_done(machine, claude, hook, command):
    hooks = {hook: [{"hooks": [{"type": "command", "command": command}]}]}
    (machine.home / ".claude").mkdir()
    (machine.home / ".claude" / "settings.json").write_text(json.dumps({"hooks": hooks}))
    assert "t1 failed" in machine.swarm("run", "--permissions=all", "RUN: true", status=1).stderr


def test_cancel_ends_its_background_shell(machine, claude):
    task = {"command": "echo $$ > pid; exec sleep 300", "run_in_background": True}
    machine.spawn("TOOL: Bash " + json.dumps(task), engine="claude", permissions="all")
    machine.wait()
    shell = pid_in(machine.work / "pid")
    machine.swarm("cancel", "a")
    machine.reaches(background=[])
    until(lambda: not is_alive(shell))


def test_a_missing_login_fails_one_turn_and_holds_the_rest_of_the_queue(machine, claude):
    machine.spawn(engine="claude", env=machine.env | {"ANTHROPIC_AUTH_TOKEN": ""})
    with machine.client() as client:
        for prompt in ("one", "two", "three"):
            client.call("agent.send", agent="a", prompt=prompt)
    assert machine.reaches(state="held")["reason"]["code"] == "CREDENTIAL_REQUIRED"
    assert machine.statuses() == ["failed", "queued", "queued"]
    machine.swarm("resume", "--refresh-env", "a")
    machine.wait()
    assert machine.statuses() == ["failed", "done", "done"]


def test_setting_permissions_withdraws_what_was_approved_for_always(machine, claude):
    machine.spawn("RUN: touch x", engine="claude")
    machine.reaches(phase="blocked")
    machine.swarm("approve", "--always", "a")
    machine.wait()
    machine.swarm("set", "a", "--permissions", "ask")
    machine.send("RUN: touch x")
    machine.reaches(phase="blocked")


def test_doctor_starts_it_and_leaves_nothing_behind(machine, model, claude):
    said = machine.swarm("doctor").stdout
    assert f"✓ claude    starts · 2.1.358 · {machine.bin}/claude" in said
    assert "✓ socket" in said
    assert "no coding engine" not in said
    assert (machine.agent_processes(), model.requests()) == ([], [])
    assert machine.call("agent.list")["agents"] == list((machine.state / "trials").iterdir()) == []
