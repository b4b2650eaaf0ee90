"""The names that scripts are written against. More may be added, but none of these may change."""

from typing import get_args

from msgspec.structs import fields

from trio_swarm.frontends.cli.main import build_parser
from trio_swarm.protocol import events, records
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.methods import METHODS

AGENT = """
    id name task engine cwd model provider profile scope terminal state phase reason conversation
    pid turn requests usage created_at last_seq permissions threading parent branch pane tmux_socket
"""
TURN = """
    id agent prompt source conversation status result error usage queued_at started_at ended_at
"""
JOB = "name agent cron prompt tz on_miss timeout paused next_at last_run"
RUN = "job due_at started_at ended_at turn status error"
SPAWN = "engine prompt name env args model provider profile permissions threading scope worktree"

# The required parameters, optional ones, and fields of the result.
WIRE = {
    "daemon.ping": ("", "", ""),
    "daemon.info": ("", "", "pid version protocol host problems restore"),
    "rpc.discover": ("", "", ""),
    "agent.spawn": ("cwd", f"{SPAWN} terminal key", AGENT),
    "agent.list": ("", "scope", "agents"),
    "agent.get": ("agent", "", AGENT),
    "agent.cancel": ("agent", "", AGENT),
    "agent.stop": ("agent", "", AGENT),
    "agent.resume": ("agent", "", AGENT),
    "agent.update": ("agent", "name model permissions", AGENT),
    "agent.remove": ("agent", "force", "id"),
    "agent.send": ("agent prompt", "key attachment", TURN),
    "agent.answer": ("agent", "allow text request always attachment", AGENT),
    "agent.attach": ("agent", "", "attachment"),
    "agent.detach": ("agent attachment", "", "attachment"),
    "turn.list": ("agent", "", "turns"),
    "turn.wait": ("agent", "turn timeout or_blocked", TURN),
    "thread.list": ("agent", "", "threads"),
    "events.read": ("agent", "after before limit", "events"),
    "events.subscribe": ("", "agent after types", "subscription agents"),
    "events.unsubscribe": ("subscription", "", ""),
    "job.add": ("name agent cron prompt", "tz on_miss timeout", JOB),
    "job.list": ("", "", "jobs"),
    "job.history": ("job", "", "runs"),
    "job.next": ("cron", "tz after count", "times"),
    "job.update": ("job", "name agent cron prompt tz on_miss timeout paused", JOB),
    "job.remove": ("job", "", "name"),
    "job.run": ("job", "", RUN),
    "relay.add": ("name url", "kind token_file", "name"),
    "relay.list": ("", "", "relays"),
    "relay.update": ("relay", "paused", "name"),
    "relay.remove": ("relay", "", "name"),
    "relay.test": ("relay", "", "name"),
}
FIELDS = {
    records.Reason: "code detail",
    records.Usage: "input_tokens output_tokens cached_tokens cost_usd",
    records.Request: "id kind title detail",
    records.Thread: "conversation agent threading status input summary turns",
    events.Text: "agent seq time turn text",
    events.Thought: "text",
    events.TurnEnded: "status",
}
VALUES = {
    records.State: "starting live asleep detached held stopped failed",
    records.Phase: "idle queued working blocked done failed cancelled interrupted",
    records.RequestKind: "approval question",
}
EVENTS = """
    agent.state agent.updated agent.removed conversation turn.queued turn.started text thought
    tool.started tool.ended request.opened request.closed usage notice turn.ended
"""
CODES = """
    AGENT_NOT_FOUND AMBIGUOUS_AGENT NAME_TAKEN ALREADY_RUNNING AGENT_STOPPED ENGINE_NOT_FOUND
    ENGINE_DID_NOT_START START_TIMEOUT CREDENTIAL_REQUIRED PROFILE_UNSUPPORTED CWD_NOT_FOUND
    CONVERSATION_LOST USAGE_LIMIT INVALID_SCHEDULE TOO_LARGE TIMEOUT
"""
COMMANDS = """
    run -d -e E -n N -C D -m M --provider P --profile P --scope S -w -t PROMPT;
    run --permissions ask --permissions edits --permissions all --worktree --terminal;
    run --threading single --threading multi; ls --scope S -q; show A; logs -f -n 1 A; turns A;
    threads A; send --wait A -; wait --timeout 1 --or-blocked A B; approve --always --request R A;
    deny --request R A WHY; deny A; answer --request R A TEXT; cancel A; stop A B; rm --force A B;
    resume --fresh --refresh-env A; set A -n N -m M --permissions all; attach A; term -n N; diff A;
    merge A; prune; job add J --agent A --cron C --tz Z PROMPT; job ls; job edit J; job rm J;
    job run J; job pause J; job resume J; job history J; job next C --tz Z --after 2027-01-01 -c 1;
    relay add R U --token-file F --kind webhook --kind ntfy --kind websocket --kind command;
    relay ls; relay rm R; relay pause R; relay resume R; relay test R; daemon run --no-restore;
    daemon start; daemon stop --agents; daemon restart; daemon status; call METHOD {}; socket;
    schema; doctor; digest; top; web; acp; mcp; service; host; --json ls; ls --json
"""


def lacking(words, known):
    return set(words.split()).difference(known)


def test_each_method_keeps_its_parameters_and_its_result():
    for name, (required, optional, result) in WIRE.items():
        method = METHODS[name]
        assert {it.name for it in fields(method) if it.required} == set(required.split()), name
        assert not lacking(optional, method.__struct_fields__), name
        assert not lacking(result, getattr(method.result_type(), "__struct_fields__", ())), name


def test_records_events_and_errors_keep_their_names():
    for kind, names in FIELDS.items():
        assert not lacking(names, kind.__struct_fields__), kind
    for kind, values in VALUES.items():
        assert not lacking(values, get_args(kind))
    assert not lacking(EVENTS, events.TYPES)
    assert not lacking(CODES, Code)


def test_each_verb_keeps_its_flags():
    parser = build_parser()
    for command in COMMANDS.split(";"):
        assert parser.parse_known_args(command.split())[1] == [], command
