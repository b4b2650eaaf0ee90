"""Do one thing to several agents, so that one which is refused holds up no other."""

from collections.abc import Callable

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import host_choice, output
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.protocol.errors import Code, SwarmError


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
