"""`attach`: the transcript so far, then a chat."""

import sys

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output, pane
from trio_swarm.frontends.cli.chat.by_lines import LineChat
from trio_swarm.frontends.cli.keyboard import Keyboard
from trio_swarm.frontends.cli.parsing import Args, Verbs

_HISTORY_EVENTS = 5000


def add_verbs(verbs: Verbs) -> None:
    verbs.add_for_agent(
        "attach", attach, "chat with an agent, or enter its terminal", "attach login"
    )


def attach(args: Args) -> int:
    if args.json:
        args.parser.error("a chat has no JSON form: use `swarm logs -f --json`")
    with BlockingClient() as client:
        agent = client.call_until_answered("agent.get", agent=args.agent)
        if agent["terminal"]:
            pane.enter(client, agent)
        if after := max(agent["last_seq"] - _HISTORY_EVENTS, 0):
            output.hint(f"Earlier events are left out. `swarm logs {agent['name']}` has them all.")
        if Keyboard.is_person() and output.is_terminal(sys.stderr):
            from trio_swarm.frontends.cli.chat.conversation import Chat  # It is slow to import.

            agent, status = Chat(agent).run(client, after), output.DONE
        else:
            agent, status = _chat_by_lines(client, agent, after)
    is_busy = agent["phase"] in ("queued", "working", "blocked")
    output.hint(f"Detached from {agent['name']}{', which goes on working' if is_busy else ''}.")
    return status


def _chat_by_lines(client: BlockingClient, agent: Json, after: int) -> tuple[Json, int]:
    chat = LineChat(client, agent, after)
    try:
        chat.run()
        chat.follower.refresh()
    except KeyboardInterrupt:
        pass
    finally:
        chat.follower.screen.end_line()
    return chat.follower.agent, chat.exit_status()
