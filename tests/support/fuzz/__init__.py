"""Fuzzing is seeded and quick. With FUZZ=N it runs N times the examples, from a new seed."""

import itertools
import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings

TIMES = int(os.environ.get("FUZZ") or 0)


def fuzz(examples, **strategies):
    chosen = settings(
        max_examples=examples * (TIMES or 1),
        derandomize=not TIMES,
        print_blob=True,
        # Shrinking a failure can outlast the time limit, which would hide the failure.
        phases=list(Phase) if TIMES else [Phase.explicit, Phase.generate],
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    )

    def decorate(test):
        test = chosen(given(**strategies)(test))
        return pytest.mark.timeout(0)(test) if TIMES else test

    return decorate


def pieces(data, cuts):
    """`data`, cut at each of those places. They wrap around."""
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[start:end] for start, end in itertools.pairwise(edges)]
