"""Enter a terminal agent's pane."""

import os
import sys
from typing import NoReturn

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import markers


def can_enter() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def enter(client: BlockingClient, agent: Json) -> NoReturn:
    """This process becomes tmux's client."""
    import subprocess  # The other verbs need not pay for it.

    if not can_enter():
        how = f"`swarm send {agent['name']} PROMPT` needs none."
        raise SwarmError(Code.TMUX_UNAVAILABLE, f"Entering a pane needs a terminal. {how}")
    agent = _with_pane(client, agent)
    tmux = ["tmux", "-S", agent["tmux_socket"]]
    # With TMUX set, it would refuse to run inside the person's own.
    env = {name: value for name, value in os.environ.items() if name != "TMUX"}
    is_inside = env.get(markers.TMUX, "").rsplit(",", 2)[0] == agent["tmux_socket"]
    if is_inside:
        env["TMUX"] = env[markers.TMUX]
    try:
        # Asked afresh, since the id on record may be another agent's after a restore.
        ours = f"#{{m:*/{agent['id']}/pane*,#{{pane_start_command}}}}"
        listing = [*tmux, "list-panes", "-a", "-f", ours, "-F", "#{pane_id}"]
        if not (panes := subprocess.run(listing, capture_output=True, text=True).stdout.split()):
            gone = f"The pane of {agent['name']} has just ended. Try again in a moment."
            raise SwarmError(Code.TMUX_UNAVAILABLE, gone)
        verb = "switch-client" if is_inside else "attach-session"
        os.execvpe("tmux", [*tmux, verb, "-E", "-t", panes[0]], env)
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
