"""What a person can ask of one agent: send, reorder, answer, cancel, stop and resume.

Each only commits the wish to the agent's log. The agent's task reads it there and carries it out,
so a wish that was accepted survives the daemon.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import trio
from msgspec.structs import replace

from trio_swarm.agents import rules_in_force
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core import conversations, moves, recorder, requests, states, steering, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.lifecycle import Stage
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.running import launch_environment, launch_plan
from trio_swarm.agents.running.headless import session
from trio_swarm.agents.storage import image_files
from trio_swarm.engines.base import Answer, unsupported
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.system import tmux

# The longest that each can take, unless something is wrong.
STOP_SECONDS = session.END_SECONDS + 10
CANCEL_SECONDS = session.CANCEL_SECONDS + STOP_SECONDS


class Placement(NamedTuple):
    number: int
    warnings: tuple[str, ...] = ()
    """What was cancelled or called off for it."""


def check_prompt(prompt: str) -> None:
    if not prompt.strip():
        raise SwarmError(Code.INVALID_PARAMS, "The prompt is empty.")


async def read_images(spec: Spec, given: Sequence[str | methods.InlineImage]) -> dict[str, bytes]:
    """Raises for a file that is no image, and for an agent that could not be shown one."""
    if not given:
        return {}
    if spec.engine == "shell":
        raise unsupported("shell", "use for an image")
    if spec.terminal:
        cure = "Paste the file's path into its own interface, or run it headless."
        raise unsupported(spec.engine, "way to be sent an image in a terminal", cure)
    return await trio.to_thread.run_sync(image_files.checked, given)


async def with_images(
    agent: Agent, prompt: Prompt, given: Sequence[str | methods.InlineImage]
) -> Prompt:
    """Keep copies of a prompt's images, and return the prompt that names them."""
    if prompt.key and agent.store.index.find(prompt.key, agent.ledger.turns):
        return prompt  # It is a repeat, by when a file may be gone.
    contents = await read_images(agent.spec, given)
    states.check_takes_prompts(agent.spec, agent.ledger)
    await trio.to_thread.run_sync(agent.store.images.keep, contents)
    return replace(prompt, images=tuple(contents))


async def send(agent: Agent, prompt: Prompt) -> int:
    """Queue a prompt, unless its key is known. Returns the number of its turn."""
    return (await place(agent, prompt)).number


async def place(agent: Agent, prompt: Prompt, *, to_shell: bool = False) -> Placement:
    """As `send`, for a client, who may steer and must be told what that cancelled."""
    check_prompt(prompt.text)
    if prompt.when == "now":
        steering.check_unconditional(if_done=prompt.if_done)
    async with agent.change() as change:
        if prompt.key and (known := agent.store.index.find(prompt.key, change.ledger.turns)):
            return Placement(known)
        states.check_takes_prompts(change.spec, change.ledger)
        is_futile = prompt.if_done and change.ledger.has_ended_badly and not change.ledger.queue
        if not is_futile:  # A prompt that is cancelled at once needs no engine.
            states.on(change, states.Woken())
        if change.seat.has_lost_engine and not to_shell:
            name = change.spec.name
            back = (
                f"`swarm resume -t {name}` brings it back"
                if change.seat.is_demoted
                else "Start it again"
            )
            gone = f"The engine in {name} has exited, so a shell would run this prompt."
            raise SwarmError(Code.ENGINE_EXITED, f"{gone} {back}, or send with --shell.")
        change.revise_seat(has_lost_engine=False)
        number = turns.queue(change, prompt)
        if prompt.when == "now":
            recorder.make_way(change, number)
    return Placement(number, change.warnings)


async def move(agent: Agent, number: int, position: int, *, now: bool) -> Placement:
    async with agent.change() as change:
        steering.move(change, number, position, now=now)
        if now:
            recorder.make_way(change, number)
    return Placement(number, change.warnings)


def wake(change: Change) -> None:
    states.check_takes_prompts(change.spec, change.ledger)
    states.on(change, states.Woken())


async def answer(agent: Agent, asked: methods.Answer) -> None:
    if asked.allow is None and asked.text is None and not asked.choices:
        raise SwarmError(Code.INVALID_PARAMS, "agent.answer needs `allow`, `text` or `choices`.")
    async with agent.change() as change:
        is_retiring = agent.lifecycle.stage is Stage.RETIRING
        request = requests.find_answerable(change, asked.request, is_retiring=is_retiring)
        given = requests.fitting_answer(request, asked, change.spec.name)
        if request.secret and given.allow and given.text:
            given = Answer(allow=True, text=agent.store.secret_answers.keep(given.text))
        texts = [asked.always] if isinstance(asked.always, str) else asked.always
        if given.allow and not isinstance(texts, bool):
            requests.keep_rules(change, request, rules_in_force.checked(texts))
        recorder.answer(change, request, given)


async def cancel(agent: Agent, only: int | None = None, why: Reason | None = None) -> int | None:
    """Cancel the running turn, or else the next, or `only` that one. With the last goes the goal.

    Returns the running turn's number, if the engine has yet to end it.
    """
    async with agent.change() as change:
        ledger = change.ledger
        if only is not None and not ledger.is_running(only):
            steering.check_not_offered(change, only, "withdrawn")
            turns.end_queued(change, [only] if only in ledger.queue else [], "cancelled")
            return None
        if ledger.queue and not ledger.running:
            steering.check_not_offered(change, ledger.queue[0], "withdrawn")
            # Whatever was left would start by itself at the reset.
            is_limited = ledger.reason is not None and ledger.reason.code == Code.USAGE_LIMIT
            turns.end_queued(change, ledger.queue if is_limited else ledger.queue[:1], "cancelled")
        else:
            change.calls_off_goal = not ledger.queue
            if ledger.is_active and not change.launch.cancelling:
                recorder.cancel_work(change, why)
        return ledger.running.number if ledger.running else None


async def withdraw(agent: Agent, number: int) -> None:
    """Cancel a turn only if it is still queued."""
    async with agent.change() as change:
        steering.check_waiting(change, number, "withdrawn")
        turns.end_queued(change, [number], "cancelled")


async def cancel_background(agent: Agent, why: Reason) -> None:
    """End its background work. Not during a turn, which the same request would end as well."""
    async with agent.change() as change:
        if change.ledger.background and not change.ledger.running:
            recorder.cancel_work(change, why)


def check_not_busy(spec: Spec, ledger: Ledger) -> None:
    if ledger.is_busy:
        busy = f"{spec.name} has unfinished work ({ledger.phase})."
        raise SwarmError(Code.AGENT_BUSY, f"{busy} --force ends it anyway.")


async def stop(agent: Agent, *, unless_busy: bool = False) -> None:
    async with agent.change() as change:
        if unless_busy:
            check_not_busy(change.spec, change.ledger)
        change.calls_off_goal = True
        states.on(change, states.Stopped())


async def shut_down(agent: Agent) -> None:
    """End the engine, and leave the agent so that the next daemon restores it."""
    async with agent.change() as change:
        if change.ledger.launch and change.launch.ending is None:
            change.revise_launch(ending="shutdown")
    await agent.wait_until(lambda: agent.ledger.launch is None)


async def let_retire(agent: Agent) -> None:
    """An engine that is falling asleep is as good as asleep, so wait until it is."""
    with trio.move_on_after(STOP_SECONDS):
        await agent.wait_until(lambda: agent.lifecycle.stage is not Stage.RETIRING)


async def resume(agent: Agent, asked: methods.Resume, context: Context) -> None:
    env = None if asked.env is None else launch_plan.capture(asked.env)
    if asked.fresh and asked.previous:
        raise SwarmError(Code.INVALID_PARAMS, "Choose either a fresh start or the previous one.")
    if asked.terminal:
        await context.tmux.check(tmux.find_program((env or agent.store.env()).get("PATH")))
    await let_retire(agent)
    async with agent.change() as change:
        was_demoted = change.spec.terminal and change.seat.is_demoted
        is_move = asked.terminal not in (None, change.spec.terminal)
        _check_resting(
            change, is_move or asked.previous or (was_demoted and asked.terminal is not None)
        )
        if is_move:
            if change.spec.engine == "shell":
                raise moves.shell_cannot_move()
            change.update(terminal=asked.terminal)
            stored = env or agent.store.env()
            launch_plan.check(change.spec, None, stored, context.settings.current())
        conversations.choose_for_resume(
            change, fresh=asked.fresh, previous=asked.previous, was_shell=was_demoted
        )
        if env is not None:
            settings = context.settings.current()
            secrets = launch_environment.secrets_in(change.spec, change.ledger, env, settings)
            agent.store.environment.save(env, secrets)
        change.revise_seat(
            is_demoted=False,
            has_lost_engine=False,
            parked=None,
            is_watched=False,
            is_last_try=False,
        )
        if change.ledger.launch:
            change.revise_launch(ending="retire")
        states.on(change, states.Resumed())
        agent.setbacks, agent.launch_at = 0, -math.inf


def _check_resting(change: Change, replaces_engine: bool) -> None:
    ledger, name = change.ledger, change.spec.name
    if ledger.state not in ("starting", "live"):
        return
    if not replaces_engine or ledger.state == "starting" or change.launch.ending:
        running = f"{name} is already running. To restart it, `swarm stop {name}` first."
        raise SwarmError(Code.ALREADY_RUNNING, running)
    if ledger.is_active or ledger.seat.guest:
        doing = f"running {ledger.seat.guest}" if ledger.seat.guest else ledger.phase
        raise SwarmError(Code.AGENT_BUSY, f"{name} is {doing}. Only a resting agent can be moved.")
