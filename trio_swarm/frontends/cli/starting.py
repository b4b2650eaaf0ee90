"""Asking for a new agent or a new turn, and saying what was started."""

import os

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import HOST_FAILURES
from trio_swarm.frontends.cli import host_choice, output, pane
from trio_swarm.frontends.cli.following import follow
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.frontends.shared import goals, wording
from trio_swarm.protocol.errors import Code, SwarmError


def submit(client: BlockingClient, method: str, params: Json) -> Json:
    """The key makes it safe to ask again if the daemon or the link dies before the answer."""
    unsure = "The prompt may have been accepted first: check with `swarm ls`."
    try:
        accepted: Json = client.call_until_answered(method, key=os.urandom(16).hex(), **params)
    except KeyboardInterrupt:
        output.hint(f"\n{unsure}", output.YELLOW)
        raise
    except SwarmError as error:
        if error.code not in (Code.DAEMON_NOT_RUNNING, Code.DAEMON_DID_NOT_START, *HOST_FAILURES):
            raise
        raise SwarmError(error.code, f"{error.message} {unsure}") from None
    return accepted


def show(client: BlockingClient, agent: Json, args: Args) -> int:
    """Enter a new agent's pane, follow its first turn, or else print its name."""
    name, host = agent["name"], client.route.host
    where = f"{host}:{agent['cwd']}" if host else wording.folder(agent["cwd"])
    where += f" on {agent['branch']}" if agent["branch"] else ""
    where += ", in a sandbox" if agent.get("sandbox") else ""
    waits = goals.waits_for(agent)
    if agent["terminal"] and pane.can_enter() and not (args.detach or args.json or waits):
        pane.enter(client, agent)
    if args.prompt is not None and not args.detach:
        if not args.json:
            output.hint(f"{name}: {agent['engine']} in {where}{waits and f', {waits}'}")
        return follow(client, agent, "t1", 0, args)
    if args.json:
        output.print_json(agent)
        return output.DONE
    output.say(host_choice.full_name(host, name))
    for warning in agent.get("warnings", ()):  # A host's daemon may be too old to send them.
        output.aside(f"warning: {warning}", output.YELLOW)
    then = f"`swarm logs -f {name}` follows it"
    then = then if args.prompt else f"`swarm send {name} PROMPT` gives it work"
    then = f"`swarm attach {name}` enters its terminal" if agent["terminal"] else then
    started = f"{agent['engine']} is {waits}" if waits else f"Started {agent['engine']} in {where}"
    output.hint(f"{started}. {then}.")
    return output.DONE
