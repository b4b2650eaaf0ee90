"""The names that agents get from their tasks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.repository import Repository
from trio_swarm.agents import naming


def names_for(*tasks):
    given = {}
    for task in tasks:
        given[naming.name_for(task, "claude", given.__contains__, lambda n: given.get(n, ""))] = (
            task
        )
    return list(given)


@pytest.mark.parametrize(
    "expected",
    [
        {f"Implement the feature from ticket {n}": f"implement-feature-ticket-{n}" for n in (1, 7)},
        {"Implement the feature from ticket ABC-1234 now": "implement-feature-abc-1234"},
        {"Fix bug 12 today": "fix-bug-12", "Réparer le café": "reparer-le-cafe", "?!": "claude"},
        {"Add unit tests for cart": "add-unit-tests", "Add unit tests for login": "add-unit-login"},
        {"Fix the login page": "fix-login-page", "Fix the login page.": "fix-login-page-2"},
        {
            "修复登录页面": "修复登录页面",
            "Почини вход в систему": "почини-вход-в",
            "लॉगिन ठीक करें": "लॉगिन-ठीक-करें",
        },
        {
            "请根据产品经理提供的需求文档实现购物车": "请根据产品经理提供的需求文档",
            "请根据产品经理提供的需求文档实现登录": "请根据产品经理提供的需-登录",
            "请根据产品经理提供的需求文档实现工单42": "请根据产品经理提供的需求-42",
        },
    ],
)
def test_names_tell_tasks_apart_in_any_script(expected):
    assert names_for(*expected) == list(expected.values())


@given(st.lists(st.text() | st.text("ab 1-登é", max_size=60), max_size=4))
def test_every_name_is_one_that_could_be_asked_for(tasks):
    names = names_for(*tasks, *tasks)
    assert len(names) == 2 * len(tasks)
    for name in names:
        naming.check_form(name)
        assert naming.is_id(naming.id_for(name, lambda id_: False))


@pytest.mark.slow
def test_a_name_in_another_script_serves_as_any_other(machine):
    repo = Repository(machine)
    started = machine.swarm("run", "-d", "-w", "-e", "shell", "#修复登录\n>new", cwd=repo.top)
    name = started.stdout.strip()
    assert machine.agent(name)["branch"] == "swarm/修复登录-new"
    machine.swarm("wait", name)
    assert f"Merged {name}" in machine.swarm("merge", name).stdout
