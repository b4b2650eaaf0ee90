"""What the tests of Claude Code share. Each runs on the real one, headless and in a pane."""

import json

import pytest

from tests.support.needs import need


@pytest.fixture(params=[False, True], ids=["headless", "terminal"])
def terminal(request):
    return request.param


@pytest.fixture
def start(machine, model, terminal):
    """Spawn the agent `a`."""
    claude = model.install("claude")
    if terminal:
        need("tmux")
        claude.accept_dialogs(machine)
    return lambda prompt=None, **params: machine.spawn(
        prompt, engine="claude", terminal=terminal, **params
    )


def tool(tool_name, /, **arguments):
    return f"TOOL: {tool_name} {json.dumps(arguments)}"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def own_settings(machine, **settings):
    write(machine.home / ".claude" / "settings.json", json.dumps(settings))


def hooks(**commands):
    return {hook: [{"hooks": [{"type": "command", "command": c}]}] for hook, c in commands.items()}


def define(machine, path, body, **front):
    """Write a skill or a subagent into the project."""
    lines = "".join(f"{name}: {value}\n" for name, value in ({"description": "d"} | front).items())
    write(machine.work / ".claude" / path, f"---\n{lines}---\n{body}")
