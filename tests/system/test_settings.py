"""config.toml, and the profiles in it."""

import pytest

from tests.support.stored_text import files_holding
from trio_swarm import config

GOOD = '[defaults]\n\npermissions = "edits"\n[lifecycle]\nidle_linger = 5\n'


@pytest.mark.parametrize(
    "source",
    [
        GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
    ],
)
def test_settings_read_the_same_however_they_were_saved(source):
    settings = config.parse(source)
    assert (settings.defaults.permissions, settings.lifecycle.idle_linger) == ("edits", 5)
    assert (settings.lifecycle.initial_grace, settings.lifecycle.orphan_grace) == (10, 30)


@pytest.mark.parametrize(
    ("source", "mention"),
    [
        (b"[default]", "unknown key default. Did you mean defaults?"),
        (b"[defaults]\nengin = 'x'", "unknown key defaults.engin. Did you mean engine?"),
        (b"[defaults]\npermissions = 'yolo'", "defaults.permissions: .* ask, edits, all"),
        (b"[lifecycle]\nidle_linger = '5m'", "lifecycle.idle_linger: Expected"),
        (b"[lifecycle]\nidle_linger = -1", "lifecycle.idle_linger: Expected"),
        (b"[lifecycle]\nidle_linger = nan", "lifecycle.idle_linger: Expected"),
        (b"[engines.claude]\ncommand = 'claude'", "engines.claude.command: Expected `array`"),
        (b"[profiles.team]\nkey = 'x'", "unknown key profiles.team.key"),
        (b"[profiles.team]\nbase_url = 'https://g'", "profiles.team: A base_url needs key_file"),
        (b"[profiles.team]\nenv = {A = 1}", "profiles.team.env: Expected `str`"),
        (b"defaults = 3", "defaults must be a table"),
        (b"profiles = 3", "profiles: Expected `object`"),
        (b"\n[defaults", "line 2|end of document"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
    ],
)
def test_a_wrong_setting_is_refused_by_its_key(source, mention):
    with pytest.raises(ValueError, match=mention):
        config.parse(source)


@pytest.mark.slow
def test_a_daemon_does_not_start_on_wrong_settings_and_keeps_its_last_good_ones(machine):
    machine.configure("[defaults]\nengin = 'shell'")
    refusal = f"{machine.state}/config.toml: unknown key defaults.engin"
    assert refusal in machine.swarm("ls", status=1).stderr
    machine.configure("[defaults]\nengine = 'shell'")
    machine.swarm("run", "true")
    machine.configure("[defaults]\nengin = 'claude'")
    ran = machine.swarm("run", "echo still shell")
    assert (ran.stdout, refusal in ran.stderr) == ("still shell\n", True)
    assert refusal in machine.swarm("daemon", "restart", status=1).stderr
    machine.configure("")
    assert machine.call("daemon.info")["problems"] == []


SHOW_ACCOUNT = (
    "say(' '.join(os.environ.get(name, '-') for name in "
    "('TRIO_SWARM_GATEWAY_KEY', 'ANTHROPIC_API_KEY', 'CLAUDE_CONFIG_DIR', 'PROXY'))); done()"
)


def test_a_profile_clears_competing_credentials_and_reads_its_key_at_each_launch(machine, puppet):
    machine.configure(
        '[profiles.team]\nkey_command = ["sh", "-c", "cat ~/key"]\nconfig_dir = "~/team"\n'
        'env = { PROXY = "on" }'
    )
    machine.env["ANTHROPIC_API_KEY"] = "personal"
    (machine.home / "key").write_text("first\nand a comment\n")
    puppet(SHOW_ACCOUNT, profile="team")
    assert machine.wait()["result"] == f"first - {machine.home}/team on"
    machine.swarm("stop", "a")
    (machine.home / "key").write_bytes(b"\xef\xbb\xbfsecond\r\n")
    machine.swarm("resume", "a")
    assert machine.ask(SHOW_ACCOUNT)["result"].startswith("second -")


def test_an_agent_started_by_one_with_a_profile_does_not_store_its_key(machine, puppet):
    machine.configure('[profiles.team]\nkey_file = "~/key"')
    (machine.home / "key").write_text("a-long-gateway-key")
    puppet(
        "os.system('swarm run -e shell -n child env >&2'); done()",
        profile="team",
        permissions="all",
    )
    machine.wait()
    assert "TEST_MACHINE" in machine.text("child")
    assert files_holding(machine.state, "a-long-gateway-key") == []


def test_without_its_key_an_agent_is_refused_or_held_and_never_launched(machine, puppet):
    machine.configure('[profiles.team]\nbase_url = "https://gateway.example"\nkey_file = "~/key"')
    refused = machine.swarm("run", "--profile", "team", "done()", status=1)
    assert f"Profile team has no key: {machine.home}/key" in refused.stderr
    (machine.home / "key").write_text("k")
    puppet("done()", profile="team")
    machine.wait()
    machine.cut_power()
    (machine.home / "key").unlink()
    machine.send("done()")
    assert machine.reaches(state="held")["reason"]["code"] == "CREDENTIAL_REQUIRED"
    assert machine.agent_processes() == []
    (machine.home / "key").write_text("k")
    machine.swarm("resume", "a")
    assert machine.wait()["status"] == "done"


def test_what_a_failing_key_command_prints_is_kept_out_of_the_record(machine, puppet):
    machine.configure(
        '[profiles.team]\nkey_command = ["sh", "-c", "echo s3cr3t | tee /dev/stderr; exit 2"]'
    )
    puppet("done()", profile="team")
    reason = machine.reaches(state="held")["reason"]
    assert reason["detail"] == "Profile team has no key: `sh` exited with status 2."


def test_an_engine_that_cannot_honour_a_profile_refuses_it(machine):
    machine.configure(
        '[profiles.team]\nkey_command = ["true"]\n[profiles.plain]\nenv = { A = "1" }'
    )
    error = machine.refusal("agent.spawn", cwd=str(machine.work), engine="shell", profile="team")
    assert error.code == "PROFILE_UNSUPPORTED"
    assert machine.swarm("run", "-e", "shell", "--profile", "plain", "echo $A").stdout == "1\n"
