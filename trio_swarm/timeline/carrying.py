"""Carrying what a model knew into the conversation of the next launch.

An undo, a fork and a move each leave a note in `Ledger.handover`, and this acts on it just before
the engine starts. It gets its own history where that is sound, and otherwise a brief.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from trio_swarm.agents import Agent
from trio_swarm.agents.core import conversations, states
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.points import Bookmark, Exchange
from trio_swarm.config import Settings, SettingsFile
from trio_swarm.engines import histories
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.methods.timeline import Memory
from trio_swarm.protocol.records import Reason
from trio_swarm.system import handover_words
from trio_swarm.timeline import brief, engine_history, past
from trio_swarm.worktrees import diffing, snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_LISTED_FILES = 200
WORDS: dict[Memory, str] = {
    "history": "The engine has its own history up to there.",
    "brief": handover_words.BRIEF,
    "none": handover_words.NOTHING,
}


def memory_for(bookmark: Bookmark | None, engine: str, *, is_sandboxed: bool) -> Memory:
    """Decide what a launch of that engine can be given."""
    if bookmark is None or bookmark.is_blank or engine == "shell":
        return "none"
    can_install = engine in histories.FILES or (engine == "opencode" and not is_sandboxed)
    return "history" if bookmark.path and bookmark.engine == engine and can_install else "brief"


def memory_of(agent: Agent) -> Memory:
    """What it has been given since its fork or its latest undo, or is about to be."""
    spec, ledger = agent.spec, agent.ledger
    if ledger.handover.start_from or spec.engine == "shell":
        return memory_for(ledger.handover.start_from, spec.engine, is_sandboxed=spec.sandbox)
    return "brief" if ledger.handover.brief else "history" if ledger.has_history else "none"


async def load(
    agent: Agent, bookmark: Bookmark, env: Mapping[str, str], settings: Settings
) -> bytes:
    """Read a history now, so that a request which needs it can still be refused."""
    try:
        return await engine_history.read(bookmark, agent.store.folder, agent.spec, env, settings)
    except SwarmError as error:
        cure = "Nothing was changed. With --brief, the model gets a brief from the log instead."
        raise SwarmError(error.code, f"{error} {cure}") from None


def exchanges_before(agent: Agent, seq: int, since: int) -> list[Exchange]:
    def own(numbers: Iterator[int]) -> Iterator[Exchange]:
        for turn in map(agent.turn, numbers):
            if turn.started_at:
                reply = "" if turn.joined else turn.result or ""
                yield Exchange(turn.prompt or "[None: it went on by itself.]", reply, turn.status)

    numbers = iter(past.leading_to(agent, seq, since))
    inherited = [] if since else agent.store.inheritance.exchanges()
    first = inherited.pop(0) if inherited else next(own(numbers), None)
    return brief.fitting(first, itertools.chain(own(reversed([*numbers])), reversed(inherited)))


async def prepare(settings: SettingsFile, agent: Agent) -> bool:
    """Make the conversation that the next launch needs. Returns whether there was nothing to do."""
    handover, spec = agent.ledger.handover, agent.spec
    if not (handover.is_due or (handover.brief and spec.terminal)):
        return True
    if agent.ledger.restoring:  # A brief tells of the files.
        await agent.wait_until(lambda: not agent.ledger.restoring)
        return False
    try:
        conversation, text, bookmark, remark = await _carry(agent, settings.current())
        if text and spec.terminal:
            cure = f"`swarm resume --headless {spec.name}` gives it one, and --fresh goes without."
            lost = f"{remark or ''} A brief cannot be given in a terminal. {cure}".strip()
            raise SwarmError(Code.CONVERSATION_LOST, lost)
    except SwarmError as error:
        async with agent.change() as change:
            if (change.spec, change.ledger.handover) == (spec, handover):
                why = Reason(error.code, error.message)
                is_lost = error.code == Code.CONVERSATION_LOST and change.ledger.state == "starting"
                states.on(change, states.Held(why) if is_lost else states.CannotLaunch(why))
        return False
    async with agent.change() as change:
        if (change.spec, change.ledger.handover) == (spec, handover):
            _record(change, conversation, text, bookmark, remark)
    return False


async def _carry(
    agent: Agent, settings: Settings
) -> tuple[str | None, str | None, Bookmark | None, str | None]:
    """Return the conversation or else the brief, what it was made from, and a remark."""
    spec, env, remark = agent.spec, agent.store.env(), None
    bookmark = await past.present_bookmark(agent, settings)
    memory = memory_for(bookmark, spec.engine, is_sandboxed=spec.sandbox)
    if memory == "none" or conversations.needs_fresh_start(spec, agent.ledger):
        return None, None, None, None
    assert bookmark is not None
    if memory == "history":
        try:
            history = await engine_history.read(bookmark, agent.store.folder, spec, env, settings)
            conversation = await engine_history.install(history, bookmark, spec, env, settings)
        except (SwarmError, ValueError, LookupError, TypeError, RecursionError) as error:
            if isinstance(error, SwarmError) and error.code != Code.CONVERSATION_LOST:
                raise
            remark = f"The history could not be carried over. {error}"
        else:
            return conversation, None, bookmark, None
    elif agent.ledger.handover.left:  # An undo or a fork has said so already.
        remark = ""
    return None, await _brief_for(agent, bookmark), bookmark, remark


async def _brief_for(agent: Agent, bookmark: Bookmark) -> str:
    change = None
    with contextlib.suppress(SwarmError, OSError):  # The model can look for itself.
        change = await _change_so_far(AgentWorktree.of(agent))
    text = brief.text(
        exchanges_before(agent, agent.ledger.seq + 1, bookmark.since), agent.spec.cwd, change
    )
    return text.encode(errors="replace").decode()  # A file's name need not be text.


async def _change_so_far(worktree: AgentWorktree) -> str:
    now = await snapshot.take(worktree, largest=brief.PATCH_BYTES * 100)
    size = await diffing.since_fork(worktree, now)
    patch = await diffing.patch(worktree.repository, size.base, now.tree, brief.PATCH_BYTES)
    if len(patch.encode()) < brief.PATCH_BYTES:
        return patch
    names = "\n".join(file.path for file in size.files[:_LISTED_FILES])
    return (
        f"{patch}\n[The rest is left out. {size.files_changed} files differ, among them:]\n{names}"
    )


def _record(
    change: Change,
    conversation: str | None,
    text: str | None,
    bookmark: Bookmark | None,
    remark: str | None,
) -> None:
    handover = change.ledger.handover
    is_others = bookmark is not None and bookmark.is_others(change.spec.profile)
    change.revise_handover(
        start_from=None,
        left=None,
        brief=text,
        briefed_turn=0,
        has_changed_account=bool(conversation and (is_others or handover.has_changed_account)),
    )
    conversations.switch(change, conversation, has_history=conversation is not None)
    change.revise_handover(since=bookmark.since if bookmark else change.ledger.seq)
    if handover.left:  # They may be in the other engine's or account's folder.
        change.revise_seat(previous=None, parked=None)
    if remark is not None:
        change.notice(f"{remark} {WORDS['brief']}".strip())


def as_copy(bookmark: Bookmark, path: str | None) -> Bookmark:
    """The bookmark for our own copy of that history or, with no path, for a brief."""
    return replace(bookmark, path=path, end=None, checksum=0)
