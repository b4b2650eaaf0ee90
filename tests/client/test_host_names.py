"""Naming hosts, and which machine a command line means. Nothing here runs ssh."""

import json

import pytest

from trio_swarm.client import SwarmError, hosts
from trio_swarm.client.route import Route, aimed_at
from trio_swarm.client.ssh import openssh
from trio_swarm.frontends.cli import host_choice
from trio_swarm.frontends.cli.main import build_parser
from trio_swarm.system.places import Places

BOX = hosts.Host("box", "me@box.test")


def refusal(act, *arguments):
    with pytest.raises(SwarmError) as raised:
        act(*arguments)
    return raised.value


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "a:b"},
        {"name": "local"},
        {"target": "-oProxyCommand=x"},
        {"target": "box -p 22"},
        {"target": "$(id)"},
        {"swarm": "swarm; id"},
    ],
)
def test_a_host_that_ssh_or_a_shell_would_misread_is_not_stored(root, wrong):
    places = Places.find(root)
    assert next(iter(wrong.values())) in refusal(hosts.add, places, BOX._replace(**wrong)).message
    assert hosts.read(places) == {}


def test_the_hosts_file_keeps_its_entries_and_is_never_replaced_when_wrong(root):
    places, path = Places.find(root), root / "hosts.json"
    hosts.add(places, BOX)
    assert refusal(hosts.add, places, BOX._replace(target="other")).code == "NAME_TAKEN"
    assert "Did you mean box?" in refusal(hosts.remove, places, "bx").message
    assert (hosts.read(places), path.stat().st_mode & 0o777) == ({"box": BOX}, 0o600)
    for text, code in (
        ("{", "INVALID_SETTINGS"),
        ('{"format": 1, "hosts": {"box": {"target": "-v"}}}', "INVALID_SETTINGS"),
        ('{"format": 2}', "NEWER_FORMAT"),
    ):
        path.write_text(text)
        error = refusal(hosts.add, places, BOX)
        assert (error.code, str(path) in error.message, path.read_text()) == (code, True, text)


def test_the_control_socket_fits_at_the_longest_folder_and_no_check_is_weakened(root):
    places = Places.find(root / ("x" * (62 - len(f"{root}//run"))))
    command = openssh.command(places, BOX, "bridge", may_prompt=False, tty=False)
    control = command[command.index("-S") + 1]
    assert control.startswith(places.state)
    assert len(control) + 17 < 104
    assert not [word for word in command if "HostKey" in word or "KnownHosts" in word]


def test_a_login_that_is_cut_short_is_worth_another_try():
    assert "unreachable: the connection was dropped" in openssh.explain(BOX, 255, "").message
    assert openssh.explain(BOX, 143, "Terminated").code == "HOST_UNREACHABLE"


def test_a_command_line_has_one_host_unless_it_names_agents_on_several(capsys):
    parser = build_parser()

    def settled(line, field):
        args = parser.parse_args(line.split())
        return host_choice.settle(args), getattr(args, field)

    assert settled("show box:a", "agent") == ("box", "a")
    assert settled("--host box show a", "agent") == ("box", "a")
    assert settled("show local:a", "agent") == (None, "a")
    assert settled("send a box:b", "prompt") == (None, "box:b")
    assert settled("run -n box:a", "name") == ("box", "a")
    assert settled("search x --agent box:a", "agent") == ("box", "a")
    assert settled("wait --host box a box:b", "agents") == ("box", ["a", "b"])
    assert settled("wait a box:b", "agents") == (None, ["a", "box:b"])
    assert settled("daemon stop --agents --host box", "agents") == ("box", True)
    assert settled("set box:a -n b", "agent") == ("box", "a")
    assert settled("job add n x --cron @daily --agent box:a", "agent") == ("box", "a")
    assert settled("job edit box:n --agent a", "job") == ("box", "n")
    for line, why in (
        ("set a -n box:b", "more than one host: box, local"),
        ("job edit n --agent box:a", "more than one host: box, local"),
        ("rm box:lab:a", "'box:lab:a' is not HOST:NAME"),
        ("show box:", "'box:' is not HOST:NAME"),
        ("show --host box lab:a", "more than one host: box, lab"),
        ("ls --host box --all-hosts", "not both"),
        ("ls --host=", "needs a name"),
        ("daemon run --host box", "`daemon start`"),
        ("host ls --host box", "on this machine"),
    ):
        with pytest.raises(SystemExit):
            settled(line, "json")
        assert why in capsys.readouterr().err


def test_suggested_commands_carry_the_host_and_an_engine_s_words_are_left_alone(root):
    aimed = "Use `swarm --host box ls`, or: swarm --host box rm a"
    assert aimed_at("box", "Use `swarm ls`, or: swarm rm a") == aimed == aimed_at("box", aimed)
    for text in (
        "`swarm host ls`",
        "have cron run `swarm daemon start`",
        "Open:\n  r1  Bash: swarm rm a",
    ):
        assert aimed_at("box", text) == text
    route, cure = Route(Places.find(root), "box"), {"code": "X", "detail": "`swarm ls`"}
    said = {"jsonrpc": "2.0", "text": "`swarm ls`", "request": {"detail": "`swarm ls`"}}
    said["input"] = [cure, {"type": "notice"}]
    line = json.dumps(said | {"agents": [{"reason": cure}]}).encode()
    reason = {"code": "X", "detail": "`swarm --host box ls`"}
    assert route.decode(line) == said | {"agents": [{"reason": reason}]}
    for noise in (b"Synced", b"42", b'{"level": "info"}'):
        assert refusal(route.decode, noise).code == "CONNECTION_LOST"


def test_the_bridge_starts_the_daemon_and_an_unknown_host_gets_the_cure(machine):
    assert "`swarm host add NAME SSH-TARGET`" in machine.swarm("show", "x:a", status=1).stderr
    reply = machine.swarm("bridge", input='{"jsonrpc":"2.0","id":1,"method":"daemon.ping"}\n')
    assert json.loads(reply.stdout) == {"jsonrpc": "2.0", "id": 1, "result": {}}
