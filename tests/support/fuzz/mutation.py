"""Transcripts gone wrong. A step is a message (a dict), a raw line, or something else to keep."""

import copy
import json

from hypothesis import strategies as st

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 1.5, 2**64, 10**400, 1e308),
    *("", " ", "x", "\0", "\ud83d", "a\nb", "t99", "[" * 2000),
    *([], [None], ["x"], [[]], [{}], {}, {"x": 1}, {"type": "x"}),
]
ODD_LINES = [b"", b"{", b"[]", b"null", b"{}", b"\xff\0", b"[" * 300 + b"]" * 300, None]
_DROP = "dropped"


def mutants(steps, extras):
    """`steps` after a few accidents, one of which is that one of `extras` comes between."""
    places = st.integers(0, len(steps) - 1)
    fields = [(at, path) for at, step in enumerate(steps) for path in _paths(step)]
    accidents = [
        st.tuples(st.just("move"), places, places),
        st.tuples(st.just("repeat"), places, places),
        st.tuples(st.just("lose"), places, st.integers(1, 4)),
        st.tuples(st.just("insert"), places, st.sampled_from(extras)),
        st.tuples(st.just("insert"), places, st.sampled_from(ODD_LINES)),
    ]
    # Another field's value is how two ids come to clash.
    others = [_at(steps[at], path) for at, path in fields]
    values = st.sampled_from(ODD_VALUES) | st.just(_DROP) | st.sampled_from(others)
    edits = st.lists(st.tuples(st.sampled_from(fields), values), max_size=12)
    return st.builds(_mutated, st.just(steps), edits, st.lists(st.one_of(accidents), max_size=4))


def line_of(step):
    return json.dumps(step, default=_as_text).encode() if isinstance(step, dict) else step


class Embedded:
    """JSON inside a string, whose fields are mutated like any others."""

    def __init__(self, **fields):
        self.fields = fields

    def __repr__(self):
        return f"Embedded(**{self.fields})"


def _as_text(embedded):
    return json.dumps(embedded.fields, default=_as_text)


def _inside(value):
    return value.fields if isinstance(value, Embedded) else value


def _paths(value):
    value = _inside(value)
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys if isinstance(value, dict | list) else ():
        yield (key,)
        yield from ((key, *path) for path in _paths(value[key]))


def _at(value, path):
    for key in path:
        value = _inside(value)[key]
    return value


def _mutated(steps, edits, accidents):
    steps = list(steps)
    for (at, path), value in edits:
        if path in _paths(steps[at]):
            steps[at] = copy.deepcopy(steps[at])
            holder = _inside(_at(steps[at], path[:-1]))
            if value == _DROP:
                del holder[path[-1]]
            else:
                holder[path[-1]] = copy.deepcopy(value)
    for kind, at, what in accidents:
        if kind == "insert":
            steps.insert(at, what)
        elif kind == "lose":
            del steps[at : at + what]
        elif at < len(steps):
            steps.insert(what, steps.pop(at) if kind == "move" else steps[at])
    return steps
