"""Run an engine's dialogue inside a commit. It does no I/O but to follow links.

The dialogue is rebuilt from the ledger each time and stored back, so a commit that the disk
refuses, or a daemon that dies, leaves it exactly where the log is.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import msgspec
from msgspec.structs import astuple, replace

from trio_swarm.agents.core import background, conversations, requests, scheduling, states, turns
from trio_swarm.agents.core.change import Change, chunks
from trio_swarm.agents.core.dialogue_memory import recalled, recast
from trio_swarm.agents.core.ledger import turn_id
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.stored import Launch
from trio_swarm.engines.base import Answer, Dialogue, Json, Setup, as_amount
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.protocol import codec, events, limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Action, Outcome, Reason, Request, RequestKind, Usage

MISREADINGS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
_MOST_HOSTS = 50
_MOST_UNKNOWN_KINDS = 50


class Reader(Protocol):
    def __call__(self, path: str, *, from_end: bool = False) -> str | None: ...


def open_launch(change: Change, kind: type[Dialogue], setup: Setup) -> None:
    is_fresh = setup.conversation is None
    change.ledger.launch = Launch(kind.protocol, setup.model, setup.permissions, is_fresh=is_fresh)
    change.ledger.offset = 0
    change.revise_launch(memory=recast(kind.open(setup, Recorder(change)), Json))


def read(change: Change, lines: Sequence[bytes | None], read_file: Reader | None = None) -> None:
    """Take in lines of the engine's output. None stands for one that was over the limit."""
    if (text := DIALOGUES[change.launch.protocol].skim(lines)) is not None:
        change.say(events.Text, change.running_turn, text)
        return
    with _resumed(change, read_file) as (dialogue, report):
        for line in lines:
            try:
                _read_line(line, dialogue, report)
            except SwarmError as error:
                _give_up_turn(change, Reason(error.code, error.message), dialogue, report)
    answer_unasked(change)  # In the same commit, so that nobody sees it as blocked.


def start_turn(change: Change, number: int) -> None:
    prompt = turns.start_queued(change, number)
    with _resumed(change) as (dialogue, report):
        if prompt is None:
            dialogue.prompt_lost(report)
        else:
            dialogue.prompt(f"{change.spec.id}/{turn_id(number)}", prompt, report)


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
        given = Answer(allow=given.allow, text=given.text)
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
def _resumed(change: Change, read: Reader | None = None) -> Iterator[tuple[Dialogue, "Recorder"]]:
    with recalled(change, DIALOGUES[change.launch.protocol]) as dialogue:
        yield dialogue, Recorder(change, read)


def _read_line(line: bytes | None, dialogue: Dialogue, report: "Recorder") -> None:
    if line is None:
        too_long = f"The engine printed a line of over {limits.ENGINE_LINE // limits.MIB} MiB."
        raise SwarmError(Code.TOO_LARGE, too_long)
    if not line.strip():
        return
    try:
        message = codec.decode(line if line.isascii() else line.decode(errors="replace").encode())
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


def _give_up_turn(change: Change, why: Reason, dialogue: Dialogue, report: "Recorder") -> None:
    """The dropped line may have been a request or the end, which will not come again."""
    report.notice(why.detail)
    if not change.launch.ready:
        report.refuse(Code(why.code), why.detail)
    elif change.ledger.running and change.launch.failure is None:
        change.revise_launch(failure=why, cancelling=True)
        dialogue.cancel(report)


def _start_of(line: bytes) -> str:
    return line[:300].decode(errors="replace").strip()


def _checked(value: Any, kind: Any) -> Any:
    """An engine's value of the wrong type would be logged, and make the log unreadable."""
    return msgspec.convert(msgspec.to_builtins(value), kind)


class Recorder:
    """The `Report` that turns what a dialogue says into events."""

    def __init__(self, change: Change, read: Reader | None = None) -> None:
        self._change, self._read = change, read

    def send(self, message: Json) -> None:
        self._change.send(codec.encode(message).decode())

    def ready(self, *, resumable: bool = True) -> None:
        change = self._change
        change.revise_launch(ready=True, resumable=bool(resumable))
        states.on(change, states.Ready())

    def refuse(self, code: Code, detail: str) -> None:
        if self._change.launch.ending is None:
            self._change.revise_launch(ending="refused", failure=Reason(code, str(detail)))

    def awaits_login(self, detail: str | None) -> None:
        if self._change.launch.ending is None:
            why = None if detail is None else Reason(Code.CREDENTIAL_REQUIRED, detail)
            self._change.revise_launch(failure=why)

    def conversation(self, conversation: str) -> None:
        conversations.switch(self._change, _checked(conversation, str))

    def text(self, text: str, turn: str | None = None) -> None:
        turn = turn.rpartition("/")[2] if turn else self._change.running_turn
        self._change.say(events.Text, turn, text if type(text) is str else _checked(text, str))

    def reply_so_far(self) -> str | None:
        return turns.reply_so_far(self._change)

    def thought(self, text: str) -> None:
        self._change.say(events.Thought, self._change.running_turn, _checked(text, str))

    def tool_started(self, call: str, name: str, title: str, arguments: Any) -> None:
        call, name, title = _checked([call, name, title], list[str])
        head = self._change.head(self._change.running_turn)
        self._change.add(
            events.ToolStarted(*head, call=call, name=name, title=title, input=arguments)
        )

    def tool_ended(self, call: str, ok: bool, output: str) -> None:
        call, output = _checked([call, output], list[str])
        change, turn = self._change, self._change.running_turn
        *leading, last = chunks(output) or [""]
        for chunk in leading:
            change.add(events.ToolOutput(*change.head(turn), call=call, output=chunk))
        change.add(events.ToolEnded(*change.head(turn), call=call, ok=bool(ok), output=last))

    def ask(
        self,
        ref: str,
        kind: RequestKind,
        title: str,
        detail: str,
        options: Sequence[str] = (),
        *,
        secret: bool = False,
        action: Action | None = None,
    ) -> None:
        ref, title, detail, *options = _checked([ref, title, detail, *options], list[str])
        action = _checked(action, Action | None)
        requests.open_request(
            self._change, ref, kind, title, detail, options, secret=bool(secret), action=action
        )

    def withdraw(self, ref: str) -> None:
        requests.withdraw(self._change, ref)

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def usage(self, usage: Usage, model: str | None = None) -> None:
        try:
            usage = _checked(usage, Usage)
            if any(amount != as_amount(amount) for amount in astuple(usage)):
                raise ValueError("a number is out of range")
        except ValueError as error:  # The end of the turn often follows.
            return self.notice(f"The engine reported usage of unknown shape: {error}.")
        head = self._change.head(self._change.running_turn)
        model = model if isinstance(model, str) and model else None
        return self._change.add(events.Used(*head, usage=usage, model=model))

    def background(self, tasks: Sequence[str]) -> None:
        turns.set_background(self._change, _checked(tasks, list[str]))

    def subagents(self, are_at_work: bool) -> None:
        self._change.revise_launch(has_subagent=are_at_work)

    def wakeups(self, titles: Sequence[str]) -> None:
        turns.set_wakeups(self._change, _checked(titles, list[str]))

    def read(self, path: str, *, from_end: bool = False) -> str | None:
        return self._read(path, from_end=from_end) if self._read else None

    def notice(self, text: str) -> None:
        self._change.notice(str(text))

    def hear_sandbox(self, said: Json) -> None:
        """Record a notice from a sandbox's wrapper. Each refused host gets one for each launch."""
        told, turn = self._change.launch.refused_hosts, self._change.ledger.running
        if said["host"] is not None:
            host = str(said["host"])[:300]
            is_engines_own = said["is_routine"] and not (turn and turn.tool)
            if is_engines_own or host in told or len(told) >= _MOST_HOSTS:
                return
            self._change.revise_launch(refused_hosts=(*told, host))
        routine = " The engine also asks for that host by itself, and does without it."
        self.notice(f"{said['trio_swarm_notice']}{routine if said['is_routine'] else ''}")

    def unknown(self, kind: str) -> None:
        kind, known = str(kind)[:100], self._change.launch.unknown
        if kind not in known and len(known) < _MOST_UNKNOWN_KINDS:
            self._change.revise_launch(unknown=(*known, kind))
            self.notice(f"The engine sent a message of unknown kind {kind!r}, which is ignored.")

    def fail_queued(self, why: Reason, how_many: Callable[[Iterable[str]], int]) -> None:
        change, queue = self._change, self._change.ledger.queue
        if change.spec.threading == "single":
            turns.end_queued(change, queue[: how_many(map(change.prompt_of, queue))], "failed", why)

    def begin_own_turn(self) -> None:
        if self._change.ledger.running is None:
            turns.start(self._change, turns.queue(self._change, Prompt("", "engine")))

    def end_turn(
        self, status: Outcome, error: Reason | None = None, result: str | None = None
    ) -> None:
        if status == "cancelled":  # `end_running` changes it back if somebody asked.
            status, error = (
                "interrupted",
                Reason(Code.INTERRUPTED, "The engine broke the turn off."),
            )
        error = error and replace(error, detail=str(error.detail)[: limits.TEXT_CHARACTERS])
        change = self._change
        turns.end_running(change, status, error, result if isinstance(result, str) else None)
        lacks_login = error is not None and error.code == Code.CREDENTIAL_REQUIRED
        if error and lacks_login and change.ledger.queue and change.launch.resumable:
            hold = scheduling.hold_for_login(change.spec, error)
            self.refuse(Code(hold.code), hold.detail)
