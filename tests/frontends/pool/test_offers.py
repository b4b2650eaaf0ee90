from dataclasses import replace

import pytest

from trio_swarm.frontends.pool import offers, repositories
from trio_swarm.frontends.pool.offers import Offer
from trio_swarm.frontends.pool.records import Requirements, digest

SHOP = "git.example/acme/shop"


def offer(permissions="ask", sandbox=False, engines=("claude", "shell")):
    return Offer("one", permissions, sandbox, engines, (digest(SHOP),))


@pytest.mark.parametrize(
    "url",
    [
        "git@git.example:acme/shop.git",
        "ssh://git@Git.Example:2222/acme/shop",
        "https://me:password@git.example/acme/shop.git/",
        " https://git.example/acme/shop\n",
    ],
)
def test_a_repository_has_one_name_with_no_password_in_it(url):
    assert repositories.canonical(url) == SHOP


@pytest.mark.parametrize(
    ("offered", "needs", "why"),
    [
        (offer(), Requirements(SHOP), None),
        (offer(), Requirements("git.example/acme/other"), "was not given that repository"),
        (offer(engines=("shell",)), Requirements(SHOP), "has no coding engine"),
        (offer(), Requirements(SHOP, "claude", review="codex"), "does not have codex"),
        (
            offer("edits"),
            Requirements(SHOP, permissions="all"),
            "needs --permissions all for it, as for any script or allow rule",
        ),
        (
            offer("all", sandbox=True),
            Requirements(SHOP, sandbox=False),
            "runs every task in a sandbox",
        ),
        (
            replace(offer(), has_sandbox=False),
            Requirements(SHOP, sandbox=True),
            "cannot make a sandbox",
        ),
    ],
)
def test_a_task_fits_only_within_what_is_offered(offered, needs, why):
    assert Offer.from_identity(offered.identity()).why_unfit(needs) == why


@pytest.mark.parametrize("spawn", [{"engine": "shell"}, {"allow": ["run:*"]}, {"args": ["--yolo"]}])
def test_what_can_do_anything_needs_a_worker_that_allows_all(spawn):
    assert offers.level_needed(spawn | {"permissions": "ask"}) == "all"


def test_a_task_gets_no_more_than_it_asks_for_unless_it_is_in_a_sandbox():
    assert [*offers.granted({}, offer("all")).values()] == ["claude", "ask", False]
    assert [*offers.granted({}, offer("edits", True)).values()] == ["claude", "edits", True]


def test_a_prompt_is_never_run_as_a_script_for_the_workers_default_engine():
    assert offers.granted({}, offer(engines=("shell", "codex")))["engine"] == "codex"
