"""The `Report` that turns what an engine's translation says into events."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import msgspec
from msgspec.structs import astuple, replace

from trio_swarm.agents.core import (
    conversations,
    moves,
    requests,
    scheduling,
    states,
    steering,
    turns,
)
from trio_swarm.agents.core.change import Change, chunks
from trio_swarm.agents.core.ledger import turn_number
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.engines.base import Json, as_amount
from trio_swarm.protocol import codec, events, limits
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Action, Outcome, Reason, RequestKind, Usage

_MOST_HOSTS = 50
_MOST_UNKNOWN_KINDS = 50


class Reader(Protocol):
    def __call__(self, path: str, *, from_end: bool = False) -> str | None: ...


def _number_of(turn: str) -> int:
    """A dialogue knows a turn by its agent's id and its own."""
    return turn_number(turn.rpartition("/")[2])


def _checked(value: Any, kind: Any) -> Any:
    """An engine's value of the wrong type would be logged, and make the log unreadable."""
    return msgspec.convert(msgspec.to_builtins(value), kind)


class Recorder:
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

    def tool_started(
        self, call: str, name: str, title: str, arguments: Any, diff: str | None = None
    ) -> None:
        call, name, title = _checked([call, name, title], list[str])
        head = self._change.head(self._change.running_turn)
        self._change.add(
            events.ToolStarted(*head, call=call, name=name, title=title, input=arguments, diff=diff)
        )

    def tool_ended(self, call: str, ok: bool, output: str, diff: str | None = None) -> None:
        call, output = _checked([call, output], list[str])
        change, turn = self._change, self._change.running_turn
        *leading, last = chunks(output) or [""]
        for chunk in leading:
            change.add(events.ToolOutput(*change.head(turn), call=call, output=chunk))
        head = change.head(turn)
        change.add(events.ToolEnded(*head, call=call, ok=bool(ok), output=last, diff=diff))

    def ask(
        self,
        ref: str,
        kind: RequestKind,
        title: str,
        detail: str,
        options: Sequence[str] = (),
        *,
        secret: bool = False,
        multiple: bool = False,
        action: Action | None = None,
    ) -> None:
        ref, title, detail, *options = _checked([ref, title, detail, *options], list[str])
        action = _checked(action, Action | None)
        requests.open_request(
            self._change,
            ref,
            kind,
            title,
            detail,
            options,
            secret=bool(secret),
            multiple=multiple,
            action=action,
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

    def steer_taken(self, turn: str) -> None:
        if not steering.take(self._change, _number_of(turn)):
            self.begin_own_turn()

    def steer_returned(self, turn: str) -> None:
        steering.give_back(self._change, _number_of(turn))

    def steer_refused(self, turn: str, why: Reason) -> None:
        steering.refuse(self._change, _number_of(turn), why)

    def models(self, names: Mapping[str, str]) -> None:
        self._change.models = _checked(names, dict[str, str])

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
        error = moves.as_limit(change, error)
        turns.end_running(change, status, error, result if isinstance(result, str) else None)
        lacks_login = error is not None and error.code == Code.CREDENTIAL_REQUIRED
        if error and lacks_login and change.ledger.queue and change.launch.resumable:
            hold = scheduling.hold_for_login(change.spec, error)
            self.refuse(Code(hold.code), hold.detail)
