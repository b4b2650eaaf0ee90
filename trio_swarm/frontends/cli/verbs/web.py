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
        "serve a page for starting, answering and landing tasks",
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

    allowed = [*args.allow_host, *_address_in_settings(places)]
    trio.run(serve, places, args.bind, args.port, allowed, announce)


def _address_in_settings(places: Places) -> list["Address"]:
    """That is where this machine's alerts lead, so a host's page is not served there."""
    from trio_swarm.client.route import Route
    from trio_swarm.config import SettingsFile
    from trio_swarm.frontends.web.hosts import Address

    settings = SettingsFile(places.settings)
    address = Address.parse(settings.current().web.page or "")
    if settings.error:
        output.hint(f"warning: {settings.error}", output.YELLOW)
    return [address] if address and Route(places).host is None else []


def _print_links(args: Args, access: "Access") -> None:
    if args.json:
        output.print_json({"links": access.links, "token": access.token})
    else:
        output.say("\n".join(access.links))
        if output.is_terminal(sys.stdout):
            _print_qr_code(access.links[-1])


def _print_qr_code(link: str) -> None:
    import io
    from urllib.parse import urlsplit

    import segno

    drawn = io.StringIO()
    segno.make(link, error="L", micro=False).terminal(drawn, border=2, compact=True)
    for line in drawn.getvalue().splitlines():
        # The blocks are the light squares, whatever the terminal's own colours are.
        print(f"\x1b[38;5;231;48;5;16m{line}\x1b[0m", flush=True)
    if urlsplit(link).hostname in ("127.0.0.1", "::1", "localhost"):
        output.hint("A phone reaches that address only through SSH. For others, see --allow-host.")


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
