"""What `relays.toml`, a credential file and a Retry-After header may hold."""

import email.utils
import os
import re
from datetime import timedelta

import pytest

from tests.support.machine import CHECKOUT
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.relay.destinations import Destination, DestinationsFile
from trio_swarm.relay.route import route_to
from trio_swarm.relay.transports.failures import refusal
from trio_swarm.system import clock


def file_with(tmp_path, text):
    (tmp_path / "relays.toml").write_text(text)
    return DestinationsFile(str(tmp_path / "relays.toml"))


def test_the_example_in_the_manual_is_valid_and_its_urls_decide_their_kinds(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", (CHECKOUT / "docs/relay.md").read_text(), re.S)
    kinds = [found.real_kind for found in file_with(tmp_path, example).read().values()]
    assert kinds == ["ntfy", "webhook", "websocket", "command"]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('url = "example.com/hook"', "must begin with https://HOST"),
        ('url = "https://me:hunter2@example.com"', "Use a token file"),
        ('url = "https://example.com:hunter2"', "host or port"),
        ('url = "https://example.com/hunter2\\r\\nX: 1"', "Percent-encode"),
        ('url = "https://ntfy.sh/"', "ends in a topic"),
        ('url = "https://example.com"\nkind = "websocket"', "must begin with wss://HOST"),
        ('url = "https://example.com"\nkind = "mail"', "Choose from: webhook, ntfy"),
        ('url = "https://example.com"\ntoken = "hunter2"', "unknown key relays.x.token"),
        ('url = "https://example.com"\ntoken_file = "hunter2"', "begins with / or ~"),
        ('url = "wss://example.com"\nsecret_file = "/s"', "Only a webhook"),
        ('url = "say \'hunter2"\nkind = "command"', "not closed"),
        ('url = " "\nkind = "command"', "must name a program"),
        ('url = "http://x"\n[relays.".."]\nurl = "http://x"', "cannot be a name"),
    ],
)
def test_a_wrong_destination_is_refused_without_repeating_it(tmp_path, table, complaint):
    with pytest.raises(SwarmError, match=re.escape(complaint)) as caught:
        file_with(tmp_path, f"[relays.x]\n{table}\n").read()
    assert caught.value.message.startswith(f"{tmp_path}/relays.toml: ")
    assert "hunter2" not in caught.value.message.removeprefix(str(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        'relays = { old = { url = "http://old" } }\n',
        '[relays]\nold = { url = "http://old" }\n',
        'relays.old.url = "http://old"\nformat = 1\n',
        '[relays]\nold.url = "http://old"\n',
        '\ufeff[relays.old]\r\nurl = "http://old"',
    ],
)
def test_a_file_in_another_style_can_be_edited(tmp_path, text):
    file = file_with(tmp_path, text)
    wanted = {"old": Destination("http://old", paused=True), "a.b": Destination('http://"new\\')}
    for name, destination in wanted.items():
        file.put(name, destination)
    assert file.read() == wanted
    file.put("old", None)
    assert list(file.read()) == ["a.b"]


def test_an_edit_that_would_garble_the_file_is_refused(tmp_path, monkeypatch):
    file = file_with(tmp_path, '[relays.old]\nurl = "http://old"\n')
    monkeypatch.setattr("tomlkit.dumps", lambda document: '[relays.new]\nurl = "http://new"\n')
    with pytest.raises(SwarmError, match="Edit it by hand"):
        file.put("old", Destination("http://new"))
    assert list(file.read()) == ["old"]


@pytest.mark.parametrize("content", [b"", b"hunter2\nX: 1", b"hunter2\xff", b"hunter2!", None])
def test_a_credential_that_cannot_be_used_is_refused_without_repeating_it(tmp_path, content):
    path = tmp_path / "key"
    os.mkfifo(path) if content is None else path.write_bytes(content)
    with pytest.raises(SwarmError) as caught:
        route_to(Destination("http://x", token_file=str(path), secret_file=str(path)))
    assert caught.value.code == "CREDENTIAL_REQUIRED"
    assert "hunter2" not in caught.value.message.removeprefix(str(path))


def test_retry_after_is_seconds_or_a_date_and_an_hour_at_most():
    def pause(header):
        return refusal(429, header).retry_after

    def date(seconds):
        return email.utils.format_datetime(clock.now() + timedelta(seconds=seconds), usegmt=True)

    assert (pause("7"), pause("9" * 5000), pause(date(-60))) == (7, 3600, 0)
    assert 500 < pause(date(600)) <= 600
    assert {pause(header) for header in (None, "", "-1", "nan", "soon", "²")} == {0}
