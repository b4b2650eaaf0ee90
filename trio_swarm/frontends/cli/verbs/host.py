"""`host`: name other machines."""

from trio_swarm.client import hosts
from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system.places import Places

_EXAMPLE = "host add box me@box.example"


def add_verbs(verbs: Verbs) -> None:
    host = Verbs(verbs.add("host", None, "name other machines, reached over SSH", _EXAMPLE))
    parser = host.add("add", add, "name a machine, and try it", _EXAMPLE)
    parser.add_argument("name", metavar="NAME", help="for --host NAME and NAME:AGENT")
    parser.add_argument("target", metavar="SSH-TARGET", help="what you would give to ssh")
    parser.add_argument(
        "--swarm", metavar="PATH", default="swarm", help="the program there, if not on the PATH"
    )
    host.add("ls", ls, "list hosts, without reaching them", "host ls")
    parser = host.add("rm", remove, "forget a host, leaving its agents at work", "host rm box")
    parser.add_argument("name", metavar="NAME", help="the host's name")


def add(args: Args) -> None:
    """One that fails the trial is kept: it may only be switched off."""
    from trio_swarm.client.ssh import openssh

    places, host = Places.find(), hosts.Host(args.name, args.target, args.swarm)
    hosts.add(places, host)
    openssh.stop_sharing(places, host)  # The trial is of the configuration as it is now.
    if args.json:
        output.print_json(host._asdict())
    else:
        output.say(f"Added {host.name}.")
    try:
        with BlockingClient(host=host.name) as client:
            info = client.call_until_answered("daemon.info")
    except SwarmError as error:
        output.hint(f"warning: {error}", output.YELLOW)
    else:
        found = f"trio-swarm {info['version']} answers on {info['host']}."
        output.hint(f"{found} `swarm --host {host.name} doctor` checks its engines.")


def ls(args: Args) -> None:

    known = hosts.read(Places.find()).values()
    if args.json:
        output.print_json({"hosts": [host._asdict() for host in known]})
    elif known:
        print_table(("NAME", "TARGET", "PROGRAM"), list(known))
    else:
        output.hint(f"No hosts. Add one with: swarm {_EXAMPLE}")


def remove(args: Args) -> None:
    from trio_swarm.client.ssh import openssh

    places = Places.find()
    host = hosts.remove(places, args.name)
    openssh.stop_sharing(places, host)
    if args.json:
        output.print_json(host._asdict())
    else:
        output.say(f"Removed {host.name}. Its daemon and agents are untouched.")
