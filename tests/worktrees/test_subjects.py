import pytest

from trio_swarm.worktrees import subjects

LONG = "so that a customer who has ordered twice in one minute is not charged for both orders"


@pytest.mark.parametrize(
    ("prompt", "subject"),
    [
        ("fix the login test", "Fix the login test"),
        ("Can you please fix the login test? It fails on CI.", "Fix the login test"),
        (f"Deduplicate orders in checkout.py {LONG}", "Deduplicate orders in checkout.py"),
        ("# Add the orders table\r\nIt needs an index.", "Add the orders table"),
        ("Do these:\n- one\n- two", "Do these"),
        ("parse_date must take e.g. 1.2.2027. Add a test.", "parse_date must take e.g. 1.2.2027"),
        ("修复登录测试。然后提交", "修复登录测试"),
        ("Drop the \x1b[2J banner", "Drop the [2J banner"),
        (f"When the cart is sent again, merge the orders {LONG}", None),
        (
            f"Rename `charge(order, twice)` everywhere in the shop and its admin pages {LONG[8:]}",
            None,
        ),
        ("word " * 40, None),
        ("```python\nprint()\n```", None),
        ("...", None),
    ],
)
def test_a_subject_is_a_whole_sentence_or_clause_or_nothing(prompt, subject):
    assert subjects.of_prompt(prompt) == subject


@pytest.mark.parametrize(
    ("paths", "subject"),
    [
        (["src/a.py"], "Update a.py"),
        (["a", "b", "c"], "Update a, b and c"),
        (["a", "b", "c", "d", "e"], "Update a, b, c and 2 other files"),
        (["x" * 100], "Update 1 file"),
    ],
)
def test_otherwise_it_names_the_files(paths, subject):
    assert subjects.of_files(paths) == subject
