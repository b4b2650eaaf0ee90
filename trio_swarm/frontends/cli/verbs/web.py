"""`web`."""

import argparse
import sys
from typing import TYPE_CHECKING

from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.system.places import Places

if TYPE_CHECKING:
    from trio_swarm.frontends.web.hosts import Address
    from trio_swarm.frontends.web.token_file import Access

_PORT = 7927


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add(
        "web",
        web,
        "serve a page for following and answering agents",
        "web --allow-host https://laptop.example",
    )
    parser.add_argument(
        "--port", type=_port, default=_PORT, help=f"by default {_PORT}; 0 takes a free one"
    )
    parser.add_argument(
        "--bind",
        metavar="IP",
        type=_ip,
        default="127.0.0.1",
        help="the address to listen on; by default 127.0.0.1",
    )
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        type=_address,
        action="append",
        default=[],
        help="also answer to this name, or to a proxy's URL; may be repeated",
    )
    parser.add_argument("--link", action="store_true", help="only print the link, with its token")
    parser.add_argument(
        "--new-token", action="store_true", help="only replace the token, signing everyone out"
    )


def web(args: Args) -> int:
    from trio_swarm.frontends.web.token_file import TokenFile

    places = Places.find()
    if not (args.link or args.new_token):
        _serve(args, places)
        return output.DONE
    token_file = TokenFile(places)
    if (access := token_file.read()) is None:
        output.complain("There is no link yet. `swarm web` makes one.")
        return output.FAILED
    if args.new_token:
        access = token_file.update(new_token=True)
        output.hint("The old link no longer works.")
    _print_links(args, access)
    return output.DONE


def _serve(args: Args, places: Places) -> None:
    import ipaddress

    import trio

    from trio_swarm.frontends.web.server import serve

    def announce(access: "Access") -> None:
        if args.json or sys.stdout.isatty():
            _print_links(args, access)
            output.hint("Whoever has the link can run commands as you. Ctrl-C stops serving.")
        else:  # This may well be a log.
            output.say("\n".join(access.addresses))
            output.hint("`swarm web --link` prints the link with its token.")
        if not ipaddress.ip_address(args.bind).is_loopback:
            exposed = f"{args.bind} is not loopback, and this server does not encrypt."
            output.hint(f"warning: {exposed} Use it only on a network that does.", output.YELLOW)

    trio.run(serve, places, args.bind, args.port, args.allow_host, announce)


def _print_links(args: Args, access: "Access") -> None:
    if args.json:
        output.print_json({"links": access.links, "token": access.token})
    else:
        output.say("\n".join(access.links))


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit()) or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _ip(text: str) -> str:
    import ipaddress

    try:
        return str(ipaddress.ip_address("127.0.0.1" if text == "localhost" else text))
    except ValueError:
        wrong = f"{text!r} is not an IP address; a name goes in --allow-host"
        raise argparse.ArgumentTypeError(wrong) from None


def _address(text: str) -> "Address":
    from trio_swarm.frontends.web.hosts import Address

    if (address := Address.parse(text)) is None:
        like = "such as laptop.example or https://swarm.example"
        raise argparse.ArgumentTypeError(f"{text!r} is not one host's name or URL, {like}")
    return address
