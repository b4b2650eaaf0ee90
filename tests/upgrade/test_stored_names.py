"""What is stored may only grow. `stored_names.py` says how the snapshot is made."""

from datetime import UTC, datetime
from typing import Literal

import msgspec
import pytest

from tests.upgrade.stored_names import STORED, breaches, facts_of, recorded
from trio_swarm.agents.core.stored import Commit
from trio_swarm.protocol import codec, events


def test_every_stored_name_type_and_default_of_an_earlier_version_still_holds():
    assert breaches(recorded(), facts_of(STORED)) == []


def test_the_snapshot_has_every_stored_field():
    new = sorted(facts_of(STORED) - recorded())
    assert new == [], "Record them with `python -m tests.upgrade.stored_names`."


def test_lines_of_the_log_begin_with_the_bytes_that_readers_match():
    commit = codec.encode(Commit(seq=7, offset=3, synced=True, allowed=("a",)))
    assert commit.startswith(b'{"type":"commit","seq":7,"offset":3,"synced":true')
    for kind in events.TYPES.values():
        assert kind.__struct_encode_fields__[:4] == ("agent", "seq", "time", "turn")
    removed = codec.encode(events.Removed("a", 7, datetime(2027, 1, 5, tzinfo=UTC)))
    assert removed.startswith(b'{"type":"agent.removed","agent":"a","seq":7,')


def record(*fields):
    inner = msgspec.defstruct("Inner", fields, kw_only=True)
    return facts_of({"Outer": msgspec.defstruct("Outer", [("inner", tuple[inner, ...], ())])})


ASKED, MODE = ("asked", int, 0), ("mode", Literal["a", "b"], "a")


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param([("pending", int, 0), MODE], id="renamed"),
        pytest.param([MODE], id="removed"),
        pytest.param([("asked", str, ""), MODE], id="another type"),
        pytest.param([("asked", int, 1), MODE], id="another default"),
        pytest.param([ASKED, ("mode", Literal["a"], "a")], id="a value dropped"),
        pytest.param([ASKED, MODE, ("needed", int)], id="added with no default"),
    ],
)
def test_a_change_that_would_misread_old_files_is_a_breach(fields):
    assert breaches(record(ASKED, MODE), record(*fields))


def test_growth_and_renames_that_keep_the_stored_name_are_no_breach():
    added = msgspec.defstruct("Added", [("needed", int)])
    grown = record(
        ("pending", int | None, msgspec.field(default=0, name="asked")),
        ("mode", Literal["a", "b", "c"], "a"),
        ("added", added | None, None),
    )
    assert breaches(record(ASKED, MODE), grown) == []
