"""`swarm mcp`: real engines that run others, and the tools one by one."""

import itertools
import json
import signal
import subprocess
import sys

import pytest

from tests.frontends.cli.test_waiting import SUCCEEDS
from tests.support import spent_puppet
from tests.support.machine import CHECKOUT
from tests.support.waiting import until
from trio_swarm.frontends.mcp.reports import PAGE_CHARACTERS

HOLD = "until [ -e go ]; do sleep 0.02; done"


def documented(language):
    page = (CHECKOUT / "docs" / "mcp.md").read_text()
    return page.split(f"```{language}\n")[1].split("```")[0]


class Host:
    """A program outside the daemon that has started the server."""

    def __init__(self, machine, *flags, **options):
        self.process = machine.start("swarm", "mcp", *flags, stdin=subprocess.PIPE, **options)
        self._ids = itertools.count(1)
        client = {"clientInfo": {"name": "test", "version": "1"}, "capabilities": {}}
        self.begin("initialize", protocolVersion="2025-06-18", **client)
        self.reply()
        self.write('{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    def write(self, line):
        print(line, file=self.process.stdin, flush=True)

    def begin(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self.write(json.dumps(request))

    def reply(self):
        return json.loads(self.process.stdout.readline())["result"]

    def report(self):
        reply = self.reply()
        assert not reply["isError"], reply
        return json.loads(reply["content"][0]["text"])

    def use(self, tool, **arguments):
        self.begin("tools/call", name=tool, arguments=arguments)
        return self.report()

    def refusal(self, tool, **arguments):
        self.begin("tools/call", name=tool, arguments=arguments)
        reply = self.reply()
        assert reply["isError"], reply
        return reply["content"][0]["text"]


def claude_uses(machine, tool, who="parent", **arguments):
    turn = machine.ask(f"TOOL: mcp__swarm__{tool} {json.dumps(arguments)}", who)
    assert turn["status"] == "done"
    return turn["result"].removeprefix("RESULT: ")


def test_claude_spawns_and_awaits_a_child_within_its_own_bounds(machine, model):
    model.install("claude")
    model.install("pi")
    machine.configure("[limits]\nmax_working = 2\nmax_children = 1\nmax_depth = 1\n")
    machine.run("sh", "-c", documented("sh"))
    allowed = {"permissions": {"allow": ["mcp__swarm"]}}
    (machine.home / ".claude").mkdir(exist_ok=True)
    (machine.home / ".claude" / "settings.json").write_text(json.dumps(allowed))
    parent = machine.spawn(name="parent", engine="claude", permissions="edits")["id"]

    for wider in ({"permissions": "all"}, {"engine": "shell"}):
        assert "NOT_PERMITTED" in claude_uses(machine, "spawn", prompt="true", **wider)
    claude_uses(machine, "spawn", prompt="hello", engine="pi", name="kid")
    report = json.loads(claude_uses(machine, "wait", agent="kid"))
    assert report == {"agent": "kid", "turn": "t1", "status": "done", "result": "ECHO: hello"}
    machine.reaches("kid", parent=parent, permissions="edits", engine="pi", cwd=str(machine.work))
    claude_uses(machine, "send", agent="kid", prompt="again")
    assert machine.wait(name="kid")["source"] == f"agent:{parent}"
    assert "is you" in claude_uses(machine, "wait", agent="parent")

    gated = f"GATE: {machine.work}/go"
    claude_uses(machine, "spawn", prompt=gated, engine="claude", name="second")
    assert "CHILD_LIMIT" in claude_uses(machine, "spawn", prompt="one too many")
    (machine.work / "go").touch()
    assert "CHILD_LIMIT" in claude_uses(machine, "spawn", "second", prompt="a grandchild")
    machine.spawn(name="free")
    assert "NOT_PERMITTED" in claude_uses(machine, "send", agent="free", prompt="touch x")
    assert "NOT_PERMITTED" in claude_uses(machine, "cancel", agent="free")

    machine.wait(name="second")
    write = f"TOOL: Write {json.dumps({'file_path': f'{machine.home}/x', 'content': 'x'})}"
    claude_uses(machine, "spawn", prompt=write, engine="claude", name="away", cwd="~")
    machine.reaches("away", permissions="ask", phase="blocked")


def test_codex_hides_its_variables_yet_its_child_has_the_daemon_and_the_login(machine, model):
    model.install("claude")
    model.install("codex")
    with (machine.home / ".codex" / "config.toml").open("a") as config:
        config.write(documented("toml"))
    machine.configure("[limits]\nmax_working = 1\n")
    script = "await tools.mcp__swarm__spawn({prompt: 'hello', engine: 'claude', name: 'kid'});"
    script += "text((await tools.mcp__swarm__wait({agent: 'kid'})).content[0].text)"
    parent = machine.spawn(f"TOOL: exec {json.dumps(script)}", engine="codex", permissions="all")
    assert machine.wait()["status"] == "done"
    assert machine.wait(name="kid")["result"] == "ECHO: hello"
    assert machine.agent("kid")["parent"] == parent["id"]
    waited = until(lambda: machine.events(type="tool.ended")[1:])
    assert "ECHO: hello" in waited[0]["output"]


@pytest.mark.slow
def test_outcomes_are_told_as_they_are_whatever_becomes_of_the_daemon(machine):
    host = Host(machine, "--permissions", "all")
    assert host.use("spawn", engine="shell", name="a", prompt=f"{HOLD}; exit 3")["turn"] == "t1"
    machine.reaches(phase="working")
    early = host.use("wait", agent="a", timeout=0)
    assert (early["status"], "result" in early) == ("working", False)
    assert host.use("send", agent="a", prompt="touch never")["turn"] == "t2"
    assert host.use("cancel", agent="a", turn="t2") == {
        "agent": "a",
        "turn": "t2",
        "status": "cancelled",
        "other_unfinished_turns": ["t1"],
    }

    host.begin("tools/call", name="wait", arguments={"agent": "a", "turn": "t1"})
    assert [agent["phase"] for agent in host.use("list")["agents"]] == ["working"]
    machine.kill_daemon()
    (machine.work / "go").touch()
    ended = host.report()
    assert ended["status"] == "failed"
    assert "status 3" in ended["error"]

    machine.swarm("daemon", "stop")
    host.use("send", agent="a", prompt="seq 6000")
    first = host.use("wait", agent="a")
    assert f"offset {PAGE_CHARACTERS}" in first["next"]
    rest = host.use("result", agent="a", offset=PAGE_CHARACTERS)
    assert (first["result"] + rest["result"], rest.get("next")) == (machine.wait()["result"], None)


@pytest.mark.slow
def test_no_tool_approves_and_a_caller_from_outside_has_a_ceiling(machine, puppet):
    host = Host(machine)
    host.begin("tools/list")
    names = [tool["name"] for tool in host.reply()["tools"]]
    assert names == ["spawn", "send", "wait", "result", "list", "cancel"]
    script = (
        "ask('1', 'make deploy'); hear(); ask('2', 'make more'); hear(); done(result='deployed')"
    )
    assert host.use("spawn", name="a", prompt=script)["permissions"] == "ask"
    (request,) = host.use("wait", agent="a")["requests"]
    assert request["user_runs"].startswith("swarm approve a --request r1")
    host.begin("tools/call", name="wait", arguments={"agent": "a", "timeout": 9999})
    assert "agents" in host.use("list")  # The second wait does not come back with the same news.
    machine.call("agent.answer", agent="a", allow=True)
    assert host.report()["requests"][0]["asks"] == "Needs approval: Bash: make more"
    machine.call("agent.answer", agent="a", allow=True)
    assert host.use("wait", agent="a")["result"] == "deployed"

    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    machine.run("git", "init", "-q")
    machine.run("git", *identity, "commit", "-qm", "first", "--allow-empty")
    apart = host.use("spawn", name="apart", prompt="done(result=os.getcwd())", worktree=True)
    assert host.use("wait", agent="apart")["result"] == apart["cwd"] != str(machine.work)
    assert apart["branch"] == machine.agent("apart")["branch"]

    puppet(name="trusted", permissions="edits")
    for tool, arguments in (
        ("spawn", {"permissions": "edits"}),
        ("spawn", {"engine": "shell"}),
        ("send", {"agent": "trusted"}),
    ):
        assert "swarm mcp --permissions" in host.refusal(tool, prompt="true", **arguments)
    assert len(machine.call("agent.list")["agents"]) == 3


@pytest.mark.slow
def test_a_caller_learns_what_goes_on_by_itself_and_what_was_left_undone(machine):
    spent_puppet.install(machine)
    host = Host(machine)
    gated = "while not os.path.exists('go'): time.sleep(0.02)" + spent_puppet.HIT_LIMIT
    host.use("spawn", name="a", prompt=gated)
    host.use("send", agent="a", prompt="ask('1', 'make'); hear(); done()")
    (machine.work / "go").touch()
    machine.reaches(state="held")
    cut = host.use("wait", agent="a", turn="t1", timeout=0)
    assert (cut["status"], cut["continued_by"]) == ("failed", "t3")
    assert "do not send the task again, `wait` for t3" in cut["next"]
    held = host.use("wait", agent="a", turn="t3", timeout=0)
    assert held["reason"].startswith("Usage limit.")
    assert "goes on by itself" in held["next"]

    machine.call("agent.update", agent="a", request_timeout=0.01)
    machine.call("agent.resume", agent="a")
    machine.reaches(phase="working")
    host.use("send", agent="a", prompt="done()")
    assert host.use("cancel", agent="a")["turn"] == "t3"
    machine.wait()
    assert host.use("result", agent="a", turn="t2")["requests_denied_unanswered"] == 1


@pytest.mark.slow
def test_edits_are_not_lent_to_a_folder_where_the_caller_lacks_them(machine, puppet):
    machine.call("daemon.ping")
    host = Host(machine, "--permissions", "edits", umask=0o027)
    for folder in ("src", ".husky", "../work-too"):
        (machine.work / folder).mkdir()
    (machine.work / "link").symlink_to(machine.home)
    for folder in (".husky", "../work-too", "link"):
        refusal = host.refusal("spawn", prompt="done()", cwd=folder, permissions="edits")
        assert "without asking, and you may not" in refusal
    assert host.use("spawn", prompt="done()", cwd="link")["permissions"] == "ask"
    puppet(name="away", cwd=str(machine.home), permissions="edits")
    assert "NOT_PERMITTED" in host.refusal("send", agent="away", prompt="done()")

    masked = "done(result=oct(os.umask(0)))"
    assert host.use("spawn", name="a", prompt=masked, cwd="src")["permissions"] == "edits"
    assert host.use("wait", agent="a")["result"] == "0o27"


@pytest.mark.slow
def test_bad_input_gets_one_line_and_the_next_call_is_served(machine):
    machine.configure("nonsense")
    host = Host(machine)
    assert "config.toml" in host.refusal("list")
    machine.configure("")
    for line in ("{", "[]", '{"jsonrpc": "1.0"}', ""):
        host.write(line)
    assert "There are: spawn" in host.refusal("approve")
    assert "`permision`" in host.refusal("spawn", prompt="x", permision="ask")
    assert "AGENT_NOT_FOUND" in host.refusal("wait", agent="nobody")
    assert "CWD_NOT_FOUND" in host.refusal("spawn", prompt="x", cwd="no\0where")
    assert host.use("list") == {"you": None, "agents": []}
    host.process.send_signal(signal.SIGINT)
    assert host.process.wait(40) == 130
    assert len(host.process.stderr.read().strip().splitlines()) == 3


def test_without_the_extra_it_says_how_to_get_it(machine):
    without = "import sys; sys.modules['mcp'] = None; import trio_swarm.__main__"
    (line,) = machine.run(sys.executable, "-c", without, "mcp", status=1).stderr.splitlines()
    assert "as '.[mcp]' in the clone" in line


@pytest.mark.slow
def test_an_interim_reply_is_not_reported_as_done(machine, puppet):
    puppet(SUCCEEDS)
    machine.wait()
    host = Host(machine)
    interim = host.use("wait", agent="a", timeout=0.1)
    assert (interim["status"], interim["interim_reply"]) == ("working", "interim")
    host.begin("tools/call", name="wait", arguments={"agent": "a", "turn": "t1"})
    (machine.work / "go").touch()
    final = host.report()
    assert (final["turn"], final["status"], final["result"]) == ("t2", "done", "the real answer")


@pytest.mark.slow
def test_spawn_sets_a_goal_within_the_callers_rights_and_wait_reports_by_it(machine):
    assert "NOT_PERMITTED" in Host(machine).refusal("spawn", prompt="x", check="true")
    host = Host(machine, "--permissions", "all")
    host.use("spawn", prompt="echo Did it", engine="shell", name="a", check="sleep 0.5; false")
    report = host.use("wait", agent="a")
    assert (report["status"], report["goal"], report["result"]) == ("failed", "failed", "Did it\n")
    assert "exited with status 1" in report["error"]


@pytest.mark.slow
def test_a_withdrawn_prompt_is_not_reported_by_the_goal_that_was_met_without_it(machine):
    machine.spawn("until [ -e go ]; do sleep 0.02; done", check="true")
    machine.call("agent.cancel", agent="a", turn=machine.send("touch ran")["id"])
    (machine.work / "go").touch()
    assert machine.call("goal.wait", agent="a", timeout=90)["goal"]["stage"] == "passed"
    assert Host(machine).use("result", agent="a", turn="t2")["status"] == "cancelled"


@pytest.mark.slow
def test_a_sender_is_told_that_its_prompt_has_called_a_merge_off(machine, repo):
    repo.agent("echo agent > a.txt")
    repo.write({"a.txt": "unsaved\n"})
    machine.swarm("merge", "-d", "a")
    sent = Host(machine, "--permissions", "all").use("send", agent="a", prompt="true")
    assert "merge was called off" in sent["warnings"][0]
