"""The names, types and defaults that stored files depend on, as one fact a line.

`snapshots/VERSION.txt` holds the facts that each version added. A fact that stops being true is a
file or a running turn that an upgrade would misread. Facts name fields by their path and never by
their class, so classes may be moved and renamed freely.

After adding a field, record it with `python -m tests.upgrade.stored_names`.
"""

import json
from pathlib import Path

import msgspec
from msgspec import inspect

from trio_swarm import __version__
from trio_swarm.agents.core.environment import StoredEnvironment
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Commit, Spec
from trio_swarm.engines.catalog import DIALOGUES, TUIS
from trio_swarm.jobs import slots
from trio_swarm.protocol import events
from trio_swarm.relay import receipt
from trio_swarm.relay import store as relay_store
from trio_swarm.worktrees import worktree

SNAPSHOTS = Path(__file__).with_name("snapshots")
STORED = {
    "Spec": Spec,
    "Ledger": Ledger,
    "Commit": Commit,
    "Environment": StoredEnvironment,
    **{f"Event({name})": kind for name, kind in events.TYPES.items()},
    **{f"Dialogue({name})": kind for name, kind in DIALOGUES.items()},
    **{f"Tui({name})": kind for name, kind in TUIS.items()},
    "Job": slots.JobRecord,
    "Worktree": worktree.WorktreeRecord,
    "RelayStanding": relay_store.Standing,
    "RelayReceipt": receipt.Receipt,
}
_REQUIRED = " is required"


def facts_of(stored):
    return {fact for name, kind in stored.items() for fact in _facts(name, inspect.type_info(kind))}


def recorded():
    return {fact for path in SNAPSHOTS.iterdir() for fact in path.read_text().splitlines()}


def breaches(before, now):
    """What `now` could not read of files that were written by `before`."""
    demands = {fact for fact in now - before if fact.endswith(_REQUIRED)}
    return [
        *(f"no longer true: {fact}" for fact in sorted(before - now)),
        *(
            f"older files lack it: {fact}"
            for fact in sorted(demands)
            if f"{fact.rpartition('.')[0]}: object" in before
        ),
    ]


def _facts(path, kind):
    match kind:
        case inspect.StructType():
            yield f"{path}: {'array' if kind.array_like else 'object'}"
            if kind.tag_field:
                yield f"{path}.{kind.tag_field}: {json.dumps(kind.tag)}"
            for field in kind.fields:
                yield from _field_facts(f"{path}.{field.encode_name}", field)
        case inspect.UnionType():
            for member in kind.types:
                yield from _facts(path, member)
        case inspect.LiteralType():
            yield from (f"{path}: {json.dumps(value)}" for value in kind.values)
        case inspect.EnumType():
            yield from (f"{path}: {json.dumps(member.value)}" for member in kind.cls)
        case inspect.CollectionType():
            yield from _facts(f"{path}[]", kind.item_type)
        case inspect.TupleType():
            for place, item in enumerate(kind.item_types, 1):
                yield from _facts(f"{path}[{place} of {len(kind.item_types)}]", item)
        case inspect.DictType():
            yield from _facts(f"{path}{{key}}", kind.key_type)
            yield from _facts(f"{path}{{value}}", kind.value_type)
        case _:
            yield f"{path}: {type(kind).__name__.removesuffix('Type').lower()}"


def _field_facts(path, field):
    yield from _facts(path, field.type)
    if field.required:
        yield path + _REQUIRED
        return
    is_made = field.default_factory is not msgspec.NODEFAULT
    default = field.default_factory() if is_made else field.default
    if default is msgspec.NODEFAULT:
        yield f"{path} defaults to unset"
    elif isinstance(default, msgspec.Struct):  # Its fields have facts of their own, and may grow.
        yield f"{path} defaults to {{}}"
    else:
        yield f"{path} defaults to {msgspec.json.encode(default).decode()}"


if __name__ == "__main__":
    before, now = recorded(), facts_of(STORED)
    if found := breaches(before, now):
        raise SystemExit("\n".join(found))
    latest = SNAPSHOTS / f"{__version__}.txt"
    kept = latest.read_text().splitlines() if latest.exists() else []
    latest.write_text("".join(f"{fact}\n" for fact in sorted({*kept, *(now - before)})))
