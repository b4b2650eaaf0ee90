"""Finding the examples in a page of the manual, and typing them as a reader would."""

import re
import subprocess

from tests.support.machine import CHECKOUT

_NEEDS_A_PERSON = 3
# What differs from one run to the next.
_VARIABLE = re.compile(
    r"""(\w{3}\ \d\d\ \w{3}\ )?\b\d\d:\d\d(:\d\d)?\b  # A time.
    | \b\d+(\.\d+)?(s|m)\b                            # A duration.
    | \b[0-9a-f]{7,40}\b | -[0-9a-f]{4}\b             # The id of a commit or an agent.
    """,
    re.VERBOSE,
)


def blocks(page, heading=None):
    """The language and the text of each block of code, in the whole page or under one heading."""
    text = (CHECKOUT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)


def examples(page, language):
    return [text for its, text in blocks(page) if its == language]


def exchanges(block):
    """Each command of a `console` block, with the output that is shown for it."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def follow(machine, found, cwd):
    """Run `sh` and `console` blocks. Each command must succeed, and print what is shown."""
    for language, text in found:
        for command, shown in [(text, "")] if language == "sh" else exchanges(text):
            folder = cwd if cwd.exists() else machine.home  # An example may be what makes it.
            status = _NEEDS_A_PERSON if "--or-blocked" in command else 0
            options = {"cwd": folder, "status": status, "stderr": subprocess.STDOUT}
            said = machine.run("sh", "-ec", command, **options).stdout
            assert_shown(said.replace(str(machine.home), "/home/you"), shown)


def assert_shown(said, shown):
    """An ellipsis in what is shown stands for anything."""
    pattern = ".*".join(re.escape(part.strip()) for part in _comparable(shown).split("…"))
    assert re.fullmatch(pattern, _comparable(said)), f"Printed:\n{said}\nShown:\n{shown}"


def _comparable(output):
    return " ".join(_VARIABLE.sub("#", output).split())
