"""Restoring and watching terminal agents, on MockClock with a tmux in memory."""

import json

import pytest
from msgspec.structs import replace

from tests.support.damage import make_unreadable
from trio_swarm.agents import commands, spawning
from trio_swarm.agents.core import states
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.running import stagger
from trio_swarm.jobs import editing
from trio_swarm.protocol import events, methods
from trio_swarm.protocol.errors import SwarmError

SETTLE, BUDGET, SHUTDOWN = 10, 600, 3
SETTINGS = """
[engines.tui]
protocol = "terminal"
command = ["tui", "--new", "{conversation}"]
resume = ["tui", "--resume", "{conversation}"]
[profiles.team]
key_file = "~/key"
config_dir = "~/team"
"""
RULE = "─" * 20
CLAUDE_IDLE = f"{RULE}\n❯ \n{RULE}"
UUID = "00000000-0000-4000-8000-000000000001"


@pytest.fixture(autouse=True)
def programs(root):
    (root / "config.toml").write_text(SETTINGS)
    (root / "key").write_text("dummy")
    for name in ("tui", "claude", "tmux"):
        (root / name).touch(0o755)


async def running(sim, engine="tui", **params):
    await sim.spawn(engine=engine, terminal=True, **params)
    if engine == "claude":
        await start_claude(sim)
    assert sim.state() == "live"
    return sim.tmux.launches[-1]


async def start_claude(sim):
    pane = sim.tmux.launches[-1]
    pane.signal(hook_event_name="SessionStart", session_id=UUID)
    pane.show(CLAUDE_IDLE)
    await sim.run_for(1)


async def reboot(sim, also=lambda: None, **options):
    await sim.restart_daemon(meanwhile=lambda: (sim.tmux.crash(), also()), **options)
    return sim.tmux.launches[-1]


def notices(sim):
    return [e.text for e in sim.agent.store.log.oldest_first() if isinstance(e, events.Notice)]


def reasons(entries):
    return [entry.reason.code for entry in entries]


async def test_stopped_failed_and_unknown_backend_agents_are_skipped(sim, mock_clock):
    await running(sim)
    await commands.stop(sim.agent)
    sim.tmux.first_screen = ""
    await sim.spawn(engine="tui")
    sim.tmux.launches[-1].exit()
    await sim.run_for(1 + SHUTDOWN)
    sim.tmux.first_screen = "ready"
    await running(sim)
    async with sim.agent.change() as change:
        change.revise_seat(backend="zellij")
    await reboot(sim)
    await sim.run_for(SETTLE)
    assert reasons(sim.summary.skipped) == ["AGENT_STOPPED", "ENGINE_DID_NOT_START", "NOT_RESTORED"]
    assert (len(sim.tmux.launches), sim.summary.done) == (3, True)


async def test_a_record_that_cannot_be_read_or_surveyed_is_reported_and_ends_no_pass(
    sim, mock_clock, monkeypatch
):
    damaged, odd, good = [await sim.spawn(terminal=True) for _ in range(3)]
    real = states.on

    def fail_on_the_odd_one(change, cause):
        return (
            1 / 0 if (change.spec.id, cause) == (odd.id, states.Restored()) else real(change, cause)
        )

    monkeypatch.setattr(states, "on", fail_on_the_odd_one)
    await reboot(sim, lambda: make_unreadable(sim.root / "agents" / damaged.id))
    assert reasons(sim.summary.failed) == ["DAMAGED_RECORD", "INTERNAL_ERROR"]
    assert (sim.summary.restored, sim.summary.done) == ([good.id], True)
    loaded = dict(sim.roster.agents)
    sim.roster.load()
    assert sim.roster.agents == loaded


async def test_a_living_pane_is_left_alone_and_its_identity_is_written_only_if_missing(
    sim, mock_clock
):
    pane = await running(sim)
    identity = sim.agent.ledger.launch.process

    def identities():
        commits = (getattr(line, "launch", None) for line in sim.agent.store.log.oldest_first())
        return [launch[0].process for launch in commits if launch]

    before = identities()
    await sim.restart_daemon()
    assert (identities(), sim.state(), sim.summary.restored) == (before, "live", [])
    async with sim.agent.change() as change:
        change.revise_launch(process=None)
    await sim.restart_daemon()
    assert (sim.agent.ledger.launch.process, sim.tmux.launches) == (identity, [pane])


async def test_a_pane_that_cannot_be_probed_is_asked_again_and_never_taken_for_gone(
    sim, mock_clock
):
    pane = await running(sim)
    await sim.restart_daemon(meanwhile=lambda: setattr(sim.tmux, "is_silent", True))
    await sim.run_for(60)
    assert (sim.agent.describe().state, sim.summary.done) == ("starting", False)
    assert [problem.code for problem in sim.roster.problems()] == ["TMUX_UNAVAILABLE"]
    sim.tmux.is_silent = False
    await sim.run_for(5)
    assert (sim.agent.describe().state, sim.tmux.launches) == ("live", [pane])


async def test_an_engine_that_exits_leaves_a_shell_in_its_pane_after_three_seconds(sim, mock_clock):
    pane = await running(sim)
    conversation = sim.agent.ledger.conversation
    await sim.run_for(2)
    pane.exit(0)
    assert await sim.changes_at(SHUTDOWN, lambda: sim.agent.describe().engine) == ("tui", "shell")
    (shell,) = sim.tmux.panes
    assert (shell.id, shell.argv, sim.state()) == (pane.id, ["/bin/sh"], "live")
    await commands.resume(sim.agent, methods.Resume("a", terminal=True), sim.context)
    await sim.run_for(1)
    assert sim.tmux.panes[0].argv[1:] == ["--resume", conversation]


async def test_an_engine_that_exited_with_no_daemon_becomes_a_shell_in_the_same_pane(
    sim, mock_clock
):
    pane = await running(sim)
    await sim.restart_daemon(meanwhile=pane.exit)
    assert [(each.id, each.argv) for each in sim.tmux.panes] == [(pane.id, ["/bin/sh"])]


async def test_a_prompt_meant_for_the_engine_is_never_run_by_the_shell(sim, mock_clock):
    pane = await running(sim)
    await sim.run_for(2)
    pane.exit(0)
    await sim.pass_time(1)
    await commands.send(sim.agent, Prompt("remove the build folder"))
    await sim.run_for(5)
    assert (sim.status(), sim.tmux.panes[0].typed) == ("failed", [])
    with pytest.raises(SwarmError, match="a shell would run this"):
        await commands.send(sim.agent, Prompt("and the logs"))
    await commands.place(sim.agent, Prompt("ls"), to_shell=True)
    await sim.run_for(1)
    assert sim.tmux.panes[0].typed == ["ls"]


async def test_a_jobs_prompt_for_the_engine_is_never_run_by_the_shell(sim, mock_clock):
    pane = await running(sim)
    await editing.add(sim.jobs, methods.AddJob("j", sim.agent.id, "@hourly", "prose", "UTC"))
    pane.exit(0)
    await sim.run_for(SHUTDOWN + 1)
    await commands.place(sim.agent, Prompt("ls"), to_shell=True)
    await sim.pass_time(3600)
    run = sim.jobs.describe()[0].last_run
    assert (run.status, run.error.code, sim.agent.ledger.turns) == ("skipped", "ENGINE_EXITED", 1)


async def test_nothing_is_typed_while_a_usage_limit_holds_it(sim, mock_clock):
    pane = await running(sim, "claude")
    await commands.send(sim.agent, Prompt("task"))
    await sim.run_for(1)
    pane.signal(hook_event_name="UserPromptSubmit", prompt="task", session_id=UUID)
    pane.signal(hook_event_name="StopFailure", error="rate_limit", session_id=UUID)
    await sim.run_for(50)
    assert (sim.state(), sim.status(), len(pane.typed)) == ("held", "failed", 1)
    await sim.run_for(15)
    assert (sim.state(), len(pane.typed), len(sim.tmux.launches)) == ("live", 2, 1)


async def test_a_pane_closed_by_hand_is_a_stop_and_a_dead_server_is_a_restore(sim, mock_clock):
    closed, first = await running(sim), sim.agent
    await running(sim)
    await sim.restart_daemon()
    first = sim.roster.agents[first.id]
    sim.tmux.kill_pane(closed)
    await sim.run_for(SHUTDOWN + 1)
    assert first.ledger.state == "stopped"
    sim.tmux.crash()
    assert await sim.changes_at(SHUTDOWN, lambda: len(sim.tmux.panes)) == (0, 1)
    assert await sim.changes_at(SETTLE, sim.state) == ("starting", "live")
    assert sim.summary.restored == [sim.agent.id]


async def test_a_daemon_that_is_terminating_demotes_and_launches_nothing(sim, mock_clock):
    pane = await running(sim)
    pane.exit(1)  # Some programs do, on SIGTERM.
    await sim.run_for(1)
    sim.context.closing.set()
    await sim.run_for(10)
    assert (sim.agent.describe().engine, sim.tmux.launches) == ("tui", [pane])


async def test_a_plain_terminal_is_left_alone_or_returns_at_once_as_a_shell(sim, mock_clock):
    pane = await running(sim, "shell")
    await sim.restart_daemon()
    assert sim.tmux.launches == [pane]
    assert (await reboot(sim)).argv == pane.argv
    assert (sim.state(), sim.summary.restored) == ("live", [sim.agent.id])


async def test_after_a_reboot_a_typed_in_engine_returns_as_a_shell_with_a_notice(sim, mock_clock):
    pane = await running(sim, "shell")
    pane.job = (7, ["claude"])
    pane.files["/h/.claude/sessions/7.json"] = json.dumps({"sessionId": UUID, "status": "idle"})
    pane.show(CLAUDE_IDLE)
    await sim.run_for(1)
    adopted = sim.agent.describe()
    assert (adopted.engine, adopted.pid, adopted.conversation) == ("claude", 7, UUID)
    assert (await reboot(sim)).argv == pane.argv
    assert sim.agent.describe().engine == "shell"
    assert notices(sim)[-1].endswith(f"To resume it: claude --resume {UUID}")


async def test_with_its_key_gone_it_gets_no_pane_and_is_tried_at_each_start(sim, mock_clock):
    await running(sim, "claude", profile="team")
    await reboot(sim, (sim.root / "key").unlink)
    await sim.run_for(600)
    assert (sim.state(), reasons(sim.summary.skipped)) == ("failed", ["CREDENTIAL_REQUIRED"])
    await reboot(sim, lambda: (sim.root / "key").write_text("back"), may_launch=False)
    assert (sim.state(), len(sim.tmux.launches)) == ("failed", 1)
    pane = await reboot(sim)
    assert pane.env["TRIO_SWARM_GATEWAY_KEY"] == "back"


async def test_a_launch_that_cannot_be_built_is_held_and_so_is_a_missing_folder(sim, mock_clock):
    await running(sim, "claude")
    (project := sim.root / "project").mkdir()
    await running(sim, cwd=project)
    await reboot(sim, lambda: (project.rmdir(), (sim.root / "claude").unlink()))
    await sim.run_for(2)
    assert sorted(reasons(sim.summary.skipped)) == ["CWD_NOT_FOUND", "ENGINE_NOT_FOUND"]
    assert [agent.ledger.state for agent in sim.roster.agents.values()] == ["held", "held"]
    assert sim.tmux.panes == []


async def test_it_gets_a_new_pane_as_it_was_launched_in_its_conversation(sim, mock_clock):
    old = await running(sim, "claude", profile="team", args=("--x",), permissions="edits")
    new = await reboot(sim)
    assert (new.cwd, new.env) == (old.cwd, old.env)
    assert (new.env["X"], new.env["CLAUDE_CONFIG_DIR"]) == ("1", f"{sim.root}/team")
    assert set(new.argv) == {*old.argv, f"--resume={UUID}"}


async def test_a_pane_that_cannot_be_opened_is_reported_and_the_old_one_stays_on_record(
    sim, mock_clock
):
    await running(sim)
    old = await running(sim)
    await reboot(sim, lambda: setattr(sim.tmux, "refuses_panes", True))
    await sim.run_for(2)
    assert reasons(sim.summary.skipped) == ["TMUX_UNAVAILABLE"] * 2
    assert sim.agent.describe().pane == old.id == "%1"


async def test_a_stale_pane_id_neither_adopts_nor_types_into_anothers_pane(sim, mock_clock):
    old, stale = await running(sim), sim.agent.id
    await reboot(sim, may_launch=False)
    assert sim.state() == "detached"
    newcomer = await running(sim)
    assert newcomer.id == old.id == sim.roster.agents[stale].describe().pane
    await commands.send(sim.roster.agents[stale], Prompt("for the first"))
    await sim.run_for(SETTLE + 1)
    assert [pane.typed for pane in sim.tmux.panes] == [[], ["for the first"]]


async def test_launches_are_staggered_and_halt_after_repeated_login_failures(sim, mock_clock):
    for _ in range(10):
        await running(sim)
    await reboot(sim)
    for count in (1, 2, 3):
        assert await sim.changes_at(1, lambda: len(sim.tmux.launches) - 10) == (count, count + 1)
    await sim.run_for(0.5)
    for pane in sim.tmux.launches[10:13]:
        pane.exit(1, "Not logged in")
    await sim.run_for(6)
    assert len(sim.tmux.launches) - 10 == 7  # Three more began before those exits were certain.
    assert reasons(sim.summary.skipped) == ["CREDENTIAL_REQUIRED"] * 6


async def test_a_halt_lasts_until_that_login_works_and_spares_other_logins(
    sim, mock_clock, monkeypatch
):
    monkeypatch.setattr(stagger, "LOGIN_FAILURES", 1)
    monkeypatch.setattr(stagger, "SECONDS_APART", 6)
    for _ in range(2):
        await running(sim)
    await reboot(sim)
    await sim.pass_time(1)
    for pause in (5, 10, 20):
        (pane,) = sim.tmux.panes
        pane.exit(1, "Not logged in")
        await sim.pass_time(SHUTDOWN)
        await sim.pass_time(pause)
    assert len({pane.env["TRIO_SWARM_AGENT"] for pane in sim.tmux.launches[2:]}) == 1
    for other in ({"engine": "claude"}, {"profile": "team"}):
        assert not sim.context.stagger.is_halted(replace(sim.agent.spec, **other))
    for pause in (SETTLE, 300, SETTLE):
        await sim.pass_time(pause)
    assert [agent.ledger.state for agent in sim.roster.agents.values()] == ["live", "live"]


async def test_a_restored_engine_is_starting_and_untouched_until_it_has_settled(sim, mock_clock):
    await running(sim)
    pane = await reboot(sim)
    pane.job = (7, ["claude"])  # Discovery would make a twin of this.
    await commands.send(sim.agent, Prompt("hello"))
    seen = await sim.changes_at(SETTLE, lambda: (sim.state(), list(pane.typed), sim.summary.done))
    assert seen == (("starting", [], False), ("live", ["hello"], True))
    assert (sim.agent.describe().engine, sim.status()) == ("tui", "done")


@pytest.mark.parametrize(("setting", "budget"), [("", BUDGET), ("budget = 7", 7)])
async def test_an_engine_that_shows_nothing_within_the_budget_times_out(
    sim, mock_clock, setting, budget
):
    sim.configure(f"{SETTINGS}[restore]\n{setting}")
    await running(sim)
    sim.tmux.first_screen = ""
    await reboot(sim)
    assert await sim.changes_at(budget, sim.state) == ("starting", "held")
    assert (reasons(sim.summary.skipped), sim.tmux.panes) == (["START_TIMEOUT"], [])


async def test_being_up_is_not_enough_where_the_engine_can_confirm_its_conversation(
    sim, mock_clock
):
    await running(sim, "claude")
    pane = await reboot(sim)
    assert await sim.changes_at(15, lambda: sim.agent.ledger.phase) == ("idle", "blocked")
    await sim.pass_time(10 * BUDGET)
    assert (sim.state(), sim.tmux.panes) == ("starting", [pane])
    await start_claude(sim)
    assert (sim.state(), sim.agent.ledger.phase) == ("live", "idle")


async def test_a_resumed_engine_that_exits_starts_fresh_once_and_can_go_back(sim, mock_clock):
    await running(sim)
    old, name = sim.agent.ledger.conversation, sim.agent.spec.name
    resumed = await reboot(sim)
    await sim.run_for(SETTLE - 1)
    resumed.exit(1, "No such conversation")
    await sim.run_for(SHUTDOWN + SETTLE + 2)
    (fresh,) = sim.tmux.panes
    assert (fresh.argv[1], fresh.env, fresh.id, fresh.typed) == (
        "--new",
        resumed.env,
        resumed.id,
        [],
    )
    assert (sim.state(), sim.agent.spec.name) == ("live", name)
    assert sim.agent.ledger.conversation != old
    assert "started fresh" in notices(sim)[0]
    await commands.resume(sim.agent, methods.Resume("a", previous=True), sim.context)
    await sim.run_for(1)
    assert sim.tmux.panes[0].argv[1:] == ["--resume", old]


@pytest.mark.parametrize("status", [1, 127, -9], ids=["gives up", "is absent", "is killed"])
async def test_a_queue_outlasts_an_engine_that_does_not_start_and_runs_in_its_conversation(
    sim, mock_clock, status
):
    await running(sim)
    conversation = sim.agent.ledger.conversation
    resumed = await reboot(sim)
    await commands.send(sim.agent, Prompt("meant for this conversation"))
    await sim.run_for(2)
    resumed.exit(status, "last words")
    await sim.pass_time(SHUTDOWN)
    assert (sim.state(), sim.status()) == ("held", "queued")
    await sim.run_for(5 + SETTLE + 2)
    (pane,) = sim.tmux.panes
    assert (pane.argv[1:], pane.typed) == (["--resume", conversation], [sim.agent.turn(1).prompt])


async def test_a_queue_outlasts_a_pane_that_tmux_refuses(sim, mock_clock):
    await running(sim)
    await reboot(sim, may_launch=False)
    sim.tmux.refuses_panes = True
    await commands.send(sim.agent, Prompt("kept"))
    await sim.run_for(2)
    assert (sim.state(), sim.agent.ledger.reason.code) == ("held", "TMUX_UNAVAILABLE")
    sim.tmux.refuses_panes = False
    await sim.run_for(5 + SETTLE)
    assert sim.tmux.panes[0].typed == ["kept"]


async def test_a_queue_outlasts_a_missing_key(sim, mock_clock):
    await running(sim, "claude", profile="team")
    await reboot(sim, (sim.root / "key").unlink, may_launch=False)
    await commands.send(sim.agent, Prompt("kept"))
    await sim.run_for(2)
    assert (sim.state(), sim.status(), sim.tmux.panes) == ("held", "queued", [])
    (sim.root / "key").write_text("back")
    await sim.run_for(5)
    assert sim.tmux.panes[0].env["TRIO_SWARM_GATEWAY_KEY"] == "back"


async def test_if_the_fresh_launch_fails_too_the_agent_keeps_its_conversation(sim, mock_clock):
    await running(sim)
    conversation = sim.agent.ledger.conversation
    (await reboot(sim)).exit(1)
    await sim.run_for(SHUTDOWN + 2)
    sim.tmux.launches[-1].exit(1)
    await sim.run_for(SHUTDOWN + 2)
    assert (sim.state(), sim.agent.ledger.conversation) == ("failed", conversation)


async def test_a_conversation_that_never_had_a_turn_is_begun_again_without_remark(sim, mock_clock):
    await running(sim, "claude", profile="team")
    (await reboot(sim)).exit(1, "No conversation found")
    await commands.send(sim.agent, Prompt("first"))
    await sim.run_for(SHUTDOWN + 2)
    assert (notices(sim), sim.status(), len(sim.tmux.launches)) == ([], "queued", 3)
    assert sim.tmux.panes[0].env["TRIO_SWARM_GATEWAY_KEY"] == "dummy"


@pytest.mark.parametrize(
    ("screen", "code"),
    [
        ("Please run /login", "CREDENTIAL_REQUIRED"),
        ("getaddrinfo EAI_AGAIN", "NETWORK_UNAVAILABLE"),
    ],
)
async def test_a_login_or_network_failure_is_held_and_retried_in_its_conversation(
    sim, mock_clock, screen, code
):
    await running(sim)
    conversation = sim.agent.ledger.conversation
    pane = await reboot(sim)
    await sim.run_for(2)
    pane.exit(1, screen)
    await sim.pass_time(SHUTDOWN)
    assert sim.agent.ledger.reason.code == code
    assert await sim.changes_at(5, sim.state) == ("held", "starting")
    assert sim.tmux.panes[0].argv[1:] == ["--resume", conversation]


@pytest.mark.parametrize("how", ["exits twice", "vanishes"])
async def test_a_fresh_launch_that_exits_or_a_pane_that_vanishes_is_not_retried(
    sim, mock_clock, how
):
    await running(sim)
    sim.tmux.first_screen = "last words"
    pane = await reboot(sim)
    if how == "vanishes":
        sim.tmux.kill_pane(pane)
    else:
        pane.exit()
        await sim.run_for(SHUTDOWN + 2)
        sim.tmux.launches[-1].exit()
    await sim.run_for(60)
    reason = sim.agent.ledger.reason
    assert (reason.code, reason.detail[-10:]) == ("ENGINE_DID_NOT_START", "last words")
    assert (len(sim.tmux.launches), sim.tmux.panes) == (2 if how == "vanishes" else 3, [])


async def test_an_engine_with_no_conversation_that_exits_while_settling_has_failed(sim, mock_clock):
    sim.configure('[engines.tui]\nprotocol = "terminal"\ncommand = ["tui"]')
    await running(sim)
    assert sim.agent.ledger.conversation is None
    pane = await reboot(sim)
    await sim.run_for(SETTLE - 1)
    pane.exit(1, "last words")
    await sim.run_for(60)
    assert (sim.state(), sim.agent.describe().engine) == ("failed", "tui")
    assert reasons(sim.summary.failed) == ["ENGINE_DID_NOT_START"]
    assert sim.agent.ledger.reason.detail.endswith("last words")
    assert (len(sim.tmux.launches), sim.tmux.panes) == (2, [])


async def test_a_launch_that_resumed_nothing_gets_no_fresh_retry(sim, mock_clock):
    sim.tmux.first_screen = ""
    await sim.spawn("task", engine="tui", terminal=True)
    (pane,) = sim.tmux.launches
    assert pane.argv[1:] == ["--new", sim.agent.ledger.conversation]
    pane.exit(1, "No such conversation")
    await sim.run_for(60)
    assert (sim.state(), sim.tmux.launches, notices(sim)) == ("failed", [pane], [])
    assert sim.agent.turn(1).error.code == "ENGINE_DID_NOT_START"


async def test_a_typed_in_engine_that_exits_with_no_daemon_is_released_from_its_pane(
    sim, mock_clock
):
    pane = await running(sim, "shell")
    pane.job = (7, ["claude"])
    pane.files["/h/.claude/sessions/7.json"] = json.dumps({"sessionId": UUID, "status": "idle"})
    pane.show(CLAUDE_IDLE)
    await sim.run_for(3)
    for prompt in ("begun", "remove the build folder"):
        await commands.send(sim.agent, Prompt(prompt))
    await sim.run_for(1)

    def leave():
        pane.job, pane.screen = None, "$ "

    await sim.restart_daemon(meanwhile=leave)
    await sim.run_for(5)
    agent = sim.agent.describe()
    assert (agent.engine, agent.pid, agent.conversation) == ("shell", pane.pid, None)
    assert (sim.status(1), sim.status(2), pane.typed) == ("interrupted", "failed", ["begun"])
    assert notices(sim)[-1] == f"claude left the terminal. To resume it: claude --resume {UUID}"
    assert (sim.state(), sim.tmux.launches) == ("live", [pane])


@pytest.mark.parametrize("how", ["stop", "remove"])
async def test_an_agent_ended_while_watched_ends_its_watcher_silently(sim, mock_clock, how):
    await running(sim)
    await reboot(sim)
    if how == "stop":
        await commands.stop(sim.agent)
    else:
        await spawning.remove(sim.roster, sim.agent, force=False)
    await sim.run_for(2 * SETTLE)
    assert (sim.summary.done, sim.summary.failed, sim.summary.restored) == (True, [], [])
    assert (sim.tmux.panes, len(sim.tmux.launches)) == ([], 2)


async def test_a_prompt_that_is_never_confirmed_is_interrupted_and_not_typed_again(sim, mock_clock):
    pane = await running(sim, "claude")
    await commands.send(sim.agent, Prompt("once\x1b[201~"))
    await sim.pass_time(0)
    pane.signal(hook_event_name="Stop", last_assistant_message="of something else")
    await sim.restart_daemon()
    assert await sim.changes_at(20, sim.status) == ("working", "interrupted")
    assert pane.typed == ["once\ufffd[201~"]


async def test_a_kept_conversation_outlasts_later_restores_of_an_empty_one(sim, mock_clock):
    pane = await running(sim, "claude")
    pane.signal(hook_event_name="Stop", last_assistant_message="worth keeping")
    await sim.run_for(1)
    for count in (2, 3):  # The second reboot comes while the fresh launch is still settling.
        (await reboot(sim)).exit(1, "No conversation found")
        await sim.run_for(SHUTDOWN + 2)
        empty = UUID.replace("1", str(count))
        sim.tmux.launches[-1].signal(hook_event_name="SessionStart", session_id=empty)
        await sim.run_for(1)
    assert (sim.state(), sim.agent.ledger.seat.previous) == ("starting", UUID)


async def test_a_conversation_that_was_resumed_in_the_interface_is_kept_at_exit(sim, mock_clock):
    pane, older = await running(sim, "claude"), UUID.replace("1", "2")
    pane.signal(hook_event_name="SessionStart", session_id=older, source="resume")
    await sim.run_for(1)
    pane.exit(0)
    await sim.run_for(SHUTDOWN + 1)
    assert sim.agent.ledger.seat.parked == older


async def test_a_line_that_a_terminal_would_cut_is_not_typed(sim, mock_clock):
    pane = await running(sim, "shell")
    await commands.send(sim.agent, Prompt("rm -r " + "é" * 2000))
    await sim.run_for(1)
    assert (sim.agent.turn(1).error.code, pane.typed) == ("TOO_LARGE", [])


async def test_background_work_that_ends_without_a_sign_is_noticed_in_ten_seconds(sim, mock_clock):
    pane = await running(sim, "claude")
    session = f"/h/.claude/sessions/{pane.pid}.json"
    pane.files[session] = json.dumps({"status": "shell"})
    await sim.run_for(5)
    pane.stir()
    await sim.run_for(2)  # The last look after a stir is at 1 s.
    pane.files[session] = json.dumps({"status": "idle"})
    await sim.pass_time(7)  # It is seen now, and must hold: a turn about it could be beginning.
    assert await sim.changes_at(2, lambda: bool(sim.agent.ledger.background)) == (True, False)


async def test_an_idle_pane_is_neither_looked_at_nor_put_to_sleep(sim, mock_clock):
    await running(sim)
    await sim.run_for(5)
    sim.tmux.is_silent = True
    await sim.pass_time(86400)
    assert (sim.roster.problems(), sim.state(), len(sim.tmux.panes)) == ([], "live", 1)
