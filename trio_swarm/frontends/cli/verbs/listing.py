"""`ls`, `show`, `turns` and `threads`."""

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import all_hosts, host_choice, output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.table import clip, print_table
from trio_swarm.frontends.cli.turn_pages import all_turns
from trio_swarm.frontends.shared import goals, standing, times, wording
from trio_swarm.frontends.shared.partial_listing import listed
from trio_swarm.frontends.shared.plain_text import one_line
from trio_swarm.protocol.errors import Code, SwarmError

_COLUMNS = (
    "NAME",
    "ENGINE",
    "STATE",
    "PHASE",
    "GOAL",
    "CHANGE",
    "SINCE",
    "COST",
    "FOLDER",
    "DOING",
)
_FIELDS = """
    name scope task engine terminal cwd repository branch state phase archived attention reason
    requests goal work doing wakeups active_at usage
""".split()  # noqa: SIM905
_EXPENDABLE = ("FOLDER", "COST", "SINCE", "ENGINE")


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add("ls", ls, "list agents, those who need you first", "ls --scope shop")
    parser.add_argument("--scope", help="only that scope's agents and those with none")
    parser.add_argument(
        "-q", "--quiet", action="store_true", help="print only names, of exactly that scope"
    )
    parser.add_argument("-a", "--all", action="store_true", help="those that are archived too")
    all_hosts.add_flag(parser)
    verbs.add_for_agent("show", show, "describe an agent, and what it asks", "show login")
    verbs.add_for_agent("turns", turns, "list an agent's prompts and outcomes", "turns login")
    verbs.add_for_agent("threads", threads, "list an agent's conversations", "threads nightly")


def ls(args: Args) -> None:
    if args.all_hosts:
        return _ls_everywhere(args)
    with BlockingClient() as client:
        if args.json:
            return output.print_json(client.call_until_answered("agent.list", **_wanted(args)))
        agents = listed(client, _FIELDS, **_wanted(args))
        problems = [] if args.quiet else client.call_until_answered("daemon.info")["problems"]
    return _print_agents(args, agents, problems, client.route.host)


def _wanted(args: Args) -> Json:
    """A host's daemon may be too old to know `all`, so that is sent only if it was asked for."""
    return {"scope": args.scope} | ({"all": True} if args.all else {})


def _ls_everywhere(args: Args) -> None:
    def question(client: BlockingClient) -> Json:
        agents = client.call_until_answered("agent.list", **_wanted(args))["agents"]
        return {"agents": agents, "problems": client.call_until_answered("daemon.info")["problems"]}

    is_empty, unanswered = True, False
    for answers in all_hosts.ask(args, question):
        found = [(one.host, agent) for one in answers for agent in one.result.get("agents", ())]
        if args.json:
            agents = [agent | {"host": host} for host, agent in found]
            output.print_json({"agents": agents, "hosts": [one.to_json() for one in answers]})
        elif found:
            agents = [
                one | {"name": host_choice.full_name(host, one["name"])} for host, one in found
            ]
            _print_agents(args, agents, [], None)
        for answer in answers:
            _print_problems([] if args.quiet or args.json else all_hosts.problems_of(answer))
        all_hosts.show_failures(args, answers)
        is_empty &= not found
        unanswered |= any(answer.error for answer in answers)
    if is_empty and not (args.json or args.quiet):
        output.hint(f"No agents on any host{' that answered' * unanswered}.")


def _print_agents(args: Args, agents: list[Json], problems: list[Json], host: str | None) -> None:
    agents = sorted(agents, key=standing.rank)
    if args.quiet:
        # These names are fed to `rm` and `stop`, so agents with no scope are left out.
        for agent in agents:
            if args.scope in (None, agent["scope"]):
                output.say(host_choice.full_name(host, agent["name"]))
    elif agents:
        print_table(_COLUMNS, [_row(agent) for agent in agents], _EXPENDABLE)
        if agents[0]["requests"]:
            output.hint(wording.how_to_answer(agents[0], agents[0]["requests"][0]))
    else:
        output.hint('No agents. Start one with: swarm run "Fix the failing test"')
    _print_problems(problems)


def _print_problems(problems: list[Json]) -> None:
    for problem in problems:
        output.hint(f"warning: {wording.problem(problem)}", output.YELLOW)


def _row(agent: Json) -> list[str]:
    doing = standing.doing(agent)
    if requests := agent["requests"]:
        doing = f"({len(requests)}) " * (len(requests) > 1) + wording.asking(requests[0])
    folder = wording.folder(agent.get("repository") or agent["cwd"]) + " -w" * bool(agent["branch"])
    return [
        agent["name"],
        agent["engine"] + " -t" * agent["terminal"],
        standing.state(agent),
        agent["phase"],
        goals.stage(agent),
        goals.change(agent),
        wording.between(agent["active_at"]),
        wording.cost(agent["usage"]),
        folder if len(folder) <= 28 else "…" + folder[-27:],
        doing,
    ]


def show(args: Args) -> None:
    from trio_swarm.frontends.cli.verbs import worktree  # `ls` need not pay for it.

    with BlockingClient() as client:
        agent = client.call_until_answered("agent.get", agent=args.agent)
        if args.json:
            return output.print_json(agent)
        turn = agent["turn"] and client.call_until_answered("turn.get", agent=agent["id"])
        changes = worktree.size_for(client, agent)
        rules = _rules(client, agent)
    result = ((turn and turn["result"]) or "").strip()
    attention, reason = standing.attention(agent), agent["reason"]
    same = ("engine", "model", "provider", "profile", "scope", "permissions", "conversation")
    fields = {
        "name": f"{agent['name']} (id {agent['id']})",
        "task": agent["task"],
        "state": standing.state(agent) + (f" (pid {agent['pid']})" if agent["pid"] else ""),
        "needs you": attention and f"{attention['code']}: {attention['detail']}",
        "reason": reason and reason != attention and f"{reason['code']}: {reason['detail']}",
        "phase": wording.joined(
            agent["phase"],
            agent["queued"] and f"{agent['queued']} queued",
            wording.why_queued(agent),
        ),
        "doing": agent["phase"] == "working" and agent.get("doing"),
        "goal": (goal := agent.get("goal"))
        and f"{goals.stage(agent)}\n{goals.terms(goal)}".strip(),
        "request": goal and goal.get("url"),
        "background": "\n".join(agent["background"]),
        "wake-ups": "\n".join(agent.get("wakeups", ())),
        "terminal": agent["pid"]
        and agent["pane"]
        and f"pane {agent['pane']} on {agent['tmux_socket']}",
        "folder": wording.folder(agent["cwd"]),
        "branch": agent["branch"] and f"{agent['branch']} of {wording.folder(agent['repository'])}",
        "changes": changes,
        "merge": (work := agent.get("work"))
        and work["status"] in ("landed", "conflicting")
        and wording.joined(goals.change(agent), goal and goal["commit"]),
        **{field: agent[field] for field in same},
        **rules,
        "sandbox": agent.get("sandbox") and "yes",
        "threading": agent["threading"] == "multi" and "multi",
        "fallback": ", ".join(agent.get("fallback", ())),
        "parent": agent["parent"],
        "forked from": agent.get("forked_from"),
        "undone": ", ".join(agent.get("undone", ())),
        "usage": wording.spending(agent["usage"]),
        "limits": wording.joined(
            agent["max_usd"] and f"${agent['max_usd']:g}",
            agent["max_tokens"] and f"{agent['max_tokens']:,} tokens",
            agent["request_timeout"] and f"{agent['request_timeout']:g} s for an answer",
        ),
        "created": f"{wording.between(agent['created_at'])} ago",
        "latest turn": turn and wording.outcome(turn["id"], turn, turn["ended_at"]),
        "result": result if len(result) <= 1000 else "…" + result[-1000:],
    }
    for label, value in fields.items():
        if value:
            output.say(f"{label:<14}" + wording.indented(value, " " * 14).lstrip(" "))
    for request in agent["requests"]:
        output.say(f"\n{request['id']} {wording.asking(request)}", output.YELLOW)
        if particulars := wording.particulars(request):
            output.say(wording.indented(particulars, "    "))
        output.say(f"  {wording.how_to_answer(agent, request)}", output.DIM)
    return None


def _rules(client: BlockingClient, agent: Json) -> dict[str, str]:
    try:
        found = client.call_until_answered("agent.rules", agent=agent["id"])
    except SwarmError as error:
        if error.code != Code.METHOD_NOT_FOUND:
            raise
        found = agent  # An older daemon, on another machine, tells only the agent's own.
    return {
        kind: "\n".join(
            rule if rule in agent.get(kind, ()) else f"{rule}  (from the settings)"
            for rule in found.get(kind, ())
        )
        for kind in ("allow", "deny")
    }


def turns(args: Args) -> None:
    with BlockingClient() as client:
        found = list(all_turns(client, args.agent))
    if args.json:
        output.print_json({"turns": found, "more": False})
    elif found:
        header = ("TURN", "STATUS", "TOOK", "COST", "PROMPT", "RESULT")
        print_table(header, [_turn_row(turn) for turn in found], ("COST",))
    else:
        output.hint(f"No turns yet. Queue one with: swarm send {args.agent} PROMPT")


def _turn_row(turn: Json) -> list[str]:
    prompt = one_line(turn["prompt"]) or f"({turn['source']})"
    place = (position := turn.get("position")) and f"number {position} in the queue"
    place = place or (turn.get("joined") and f"part of {turn['joined']}")
    return [
        turn["id"],
        f"{turn['status']}, undone" if turn.get("undone") else turn["status"],
        wording.between(turn["started_at"], turn["ended_at"]),
        wording.cost(turn["usage"]),
        clip(prompt, 30),
        turn["error"]["detail"] if turn["error"] else turn["result"] or place or "",
    ]


def threads(args: Args) -> None:
    found: list[Json] = []
    page: Json = {"more": True}
    with BlockingClient() as client:
        while page["more"]:
            after = found[-1]["first_turn"] if found else None
            page = client.call_until_answered("thread.list", agent=args.agent, after=after)
            found += page["threads"]
    if args.json:
        output.print_json({"threads": found, "more": False})
    elif found:
        header = ("STARTED", "STATUS", "TURNS", "CONVERSATION", "INPUT", "SUMMARY")
        print_table(header, [_thread_row(thread) for thread in found], ("CONVERSATION",))
    else:
        output.hint(f"No turn has started yet. Queue one with: swarm send {args.agent} PROMPT")


def _thread_row(thread: Json) -> list[str]:
    return [
        times.local(thread["started_at"]),
        thread["status"],
        str(thread["turns"]),
        thread["conversation"] or "",
        clip(one_line(thread["input"]), 30),
        thread["summary"] or "",
    ]
