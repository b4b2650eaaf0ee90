"""What a prompt, a job, a stop and a resume do in each of an agent's states, on MockClock."""

import pytest

from trio_swarm.agents import commands
from trio_swarm.agents.core import states
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.jobs import editing
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason

# The state that each leaves, with the turn's status where there is one, or the refusal.
TABLE = {
    #            a prompt or a job   a stop      a resume
    "starting": ("starting queued", "stopped",  "ALREADY_RUNNING"),
    "live":     ("live done",       "stopped",  "ALREADY_RUNNING"),
    "asleep":   ("live done",       "stopped",  "live"),
    "detached": ("live done",       "detached", "live"),
    "held":     ("held queued",     "stopped",  "live"),
    "stopped":  ("AGENT_STOPPED",   "stopped",  "live"),
    "failed":   ("AGENT_STOPPED",   "failed",   "live"),
}  # fmt: skip


async def agent_in(sim, state):
    sim.keeper.answers_handshake = state != "starting"
    agent = await sim.spawn()
    if state == "detached":
        await sim.restart_daemon(may_launch=False, meanwhile=lambda: sim.keeper.die(-15))
    elif state not in ("starting", "live"):
        await sim.pass_time(10)
        async with agent.change() as change:
            if state == "failed":
                states.on(change, states.CannotLaunch(Reason(Code.ENGINE_DID_NOT_START, ""), True))
            elif state == "held":
                change.set_state("held", Reason(Code.CONVERSATION_LOST, ""))
            else:
                change.set_state(state)
    assert sim.state() == state
    return sim.agent


async def result_of(sim, action):
    try:
        await action
    except SwarmError as error:
        return error.code
    await sim.pass_time(0)
    return f"{sim.state()} {sim.status()}" if sim.agent.ledger.turns else sim.state()


@pytest.mark.parametrize("state", TABLE)
async def test_a_prompt_runs_queues_wakes_or_is_refused(sim, mock_clock, state):
    agent = await agent_in(sim, state)
    assert await result_of(sim, commands.send(agent, Prompt("task"))) == TABLE[state][0]


@pytest.mark.parametrize("state", ["detached", "held", "failed"])
async def test_a_job_fares_as_a_prompt_does_but_a_refusal_is_a_skip(sim, mock_clock, state):
    agent = await agent_in(sim, state)
    await editing.add(sim.jobs, methods.AddJob("j", agent.id, "@hourly", "task", "UTC"))
    result = await result_of(sim, sim.jobs.fire_now(sim.jobs.registry.find("j")))
    run = sim.jobs.describe()[0].last_run
    assert (run.error.code if run.status == "skipped" else result) == TABLE[state][0]


@pytest.mark.parametrize("state", TABLE)
async def test_a_stop_changes_only_an_agent_that_could_go_on_by_itself(sim, mock_clock, state):
    agent = await agent_in(sim, state)
    assert await result_of(sim, commands.stop(agent)) == TABLE[state][1]


@pytest.mark.parametrize("state", TABLE)
async def test_a_resume_starts_any_agent_that_has_no_engine(sim, mock_clock, state):
    agent = await agent_in(sim, state)
    resume = commands.resume(agent, methods.Resume(agent.id), sim.context)
    assert await result_of(sim, resume) == TABLE[state][2]
