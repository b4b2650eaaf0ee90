"""`approve`, `deny` and `answer`."""

import argparse

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs, read_prompt
from trio_swarm.frontends.cli.several import for_each, in_scope, is_list
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError, no_single_request


def add_verbs(verbs: Verbs) -> None:
    allowing = verbs.add_for_agent(
        "approve", approve, "allow what agents ask", "approve login docs", several=True
    )
    allowing.add_argument(
        "--always", action="store_true", help="and keep the offered rule, or =RULE"
    )
    allowing.add_argument("--always-rule", action="append", help=argparse.SUPPRESS)
    denying = verbs.add_for_agent(
        "deny", deny, "refuse what an agent asks", 'deny login "Use the test database"'
    )
    denying.add_argument("why", metavar="WHY", nargs="?", help="passed on to the model")
    denying.set_defaults(last_word="why")
    answering = verbs.add_for_agent("answer", answer, "answer a question", "answer login Postgres")
    answering.add_argument("text", metavar="TEXT", help="your words, or an option's number")
    for parser in (allowing, denying, answering):
        parser.add_argument("--request", metavar="ID", help="needed when several are open")


def approve(args: Args) -> int:
    if args.request and is_list(args):
        args.parser.error("--request is for one agent, since each numbers its own")
    done = "Always allowed" if args.always or args.always_rule else "Allowed"

    def act(client: BlockingClient, agent: Json) -> tuple[Json, str]:
        return _reply_to(client, agent, args, done, allow=True), ""

    return for_each(args, _asking(args) if args.scope else args.agents, act, as_list=is_list(args))


def _asking(args: Args) -> list[str]:
    if found := [agent["id"] for agent in in_scope(args) if agent["requests"]]:
        return found
    raise SwarmError(Code.REQUEST_NOT_FOUND, f"No agent of the scope {args.scope!r} asks anything.")


def _always(args: Args, request: Json) -> bool | list[str]:
    """Choose what to keep, and show it first. With no rule to offer, that is the exact request."""
    rules: list[str] = args.always_rule or (args.always and request.get("rules")) or []
    if rules:
        output.aside(wording.offer(rules), output.YELLOW)
    must_confirm = rules and not (args.always_rule or args.json) and output.has_screen()
    if must_confirm and input("Keep that? [Y/n] ").strip().lower() not in ("", "y", "yes"):
        raise SwarmError(Code.WRONG_ANSWER, "Nothing was allowed. --always=RULE keeps your own.")
    return rules or bool(args.always)


def deny(args: Args) -> None:
    _reply(args, "Denied", allow=False, text=args.why)


def answer(args: Args) -> None:
    _reply(args, "Answered", text=read_prompt(args.text))


def _reply(args: Args, done: str, **given: object) -> None:
    with BlockingClient() as client:
        agent = client.call_until_answered("agent.get", agent=args.agent)
        after = _reply_to(client, agent, args, done, **given)
    if args.json:
        output.print_json(after)


def single_request(name: str, requests: list[Json], wanted: str | None) -> Json:
    """Return the open request with the id `wanted` or, with no id, the only one."""
    matches = [request for request in requests if wanted in (None, request["id"])]
    if len(matches) != 1:
        raise no_single_request(name, wanted, [(it["id"], it["title"]) for it in requests])
    return matches[0]


def _reply_to(client: BlockingClient, agent: Json, args: Args, done: str, **given: object) -> Json:
    """The request is named by its id, so that what is printed is what was answered."""
    name = agent["name"]
    request = single_request(name, agent["requests"], args.request)
    if given.get("allow"):
        given["always"] = _always(args, request)
    after: Json = client.call("agent.answer", agent=agent["id"], request=request["id"], **given)
    if not args.json:
        output.say(f"{done} {request['id']} for {name}: {request['title']}")
        if given.get("allow") and (particulars := wording.particulars(request)):
            output.say(wording.indented(particulars, "    "), output.DIM)
        for waiting in after["requests"]:
            output.aside(f"Next: {waiting['id']} {wording.asking(waiting)}", output.YELLOW)
    return after
