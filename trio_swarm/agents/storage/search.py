"""Finding text in a log. It reads the whole file, so it runs in a thread."""

import math
import re
from collections.abc import Callable, Iterable, Iterator

from trio_swarm.agents.core.stored import Commit
from trio_swarm.agents.storage import search_filter
from trio_swarm.agents.storage.log import EventLog, backward, first_after, forward
from trio_swarm.protocol import events, limits

_CONTEXT_CHARACTERS = 80


def matches(
    log: EventLog, text: str, check_cancelled: Callable[[], None]
) -> Iterator[tuple[events.Event, str]]:
    """The first event of each message that has the text, and the line where it first does."""
    with log.mapped(log.size) as data:

        def found_in(start: int, end: int) -> list[tuple[events.Event, str]]:
            return list(_matches_in(log.entries(forward(data, start, end)), text, check_cancelled))

        done, told = 0, set[int]()
        for stretch in search_filter.stretches(data, text, check_cancelled):
            if stretch.stop <= done:
                continue
            lead_in = _bytes_of(log, backward(data, stretch.start), characters=len(text))
            found = found_in(max(done, stretch.start - lead_in), stretch.stop)
            prompts = [it for it in found if _is_aside(it[0])]
            if found := [it for it in found if not _is_aside(it[0])]:
                # The first and the last may be parts of messages that reach beyond the stretch.
                first, last = found[0][0], found[-1][0]
                start, end = first_after(data, first.seq - 1), first_after(data, last.seq - 1)
                start -= _bytes_of(log, backward(data, start), _message(first))
                done = end + _bytes_of(log, forward(data, end, len(data)), _message(last))
                found = found_in(start, done)
            for event, line in sorted([*prompts, *found], key=lambda it: it[0].seq):
                if event.seq not in told:
                    told.add(event.seq)
                    yield event, line


def _is_aside(event: events.Event) -> bool:
    """A prompt can be queued in the middle of a message, which goes on after it."""
    return isinstance(event, events.TurnQueued)


def _bytes_of(
    log: EventLog, lines: Iterator[bytes], message: object = None, characters: float = math.inf
) -> int:
    """How far these lines go until they leave that message, or have had so many characters."""
    size = 0
    for line in lines:
        for event in log.entries(iter([line])):
            if not (isinstance(event, Commit) or _is_aside(event)) and (words := _words(event)):
                if characters <= 0 or message not in (None, _message(event)):
                    return size
                characters -= len(words)
        size += len(line) + 1
    return size


def _matches_in(
    log: Iterable[events.Event | Commit], text: str, check_cancelled: Callable[[], None]
) -> Iterator[tuple[events.Event, str]]:
    wanted = re.compile(re.escape(text), re.IGNORECASE)
    first: events.Event | None = None
    chunks: list[str] = []
    size, is_found = 0, False
    for event in log:
        check_cancelled()
        if isinstance(event, Commit) or not (words := _words(event)):
            continue
        if _is_aside(event):
            if line := _line(wanted, words):
                yield event, line
            continue
        is_new = first is None or _message(event) != _message(first)
        if first and not is_found and (is_new or size > limits.TEXT_CHARACTERS):
            passage = "".join(chunks)
            if line := _line(wanted, passage):
                yield first, line
            # The text may lie across the end of a chunk.
            chunks, size, is_found = [passage[-len(text) - _CONTEXT_CHARACTERS :]], 0, bool(line)
        if is_new:
            first, chunks, size, is_found = event, [], 0, False
        if not is_found:
            chunks.append(words)
            size += len(words)
    if first and not is_found and (line := _line(wanted, "".join(chunks))):
        yield first, line


def _message(event: events.Event) -> object:
    """The same for the chunks of one message."""
    if isinstance(event, events.Text | events.Thought):
        return type(event), event.turn
    return event.call if isinstance(event, events.ToolOutput | events.ToolEnded) else event.seq


def _words(event: events.Event) -> str | None:
    match event:
        case events.Text() | events.Thought() | events.Notice() | events.RequestClosed():
            return event.text
        case events.ToolOutput() | events.ToolEnded():
            return event.output
        case events.TurnQueued():
            return event.prompt
        case events.ToolStarted():
            return "\n".join([event.title, *search_filter.strings_in(event.input)])
        case events.RequestOpened() if event.request.kind == "question":
            return f"{event.request.title}\n{event.request.detail}"
        case events.TurnEnded() if event.error:
            return event.error.detail
    return None


def _line(wanted: re.Pattern[str], passage: str) -> str | None:
    if (found := wanted.search(passage)) is None:
        return None
    before = passage[: found.start()].rpartition("\n")[2].lstrip()
    after = passage[found.end() :].partition("\n")[0].rstrip()
    if len(before) > _CONTEXT_CHARACTERS // 2:
        before = "…" + before[-_CONTEXT_CHARACTERS // 2 :]
    if len(after) > _CONTEXT_CHARACTERS:
        after = after[:_CONTEXT_CHARACTERS] + "…"
    return before + found[0] + after
