"""The README's example, the tutorial and the recipes, typed as they stand, on real engines."""

import json
import sys
import tomllib

import pytest

from tests.support.examples import blocks, exchanges, follow
from tests.support.ntfy import Ntfy

TUTORIAL, RECIPES = "docs/tutorial.md", "docs/recipes.md"


def tool(name, **arguments):
    return f"TOOL: {name} {json.dumps(arguments)}"


def write(path, text):
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    patch = json.dumps(f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch")
    return {
        "Write": tool("Write", file_path=path, content=text),
        "write": tool("write", path=path, content=text),
        "exec": "TOOL: exec " + json.dumps(f"text(await tools.apply_patch({patch}))"),
    }


def edit(path, old, new):
    return tool("Edit", file_path=path, old_string=old, new_string=new)


READ = tool("Read", file_path="shop.py")
WHOLE = "def total(prices):\n    return sum(prices)"
COUPON = {
    "Write": write("coupon.py", 'def is_valid(code):\n    return code == "SALE"\n')["Write"],
    "exec": write("coupon.py", 'def is_valid(code):\n    return code.upper() == "SALE"\n')["exec"],
    "write": write("coupon.py", 'is_valid = "SALE".__eq__\n')["write"],
}
# The first entry whose words are in a prompt is used, and later prompts quote earlier ones.
STEPS = {
    "+    return max(": ["It never refunds less than nothing.\nVERDICT: APPROVE"],
    "<change>": ["A fee above the price gives a negative refund.\nVERDICT: REJECT"],
    "negative refund": [
        edit("refund.py", "price - fee", "max(price - fee, 0)"),
        "A refund is now never negative.",
    ],
    "Add refund.py": [
        write("refund.py", "def refund(price, fee):\n    return price - fee\n"),
        "I added refund.py.",
    ],
    "TypeError": [edit("shop.py", "discount):", "discount=0):"), "The discount is now optional."],
    "take a discount": [
        READ,
        edit(
            "shop.py",
            WHOLE,
            "def total(prices, discount):\n    return sum(prices) * (100 - discount) / 100",
        ),
        "I added the discount.",
    ],
    "Fix the failing test": [READ, edit("shop.py", "prices[1:]", "prices"), "I fixed total()."],
    "What was wrong?": ["It left out the first price."],
    "Write a README": [write("README.md", "# Shop\n"), "I wrote README.md."],
    "Add tax.py": [write("tax.py", "def taxed(net):\n    return net * 1.2\n"), "I added tax.py."],
    "Add receipt.py": [
        write("receipt.py", "import shop, tax\n\nprint(tax.taxed(shop.total([2, 3])))\n"),
        "I added receipt.py.",
    ],
    "Add coupon.py": [COUPON, "I added coupon.py."],
}


@pytest.fixture
def reader(machine, model):
    """Someone with git, Python and Claude Code. Returns where their project will be."""
    model.install("claude")
    model.expect(STEPS)
    (machine.bin / "python3").symlink_to(sys._base_executable)
    (machine.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    del machine.env["TRIO_SWARM_HOME"]  # So that paths are shown as a reader's are.
    machine.state = machine.home / ".local" / "state" / "trio-swarm"
    return machine.home / "shop"


@pytest.fixture
def shop(machine, reader):
    """The tutorial's project, with its bug fixed."""
    follow(machine, blocks(TUTORIAL, "Make a project"), reader)
    (reader / "shop.py").write_text(WHOLE + "\n")
    machine.run("git", "commit", "-qam", "Count the first price", cwd=reader)
    return reader


def test_the_tutorial(machine, reader):
    follow(machine, blocks(TUTORIAL), reader)
    assert "discount=0" in (reader / "shop.py").read_text()


def test_making_the_project_twice_touches_nothing(machine, shop):
    ((_, commands),) = blocks(TUTORIAL, "Make a project")
    machine.run("bash", "-c", commands, status=1)
    assert (list(machine.work.iterdir()), (shop / "shop.py").read_text()) == ([], WHOLE + "\n")


def test_a_backlog_overnight(machine, shop):
    follow(machine, blocks(RECIPES, "A backlog overnight"), shop)
    assert machine.run("python3", "receipt.py", cwd=shop).stdout == "6.0\n"


def test_a_second_engines_review(machine, model, shop):
    model.install("codex")
    follow(machine, blocks(RECIPES, "A second engine's review"), shop)
    assert "max(" in (shop / "refund.py").read_text()


def test_three_attempts(machine, model, shop):
    model.install("codex")
    model.install("pi")
    follow(machine, blocks(RECIPES, "Three attempts"), shop)
    assert "upper" in (shop / "coupon.py").read_text()


def test_a_phone(machine, reader):
    """With a real ntfy server in place of ntfy.sh, and loopback as the private network."""
    ntfy, cwd = Ntfy(machine), machine.home
    (_, alerts), (_, page), (_, settings) = (
        (language, text.replace("10.8.0.2", "127.0.0.2"))
        for language, text in blocks(RECIPES, "A phone")
    )
    alerts = alerts.replace("https://ntfy.sh/YOUR-TOPIC", f"{ntfy.topic} --kind ntfy")
    follow(machine, [("console", alerts)], cwd)
    ((command, shown),) = exchanges(page)
    link = machine.start(*command.split(), "--json").stdout.readline()
    assert json.loads(link)["links"][0].startswith(shown.partition("…")[0])

    (cwd / ".config" / "trio-swarm").mkdir(parents=True, exist_ok=True)
    (cwd / ".config" / "trio-swarm" / "config.toml").write_text(settings)
    machine.swarm("relay", "test", "phone")
    address = tomllib.loads(settings)["web"]["address"]
    assert ntfy.alerts(["click"])[-1] == (address,)
    assert "<title>" in ntfy.get(address)


def test_the_readmes_task(machine, reader):
    follow(machine, blocks(TUTORIAL, "Make a project"), reader)
    (example,) = (block for block in blocks("README.md") if block[0] == "console")
    follow(machine, [example], reader)
    assert (reader / "shop.py").read_text() == WHOLE + "\n"
