"""`relay`: the destinations that are told what agents are doing."""

import argparse
import os
import shlex
import shutil

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Act, Args, Verbs
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.shared import wording

_KINDS = ("webhook", "ntfy", "websocket", "command")
_URL = "where to send; with --kind command, a command line in quotes"
_FIRST = "relay add phone https://ntfy.sh/YOUR-TOPIC"


def add_verbs(verbs: Verbs) -> None:
    relay = Verbs(verbs.add("relay", None, "tell a phone or a program what agents do", _FIRST))

    def named(verb: str, act: Act, summary: str, example: str = "") -> argparse.ArgumentParser:
        parser = relay.add(verb, act, summary, example or f"relay {verb} phone")
        parser.add_argument("relay", metavar="NAME", help="the destination's name")
        return parser

    parser = named("add", add, "add a destination", _FIRST)
    parser.add_argument("url", metavar="URL", help=_URL)
    _add_options(parser)
    relay.add("ls", ls, "list destinations, and how each has fared", "relay ls")
    named("test", test, "send a test message")
    parser = named("edit", edit, "change a destination", "relay edit phone --token-file ~/.ntfy")
    parser.add_argument("--url", help=_URL)
    _add_options(parser, "; '' for none")
    named("pause", pause, "send it nothing for now")
    named("resume", resume, "send again, and catch up")
    named("rm", remove, "remove a destination")


def _add_options(parser: argparse.ArgumentParser, more: str = "") -> None:
    by_url = "by default websocket for ws:// and wss://, ntfy for ntfy.sh, otherwise webhook"
    parser.add_argument("--kind", choices=_KINDS, help=by_url)
    parser.add_argument("--token-file", metavar="F", help=f"holds a bearer token{more}")
    parser.add_argument("--secret-file", metavar="F", help=f"holds a webhook's signing key{more}")


def add(args: Args) -> None:
    relay = _call("relay.add", name=args.relay, **_fields(args, args.kind))
    _report(args, relay, f"Added {relay['name']} ({relay['kind']}).")
    if not args.json:
        output.hint(f"Try it: swarm relay test {relay['name']}")


def edit(args: Args) -> None:
    kinds = {relay["name"]: relay["kind"] for relay in _call("relay.list")["relays"]}
    if not (fields := _fields(args, args.kind or kinds.get(args.relay))):
        args.parser.error("give --url, --kind, --token-file or --secret-file")
    relay = _call("relay.update", relay=args.relay, **fields)
    _report(args, relay, f"Changed {relay['name']} ({relay['kind']}).")


def pause(args: Args) -> None:
    _report(args, _call("relay.update", relay=args.relay, paused=True), f"Paused {args.relay}.")


def resume(args: Args) -> None:
    _report(args, _call("relay.update", relay=args.relay, paused=False), f"Resumed {args.relay}.")


def test(args: Args) -> None:
    _report(args, _call("relay.test", relay=args.relay), f"{args.relay} took the test message.")


def remove(args: Args) -> None:
    relay = _call("relay.remove", relay=args.relay)
    if args.json:
        output.print_json(relay)
    else:
        output.say(f"Removed {args.relay}.")


def ls(args: Args) -> None:
    listed = _call("relay.list")
    if args.json:
        return output.print_json(listed)
    if not (relays := listed["relays"]):
        return output.hint(f"No destinations. Add one: swarm {_FIRST}")
    header = ("NAME", "KIND", "STATUS", "BACKLOG", "LAST SUCCESS", "LAST ERROR", "URL")
    print_table(header, list(map(_row, relays)))
    for relay in relays:
        if error := relay["last_error"]:
            style = output.RED if relay["status"] == "failing" else output.DIM
            output.say(f"{relay['name']}, {_ago(relay['last_error_at'])}: {error['detail']}", style)
    return None


def _row(relay: Json) -> list[str]:
    times = _ago(relay["last_success_at"]), _ago(relay["last_error_at"])
    about = relay["name"], relay["kind"], relay["status"], str(relay["backlog"])
    return [*about, *times, relay["url"]]


def _ago(time: str | None) -> str:
    return f"{wording.between(time)} ago" if time else "never"


def _fields(args: Args, kind: str | None) -> Json:
    """The daemon has neither this shell's folder nor its PATH."""
    fields: Json = {"kind": args.kind} if args.kind else {}
    if args.url is not None:
        fields["url"] = _with_full_path(args.url) if kind == "command" else args.url
    for field in ("token_file", "secret_file"):
        if (path := getattr(args, field)) is not None:
            fields[field] = os.path.abspath(os.path.expanduser(path)) if path else None
    return fields


def _with_full_path(line: str) -> str:
    try:
        program, *arguments = shlex.split(line)
    except ValueError:  # The daemon says what is wrong with it.
        return line
    found = shutil.which(os.path.expanduser(program))
    return shlex.join([os.path.abspath(found), *arguments]) if found else line


def _call(method: str, **params: object) -> Json:
    with BlockingClient() as client:
        result: Json = client.call(method, **params)
    return result


def _report(args: Args, relay: Json, line: str) -> None:
    if args.json:
        return output.print_json(relay)
    output.say(line)
    if relay["status"] == "failing":
        output.hint(relay["last_error"]["detail"], output.YELLOW)
    return None
