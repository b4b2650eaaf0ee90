"""An engine typed into a plain terminal is adopted while it runs, under that agent's id. Pure."""

import shlex
from collections.abc import Sequence

from trio_swarm.agents.core import conversations, requests, states, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.running.pane import hooks
from trio_swarm.engines.catalog import TUIS
from trio_swarm.engines.plain import PlainShell
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason

_EXITS = ("/exit", "/quit", "exit", "quit")


def notice_foreground(change: Change, shell: int, pid: int, argv: Sequence[str]) -> None:
    """Follow an engine that has come to the foreground of a plain terminal, or has left it."""
    if not (change.is_plain_terminal and change.launch.ready):
        return
    kind = next((kind for kind in TUIS.values() if kind.recognises(argv)), None)
    if change.seat.guest and (kind is None or pid != change.ledger.pid):
        finish_exit_command(change)
        release(change, "left the terminal")
        hooks.become(change, PlainShell())
        states.on(change, states.Found(shell))
    if kind is not None and not change.seat.guest:
        change.revise_seat(guest=kind.name, has_lost_engine=False)
        hooks.become(change, kind(is_guest=True))
        states.on(change, states.Found(pid))
        change.notice(f"{kind.name} was started in the terminal, and is now followed.")


def finish_exit_command(change: Change) -> None:
    running = change.ledger.running
    if running and change.prompt_of(running.number).strip() in _EXITS:
        turns.end_running(change, "done")


def release(change: Change, how: str) -> None:
    guest, conversation = change.seat.guest, change.ledger.conversation
    if guest is None:
        return
    turns.set_background(change, ())
    requests.withdraw_all(change)
    change.revise_launch(is_unconfirmed=False)
    turns.end_running(change, "interrupted", Reason(Code.INTERRUPTED, f"{guest} {how}."))
    # A prompt that was meant for the engine must not be run by the shell.
    meant = Reason(Code.CONVERSATION_LOST, f"{guest} {how} before this turn.")
    turns.end_queued(change, change.ledger.queue, "failed", meant)
    again = conversation and shlex.join(TUIS[guest].resume_command(conversation))
    change.notice(f"{guest} {how}." + (f" To resume it: {again}" if again else ""))
    conversations.switch(change, None)
    change.revise_seat(guest=None, has_lost_engine=True)
