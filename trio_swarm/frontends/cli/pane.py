"""Enter a terminal agent's pane."""

import math
import os
import re
import sys
import time
from typing import NoReturn

from trio_swarm.client import hosts
from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.client.retry import Retry
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import markers

# Leave the alternate screen, show the cursor, and stop reporting the mouse and pastes.
_AS_TMUX_WOULD_LEAVE_IT = "\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1006l\x1b[?2004l"


def can_enter() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def enter(client: BlockingClient, agent: Json) -> NoReturn:
    """This process becomes tmux's client."""
    import subprocess  # The other verbs need not pay for it.

    if not can_enter():
        how = f"`swarm send {agent['name']} PROMPT` needs none."
        raise SwarmError(Code.TMUX_UNAVAILABLE, f"Entering a pane needs a terminal. {how}")
    if client.route.host:
        _enter_on_host(client, client.route.host, agent["id"])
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


def _enter_on_host(client: BlockingClient, name: str, agent: str) -> NoReturn:
    """The host's own `swarm attach` does it, and does it again after a dropped link."""
    import subprocess

    from trio_swarm.client.ssh import openssh

    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", agent):  # A shell reads it.
        raise SwarmError(Code.HOST_INCOMPATIBLE, f"{name} gave {agent!r} for an agent's id.")
    host, client.route.patience = hosts.find(client.places, name), math.inf
    argv = openssh.command(client.places, host, f"attach {agent}", may_prompt=True, tty=True)
    retry = Retry()
    while True:
        client.close()
        began = time.monotonic()
        status = subprocess.call(argv, env=openssh.environment(may_prompt=True))
        if status != openssh.FAILED:
            sys.exit(status)
        print(_AS_TMUX_WOULD_LEAVE_IT, end="", flush=True)
        time.sleep(retry.after_failure(Code.CONNECTION_LOST, time.monotonic() - began))
        client.reconnect()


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
