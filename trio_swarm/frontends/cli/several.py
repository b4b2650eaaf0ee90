"""Do one thing to several agents, so that one which is refused holds up no other."""

from collections.abc import Callable

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import host_choice, output
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.protocol.errors import Code, SwarmError


def in_scope(args: Args, *, with_archived: bool = False) -> list[Json]:
    """List the agents of `--scope`, oldest first. A reviewer comes and goes with its author."""
    with BlockingClient() as client:
        more = {"all": True} if with_archived else {}  # A host may be too old to know that word.
        listed = client.call_until_answered("agent.list", scope=args.scope, **more)["agents"]
    found = [it for it in listed if it["scope"] == args.scope and not it.get("is_reviewer")]
    if not found:
        raise SwarmError(Code.AGENT_NOT_FOUND, f"No agent has the scope {args.scope!r}.")
    return found


def chosen(args: Args) -> list[str]:
    """The words for the agents that a command names, or for those of its scope."""
    return [agent["id"] for agent in in_scope(args)] if args.scope else list(args.agents)


def is_list(args: Args) -> bool:
    """Whether JSON output is a list, which depends on the command line alone."""
    return bool(args.scope) or len(args.agents) > 1


def for_each(
    args: Args,
    words: list[str],
    act: Callable[[BlockingClient, Json], tuple[Json, str]],
    *,
    as_list: bool,
) -> int:
    results: list[Json] = []
    status = output.DONE
    for host, its_words in host_choice.by_host(words).items():
        try:
            status |= _for_each_on(host, args, its_words, act, results)
        except SwarmError as error:  # A host that is out of reach holds up no other.
            output.complain(error.message)
            status = output.FAILED
    if args.json and (as_list or results):
        output.print_json({"agents": results} if as_list else results[0])
    return status


def _for_each_on(
    host: str | None,
    args: Args,
    words: list[str],
    act: Callable[[BlockingClient, Json], tuple[Json, str]],
    results: list[Json],
) -> int:
    """`act` gets each agent once, with the `word` that named it for the daemon to judge."""
    agents, status = {}, output.DONE
    with BlockingClient(host=host) as client:
        for word in words:
            try:
                agent = client.call_until_answered("agent.get", agent=word)
                name = host_choice.full_name(client.route.host, agent["name"])
                agents[agent["id"]] = agent | {"name": name, "word": word}
            except SwarmError as error:
                if error.code == Code.DAMAGED_RECORD and getattr(args, "force", False):
                    agents[word] = {"id": word, "name": word, "word": word}
                    continue
                output.complain(error.message)
                status = output.FAILED
        for agent in agents.values():
            try:
                result, said = act(client, agent)
            except SwarmError as error:
                output.complain(error.message)
                status = output.FAILED
                continue
            results.append(result | {"host": host} if host else result)
            if said and not args.json:
                output.say(said)
    return status
