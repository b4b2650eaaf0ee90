"""`top`."""

import os

from trio_swarm.client.route import Login
from trio_swarm.frontends.cli import all_hosts, output
from trio_swarm.frontends.cli.parsing import Args, Verbs


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add("top", top, "see who needs you, and answer them", "top --scope shop")
    parser.add_argument("--scope", help="begin with that scope's agents and those with none")
    all_hosts.add_flag(parser)


def top(args: Args) -> int:
    if args.json or not output.has_screen():
        args.parser.error("the dashboard needs a terminal, and has no JSON form: use `swarm ls`")
    env, umask, *_ = Login.here()
    if not env.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # Textual would obey even an empty one.
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        cwd = env.get("PWD", "/")  # Only starting an agent there is refused.

    # Textual takes longer to import than most commands take to run.
    from trio_swarm.frontends.top.actions import StartingShell
    from trio_swarm.frontends.top.app import Dashboard

    dashboard = Dashboard(all_hosts.connectors(args), StartingShell(cwd, env, umask), args.scope)
    dashboard.run()
    for text in dashboard.actions.saved_work_notes:
        output.say(text)
    return dashboard.return_code or output.DONE
