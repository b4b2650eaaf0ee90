"""`cancel`, `stop`, `resume` and `set`."""

import sys

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.client.route import aimed
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import (
    PERMISSIONS,
    Args,
    Verbs,
    add_fallbacks,
    add_goal,
    add_limits,
    add_rules,
    add_waiting,
    goal_given,
    limits_given,
    waiting_given,
)
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.several import chosen, for_each, is_list
from trio_swarm.frontends.shared import goals, standing, wording


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add_for_agent(
        "cancel", cancel, "end the current turn, keeping the engine", "cancel login"
    )
    parser.add_argument("--turn", metavar="TURN", help="that one instead, running or queued")
    verbs.add_for_agent(
        "stop", stop, "cancel all turns and end the engine", "stop login docs", several=True
    )

    parser = verbs.add_for_agent("resume", resume, "start an agent's engine again", "resume login")
    which, where = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    which.add_argument("--fresh", action="store_true", help="in a new conversation")
    which.add_argument("--previous", action="store_true", help="in the one it had before that")
    where.add_argument(
        "-t", "--terminal", action="store_true", default=None, help="move it into a terminal"
    )
    where.add_argument(
        "--headless", action="store_false", default=None, dest="terminal", help="move it out of one"
    )
    parser.add_argument("--refresh-env", action="store_true", help="with this shell's environment")

    parser = verbs.add_for_agent(
        "set", set_, "change an agent's settings or goal", "set login --permissions edits"
    )
    parser.add_argument("-n", "--name", help="the new name")
    parser.add_argument("-e", "--engine", help="move it to that one, which gets a brief")
    parser.add_argument("--profile", help="move it to that account; '' for the engine's own login")
    add_fallbacks(parser)
    parser.add_argument("-m", "--model", help="from the next turn; '' for the engine's default")
    parser.add_argument("--permissions", choices=PERMISSIONS, help="what needs no approval")
    add_rules(parser)
    add_limits(parser)
    add_goal(parser)
    add_waiting(parser)
    parser.set_defaults(agent_fields=["name"])


def _cancel_turn(args: Args) -> None:
    with BlockingClient() as client:
        named = {"agent": args.agent, "turn": args.turn}
        before = client.call_until_answered("turn.get", **named)
        agent = client.call_until_answered("agent.cancel", **named)
        turn = client.call_until_answered("turn.get", **named)
    which = f"{turn['id']} of {agent['name']}"
    if args.json:
        output.print_json(agent)
    elif before["ended_at"] or turn["status"] != "cancelled":
        output.say(f"Too late: {which} had ended as {turn['status']}.")
    elif turn.get("joined"):
        output.say(f"Cancelled {which}, and with it {turn['joined']}, which it had joined.")
    else:
        output.say(f"Cancelled {which}.")


def cancel(args: Args) -> None:
    if args.turn is not None:
        return _cancel_turn(args)
    with BlockingClient() as client:
        before = client.call_until_answered("agent.get", agent=args.agent)
        after = client.call("agent.cancel", agent=args.agent)
        if args.json:
            return output.print_json(after)
        span = {"after": before["last_seq"], "before": after["last_seq"] + 1}
        # The end of the turn is among the last events, however much it printed first.
        span["after"] = max(span["after"], after["last_seq"] - 50)
        events = client.call_until_answered("events.read", agent=after["id"], **span)["events"]
    name = after["name"]
    ended = next((event for event in events if event["type"] == "turn.ended"), None)
    if ended and before["queued"] > 1 and not after["queued"] and before["state"] == "held":
        output.say(f"Cancelled all {before['queued']} queued turns of {name}.")
    elif ended and ended["status"] == "cancelled":
        output.say(f"Cancelled {ended['turn']} of {name}.")
    elif ended:
        output.say(f"Too late: {ended['turn']} of {name} had ended as {ended['status']}.")
    elif goals.is_open(before) and not goals.is_open(after):
        output.say(f"The goal of {name} is now {goals.stage(after) or 'gone'}.")
    elif before["phase"] in standing.BUSY:
        output.say(aimed(f"Asked {name} to end its work. `swarm stop {name}` makes sure."))
    else:
        output.say(f"{name} has nothing to cancel.")
    return None


def stop(args: Args) -> int:
    def act(client: BlockingClient, agent: Json) -> tuple[Json, str]:
        after = client.call_until_answered("agent.stop", agent=agent["word"])
        if after["state"] == agent["state"] and agent["pid"] is None and not goals.is_open(agent):
            return after, f"{agent['name']} has no process ({after['state']})."
        return after, f"Stopped {agent['name']}."

    return for_each(args, chosen(args), act, as_list=is_list(args))


def resume(args: Args) -> int:
    screen = Screen(sys.stdout, sys.stderr)
    with BlockingClient() as client:
        env = client.route.login.env if args.refresh_env else None
        how = {name: getattr(args, name) for name in ("fresh", "previous", "terminal")}
        agent = client.call("agent.resume", agent=args.agent, env=env, **how)
        before = agent["conversation"]
        feed = Feed(client, agent["id"], agent["last_seq"])
        while agent["state"] == "starting" and not agent["requests"]:
            screen.status(f"starting {agent['name']}")
            event = feed.next(screen.patience)
            if event and event["type"] in ("agent.state", "agent.removed", "request.opened"):
                agent = client.call_until_answered("agent.get", agent=agent["id"])
        screen.end_line()
    if args.json:
        output.print_json(agent)
    if agent["reason"]:
        output.complain(f"{agent['name']} did not start: {agent['reason']['detail']}")
        return output.FAILED
    if not args.json:
        is_new = args.fresh or (before and before != agent["conversation"])
        output.say(f"Resumed {agent['name']}{' in a new conversation' if is_new else ''}.")
        if why := wording.why_queued(agent):
            output.hint(f"It is {why}.")
        if agent["terminal"]:
            output.hint(f"`swarm attach {agent['name']}` enters its terminal.")
    return output.DONE


def set_(args: Args) -> None:
    given = {
        name: getattr(args, name) for name in ("name", "engine", "profile", "model", "permissions")
    }
    changes = {name: value for name, value in given.items() if value is not None}
    changes, terms = changes | limits_given(args), goal_given(args) | waiting_given(args)
    rules = {name: new for name in ("allow", "deny", "fallback") if (new := getattr(args, name))}
    if not (changes or terms or rules):
        args.parser.error("give at least one thing to change")
    changes |= {name: None for name in ("model", "profile") if changes.get(name) == ""}
    with BlockingClient() as client:
        for name, new in rules.items():
            old = client.call_until_answered("agent.get", agent=args.agent).get(name, ())
            changes[name] = [*filter(None, new)] if "" in new else [*old, *new]
        agent = client.call("agent.update", agent=args.agent, **changes, **terms)
    if args.json:
        return output.print_json(agent)
    now = [f"{name} {agent[name] or 'default'}" for name in changes if name not in rules]
    labels = {"allow": "allow rules", "deny": "deny rules", "fallback": "fallbacks"}
    now += [f"the {labels[name]}: {', '.join(agent[name]) or 'none'}" for name in rules]
    if terms:
        now.append(
            f"the goal: {goals.terms(agent['goal']) or 'its turn'}" if agent["goal"] else "no goal"
        )
    output.say(f"{agent['name']} now has {', '.join(now)}.")
    is_lasting = changes.keys() & {"engine", "profile", "model", "deny"}
    if agent["phase"] in standing.BUSY and (is_lasting or args.permissions in ("ask", "edits")):
        output.hint(
            "The running turn keeps its old settings. `swarm cancel` ends it.", output.YELLOW
        )
    return None
