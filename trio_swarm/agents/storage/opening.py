"""Opening an agent's folder when a daemon starts, whatever state it was left in.

The log is the truth, so a `meta.json` that cannot be read is made again from it. A folder that
cannot be opened at all is not written to.
"""

import os

from msgspec.structs import asdict

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.damage import Replay
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import FORMAT, Commit, Spec
from trio_swarm.agents.storage import migration, recovery
from trio_swarm.agents.storage.log import COMMIT
from trio_swarm.agents.storage.store import Meta, Store, check_format
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock, files

_ARGUMENTS_LOST = (
    "meta.json was made again from a log of an earlier version, which does not have the engine's "
    "arguments. If the agent was started with any, it now runs without them."
)


def is_leftover(store: Store) -> bool:
    """Whether the folder is what a `rm`, or a spawn that was never answered, left when cut short.

    Both leave no `meta.json`. But `rm` renames that file and then deletes the environment, and a
    spawn logs one commit. Any other folder without that file is an agent that has lost it.
    """
    if store.exists():
        return False
    if store.is_half_deleted() or not os.path.exists(store.log.path):
        return True
    with store.log.mapped(os.stat(store.log.path).st_size) as log:
        return log.find(COMMIT) == log.rfind(COMMIT)


def open_agent(store: Store) -> tuple[Spec, Ledger]:
    """The checkpoint and the commits after it."""
    log, remark, doubt = store.log, None, None
    try:
        meta = store.read_meta()
    except SwarmError as error:
        if error.code != Code.DAMAGED_RECORD or not (meta_ := _first_meta(store)):
            raise
        meta, remark = meta_, f"{error.message} It was made again from the log."
        doubt = _ARGUMENTS_LOST if meta.format < FORMAT else None
    if meta.format < FORMAT:
        store.write_meta(meta := migration.copy_log(log.path, meta))
    migration.adopt_copy(log.path)

    length, replay = os.stat(log.path).st_size, Replay(meta.spec, meta.checkpoint, store.index.seqs)
    replay.doubt = doubt
    is_indexed = store.index.covers(meta.checkpoint.turns)
    if not recovery.seek_checkpoint(log, meta.log_size, meta.checkpoint.seq, length):
        replay.distrust(f"{log.path} has been cut short, so it is not certain what the agent did.")
    store.checkpointed = log.size
    for lines in recovery.commits(log, meta.checkpoint.seq, length):
        replay.take(lines, log.path)
    if not is_indexed:
        store.rebuild_index()
    store.index.record(replay.turn_events)
    if length > store.checkpointed:
        log.cut()
        files.sync(log.path)  # The last daemon may have died before it did.
    if remark or replay.doubt or log.has_damage:
        return _record_repair(store, replay, remark)
    return replay.spec, replay.ledger


def _first_meta(store: Store) -> Meta | None:
    """A checkpoint from before the log's first line, if the log says what was asked for."""
    log = store.log
    try:
        log.size = os.stat(log.path).st_size
    except FileNotFoundError:
        return None
    lines = (line for line in log.oldest_first() if isinstance(line, Commit))
    commits = [commit for commit in lines if commit.spec or commit.format]
    check_format(log.path, max((commit.format or 0 for commit in commits), default=0))
    log.has_damage = False  # It is found again, unless it is only that format 1 has no checksums.
    spec = commits[0].spec if commits else migration.spec_in_first_event(log.path)
    if spec is None or spec.id != os.path.basename(store.folder):
        return None
    empty = Ledger(active_at=spec.created_at)
    return Meta(**asdict(spec), format=FORMAT if commits else 1, log_size=0, checkpoint=empty)


def _record_repair(store: Store, replay: Replay, remark: str | None) -> tuple[Spec, Ledger]:
    """The checkpoint at the end spares later daemons the same findings."""
    change = Change(replay.spec, replay.ledger, store, clock.now())
    if remark:
        change.notice(remark)
    if replay.doubt:
        replay.settle(change)
    logged, commit = change.finish()
    if commit is not None:
        _, store.log.size = store.write(logged, commit)
    store.checkpoint(change.spec, change.ledger)
    return change.spec, change.ledger
