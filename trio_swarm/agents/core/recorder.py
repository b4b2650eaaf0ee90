"""Run an engine's dialogue inside a commit. It does no I/O but to follow links.

The dialogue is rebuilt from the ledger each time and stored back, so a commit that the disk
refuses, or a daemon that dies, leaves it exactly where the log is.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from trio_swarm.agents.core import background, conversations, queue, requests, steering, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.description import is_steerable
from trio_swarm.agents.core.dialogue_memory import recalled, recast
from trio_swarm.agents.core.ledger import turn_id
from trio_swarm.agents.core.recording import Reader, Recorder
from trio_swarm.agents.core.stored import Launch
from trio_swarm.engines.base import Answer, Dialogue, Json, Setup
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.engines.images import Image
from trio_swarm.protocol import codec, events, limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, Request

MISREADINGS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def open_launch(change: Change, kind: type[Dialogue], setup: Setup) -> None:
    is_fresh = setup.conversation is None
    change.ledger.launch = Launch(kind.protocol, setup.model, setup.permissions, is_fresh=is_fresh)
    change.ledger.offset = 0
    change.revise_launch(memory=recast(kind.open(setup, Recorder(change)), Json))


def read(change: Change, lines: Sequence[bytes | None], read_file: Reader | None = None) -> None:
    """Take in lines of the engine's output. None stands for one that was over the limit."""
    with _resumed(change, read_file) as (dialogue, report):
        joined = _joined(dialogue, lines) if len(lines) > 1 else None
        for line in lines[:1] if joined else lines:
            try:
                _read_line(line, dialogue, report, joined)
            except SwarmError as error:
                _give_up_turn(change, Reason(error.code, error.message), dialogue, report)
    answer_unasked(change)  # In the same commit, so that nobody sees it as blocked.


def start_turn(change: Change, number: int) -> None:
    with _resumed(change) as (dialogue, report):
        queued = turns.start_queued(change, number, lambda it: _why_unfit(dialogue, it))
        if queued is None:
            dialogue.prompt_lost(report)
        else:
            text = conversations.with_brief(change, number, queued.prompt)
            dialogue.prompt(_name_of(change, number), text, report, _images_of(queued))


def offer_steers(change: Change) -> None:
    """Give the engine each prompt that is to go into its running turn, if it can take one now."""
    while (number := steering.next_to_offer(change.ledger)) is not None:
        queued = change.queued(number)
        with _resumed(change) as (dialogue, report):
            if not dialogue.takes_steer():
                return
            if why := turns.why_incomplete(change, queued) or _why_unfit(dialogue, queued):
                turns.end_queued(change, [number], "failed", why)
            else:
                steering.note_offer(change, number)
                dialogue.steer(_name_of(change, number), queued.prompt, report, _images_of(queued))


def make_way(change: Change, number: int) -> None:
    """Cancel the running turn for one sent `now`, unless it can be steered."""
    ledger = change.ledger
    current = ledger.running.number if ledger.running else queue.starting(ledger)
    if current is None or current == number or _can_steer(change):
        return
    what = "A terminal" if change.spec.terminal else f"The {change.spec.engine} engine"
    effect = f"{turn_id(current)} is cancelled and {turn_id(number)} goes first"
    change.warn(f"{what} cannot be steered, so {effect}.")
    if not ledger.running:
        turns.end_queued(change, [current], "cancelled")
    elif not change.launch.cancelling:
        cancel_work(change, None)


def _can_steer(change: Change) -> bool:
    if change.spec.terminal or change.ledger.running is None:
        return is_steerable(change.spec)
    with _resumed(change) as (dialogue, _):
        return dialogue.can_steer()


def _why_unfit(dialogue: Dialogue, queued: events.TurnQueued) -> Reason | None:
    why = dialogue.why_no_images() if queued.images else None
    return Reason(Code.OPTION_UNSUPPORTED, f"{why} The prompt was not sent.") if why else None


def _name_of(change: Change, number: int) -> str:
    return f"{change.spec.id}/{turn_id(number)}"


def _images_of(queued: events.TurnQueued) -> list[Image]:
    return [*map(Image, queued.images)]


def ask_for_models(change: Change) -> None:
    with _resumed(change) as (dialogue, report):
        dialogue.list_models(report)


def cancel(change: Change) -> None:
    change.revise_launch(cancelling=change.ledger.running is not None)
    if change.launch.token is None:  # In a pane, the agent's task presses the key.
        with _resumed(change) as (dialogue, report):
            dialogue.cancel(report)


def cancel_work(change: Change, why: Reason | None) -> None:
    """Ask the engine to end its running turn or, with none, its background work."""
    if change.ledger.running:
        change.revise_launch(cancelled_for=why)
    elif change.launch.token is None:  # No key ends background work in a pane.
        background.record_cancel(change, why)
    cancel(change)


def cut_short(change: Change) -> None:
    with _resumed(change) as (dialogue, report):
        dialogue.cut_short(report)


def answer(
    change: Change,
    request: Request,
    given: Answer,
    *,
    timed_out: bool = False,
    rules: tuple[str, ...] = (),
) -> None:
    """Close a request, and pass its answer to the engine."""
    ref = requests.close_with_answer(change, request, given, timed_out=timed_out, rules=rules)
    if change.rules.deny:  # What the engine stopped asking about, no rule would see.
        given = dataclasses.replace(given, always=False)
    with _resumed(change) as (dialogue, report):
        try:
            dialogue.answer(ref, given, report)
        except MISREADINGS as error:  # The engine would wait for ever.
            odd = f"The engine's request has an unknown shape ({error!r}), so it got no answer."
            _give_up_turn(change, Reason(Code.ENGINE_ERROR, odd), dialogue, report)


def answer_unasked(change: Change) -> None:
    """Answer each open request that needs no person."""
    for request in change.ledger.requests:
        is_open = request.id in change.launch.refs  # One answer can withdraw another request.
        if is_open and (decided := requests.unasked_answer(change, request)):
            answer(change, request, decided.answer, rules=decided.rules)


def deny_overdue(change: Change, default_timeout: float | None) -> None:
    while overdue := requests.overdue_denial(change, default_timeout):
        answer(change, *overdue, timed_out=True)


@contextlib.contextmanager
def _resumed(change: Change, read: Reader | None = None) -> Iterator[tuple[Dialogue, Recorder]]:
    with recalled(change, DIALOGUES[change.launch.protocol]) as dialogue:
        yield dialogue, Recorder(change, read)


def _joined(dialogue: Dialogue, lines: Sequence[bytes | None]) -> Json | None:
    try:
        return dialogue.join(lines)
    except (TypeError, ValueError, RecursionError):
        return None


def _read_line(
    line: bytes | None, dialogue: Dialogue, report: Recorder, message: Any = None
) -> None:
    """`message` is what the line stands for, if that is known."""
    if line is None:
        too_long = f"The engine printed a line of over {limits.ENGINE_LINE // limits.MIB} MiB."
        raise SwarmError(Code.TOO_LARGE, too_long)
    if not line.strip():
        return
    try:
        whole = line if line.isascii() else line.decode(errors="replace").encode()
        message = message or codec.decode(whole)
    except SwarmError as error:
        if error.code == Code.TOO_LARGE:
            too_deep = f"The engine printed a line nested over {limits.NESTING} deep."
            raise SwarmError(Code.TOO_LARGE, too_deep) from None
        message = None
    if not isinstance(message, dict):
        report.notice(f"The engine printed a line that is not a JSON message: {_start_of(line)}")
        return
    try:
        if "trio_swarm_notice" in message:
            report.hear_sandbox(message)
        else:
            dialogue.read(message, report)
    except MISREADINGS as error:
        report.notice(f"The engine sent a message of unknown shape ({error!r}): {_start_of(line)}")
    except (OSError, SwarmError):
        raise  # The log's, not the dialogue's.
    except Exception as error:  # The same line would raise it again at every retry.
        bug = f"trio-swarm failed on a message from the engine ({error!r}): {_start_of(line)}"
        raise SwarmError(Code.INTERNAL_ERROR, bug) from None


def _give_up_turn(change: Change, why: Reason, dialogue: Dialogue, report: Recorder) -> None:
    """The dropped line may have been a request or the end, which will not come again."""
    report.notice(why.detail)
    if not change.launch.ready:
        report.refuse(Code(why.code), why.detail)
    elif change.ledger.running and change.launch.failure is None:
        change.revise_launch(failure=why, cancelling=True)
        dialogue.cancel(report)


def _start_of(line: bytes) -> str:
    return line[:300].decode(errors="replace").strip()
