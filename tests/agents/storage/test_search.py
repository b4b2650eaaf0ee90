"""A search that skips most of a log finds what reading all of it would."""

from datetime import UTC, datetime
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from trio_swarm.agents.core.stored import Commit
from trio_swarm.agents.storage import search, search_filter
from trio_swarm.agents.storage.log import EventLog
from trio_swarm.protocol import codec, events
from trio_swarm.protocol.records import Reason, Request, Usage

NOW = datetime(2027, 1, 1, tzinfo=UTC)
ENDED = {"result": None, "usage": Usage(), "conversation": None, "started_at": None}
KINDS = [
    *[lambda head, words: events.Text(*head, text=words)] * 4,
    lambda head, words: events.Thought(*head, text=words),
    lambda head, words: events.ToolOutput(*head, call="c", output=words),
    lambda head, words: events.ToolEnded(*head, call="c", ok=True, output=words),
    lambda head, words: events.ToolStarted(*head, call="c", name="n", title="b", input=[words]),
    lambda head, words: events.TurnQueued(*head, prompt=words, source="client"),
    lambda head, words: events.RequestOpened(*head, request=Request("r", "question", "b", words)),
    lambda head, words: events.TurnEnded(*head, status="failed", error=Reason("X", words), **ENDED),
    lambda head, words: events.Used(*head, usage=Usage()),
    lambda head, words: Commit(seq=head[1], offset=0),
]
LETTERS = 'aAaAbb"\nÉéİi'


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.sampled_from(KINDS), st.text(LETTERS, max_size=3)), min_size=10, max_size=40
    ),
    st.text(LETTERS, min_size=1, max_size=3),
    st.integers(1, 600),
    st.none() | st.integers(0, 1500),
)
def test_it_finds_the_same_wherever_the_stretches_end(tmp_path_factory, said, text, size, damage):
    path = tmp_path_factory.getbasetemp() / "searched.jsonl"
    log = EventLog(str(path), 0)
    logged = [kind(("a", seq, NOW, "t1"), words) for seq, (kind, words) in enumerate(said, 1)]
    log.size = log.write(map(codec.encode, logged))
    if damage is not None and damage < log.size - 1:
        (data := bytearray(path.read_bytes()))[damage] ^= 1
        path.write_bytes(data)
    with patch.object(search_filter, "STRETCH_BYTES", size):
        found = list(search.matches(log, text, lambda: None))
    assert log.has_damage == (damage is not None and damage < log.size - 1)
    whole = list(search._matches_in(log.oldest_first(), text, lambda: None))
    # A prompt that was queued during a message may be told before or after that.
    for is_prompt in (False, True):
        one, other = (
            [it for it in matches if isinstance(it[0], events.TurnQueued) == is_prompt]
            for matches in (found, whole)
        )
        assert one == other


def test_a_prompt_that_is_queued_during_a_reply_does_not_cut_the_reply_in_two(tmp_path):
    log = EventLog(str(tmp_path / "log"), 0)
    logged = [
        events.Text("a", 1, NOW, "t1", text="connection ref"),
        events.TurnQueued("a", 2, NOW, "t2", prompt="Why was it refused?", source="client"),
        events.Text("a", 3, NOW, "t1", text="used"),
    ]
    log.size = log.write(map(codec.encode, logged))
    found = [(event.seq, line) for event, line in search.matches(log, "refused", lambda: None)]
    assert found == [(1, "connection refused"), (2, "Why was it refused?")]
