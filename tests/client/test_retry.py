"""The policy of every reconnecting loop."""

import math
import re

import pytest

from tests.support.machine import CHECKOUT
from trio_swarm.client import retry
from trio_swarm.client.retry import Retry

LOST, UNREACHABLE = "CONNECTION_LOST", "HOST_UNREACHABLE"
PAUSES = [0.1, 0.2, 0.4, 0.8, 1.6, 3, 3, 3, 3, 3]


@pytest.mark.parametrize("code", [LOST, UNREACHABLE, "DAEMON_NOT_RUNNING", "INTERNAL_ERROR"])
def test_pauses_double_up_to_a_limit(code):
    loop = Retry()
    assert [loop.after_failure(code) for _ in PAUSES] == PAUSES


@pytest.mark.parametrize("code", ["HOST_REFUSED", "HOST_INCOMPATIBLE", "HOST_NOT_FOUND"])
def test_a_host_that_refuses_is_left_alone_for_longer(code):
    loop = Retry()
    assert [loop.after_failure(code) for _ in range(12)][-4:] == [25.6, 30, 30, 30]
    assert loop.after_failure(UNREACHABLE) == 3


def test_only_the_loss_of_a_connection_that_worked_shortens_the_pause():
    loop = Retry()
    assert [loop.after_failure(LOST, lasted) for lasted in (0, 0, 0.9, 1)] == [0.1, 0.2, 0.4, 0.1]
    assert loop.after_failure("INTERNAL_ERROR", 3600) == 0.2


def test_a_request_that_keeps_losing_its_connection_is_given_up():
    loop = Retry(patience=60)
    assert [loop.after_request(LOST, 0) for _ in range(11)] == [*PAUSES, None]


def test_a_link_that_falls_silent_at_every_try_is_given_up():
    loop = Retry(patience=60)
    assert [loop.after_request(LOST, 15) for _ in range(11)] == [*[0.1] * 10, None]


@pytest.mark.parametrize(("patience", "lasted"), [(60, 30), (math.inf, 0)])
def test_a_long_wait_and_a_patient_caller_outlast_any_number_of_restarts(patience, lasted):
    loop = Retry(patience)
    assert all(loop.after_request(LOST, lasted) for _ in range(5000))


@pytest.mark.parametrize("code", ["AGENT_NOT_FOUND", "DAEMON_NOT_RUNNING", UNREACHABLE])
def test_no_other_error_repeats_a_request(code):
    assert Retry().after_request(code, 0) is None


@pytest.mark.parametrize(
    ("patience", "code", "waited", "pause"),
    [
        (60, UNREACHABLE, 59, 0.1),
        (60, UNREACHABLE, 60, None),
        (0, UNREACHABLE, 0, None),
        (math.inf, UNREACHABLE, 10**6, 0.1),
        (60, "DAEMON_NOT_ANSWERING", 0, None),
        (math.inf, "DAEMON_NOT_ANSWERING", 10**6, 0.1),
        (math.inf, "HOST_REFUSED", 0, None),
        (math.inf, "DAEMON_NOT_RUNNING", 0, None),
    ],
)
def test_a_host_is_tried_within_the_patience_and_only_if_time_can_help(
    patience, code, waited, pause
):
    assert Retry(patience).after_connecting(code, waited) == pause


@pytest.mark.parametrize(
    ("path", "others"),
    [
        ("trio_swarm/frontends/web/page/link.js", {}),
        ("contrib/nvim/lua/swarm/daemon.lua", {"REPEATS": retry.REPEATS}),
    ],
)
def test_the_page_and_neovim_use_the_same_numbers(path, others):
    source = (CHECKOUT / path).read_text()
    found = dict(re.findall(r"^(?:const|local) (\w+) = (\d+);?$", source, re.MULTILINE))
    wanted = others | {
        f"{name}_MS": 1000 * getattr(retry, f"{name}_SECONDS")
        for name in ("FIRST_PAUSE", "LONGEST_PAUSE", "WORKED")
    }
    assert {name: int(found[name]) for name in wanted} == wanted
