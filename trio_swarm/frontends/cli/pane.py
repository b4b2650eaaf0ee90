"""Enter a terminal agent's pane."""

import os
import sys
from typing import NoReturn

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.protocol.errors import Code, SwarmError


def can_enter() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def enter(client: BlockingClient, agent: Json) -> NoReturn:
    """This process becomes tmux's client."""
    if not can_enter():
        how = f"`swarm send {agent['name']} PROMPT` needs none."
        raise SwarmError(Code.TMUX_UNAVAILABLE, f"Entering a pane needs a terminal. {how}")
    agent = _with_pane(client, agent)
    # By session and not by pane: a pane's id may be another agent's after a restore.
    target = ("-t", f"{agent['id']}-????")
    is_inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == agent["tmux_socket"]
    # With TMUX set, it would refuse to run inside the person's own.
    env = {name: value for name, value in os.environ.items() if is_inside or name != "TMUX"}
    verb = ("switch-client", "-E") if is_inside else ("attach-session", "-E")
    try:
        os.execvpe("tmux", ["tmux", "-S", agent["tmux_socket"], *verb, *target], env)
    except FileNotFoundError:
        raise SwarmError(Code.TMUX_UNAVAILABLE, "tmux is not on your PATH.") from None


def _with_pane(client: BlockingClient, agent: Json) -> Json:
    screen, feed = Screen(sys.stdout, sys.stderr), Feed(client, agent["id"], agent["last_seq"])
    try:
        while agent["pid"] is None:
            if agent["reason"]:
                why = f"{agent['name']} did not start: {agent['reason']['detail']}"
                raise SwarmError(agent["reason"]["code"], why)
            if agent["state"] != "starting":
                client.call("agent.attach", agent=agent["id"])  # It wakes it, or says why not.
            screen.status(f"starting {agent['name']}")
            if feed.next(screen.patience):
                agent = client.call_until_answered("agent.get", agent=agent["id"])
    finally:
        screen.end_line()
    return agent
