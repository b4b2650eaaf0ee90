"""What a person sees and types, in a real terminal."""

import pytest

from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

ASK = "ask('1', 'make deploy'); say(json.dumps(hear()['response']['response'])); done()"


@pytest.fixture
def terminal(machine):
    return Terminal(machine)


def test_run_shows_that_work_goes_on_and_ctrl_c_detaches(machine, terminal):
    terminal.type("swarm run -e shell -n a 'sleep 300'")
    terminal.shows(r"working \d.*Ctrl-C detaches")
    terminal.press("C-c")
    terminal.shows(r"Detached\. a goes on working")
    assert machine.statuses() == ["working"]


def test_run_asks_inline_on_real_claude(machine, model):
    model.install("claude")
    terminal = Terminal(machine)
    terminal.type("swarm run 'RUN: touch made && echo it-$((6 * 7))'; echo status $?")
    terminal.shows(r"Needs approval: Bash: touch made.*\n  Allow\?")
    terminal.type("y")
    terminal.shows(r"RESULT: it-42\n✓ t1 done .* \$0\.\d+\nstatus 0")


def test_an_unclear_answer_is_asked_again_and_a_no_carries_its_reason(machine, puppet, terminal):
    puppet()
    (machine.work / "prompt").write_text(ASK)
    terminal.type('swarm send --wait a "$(cat prompt)"')
    terminal.shows(r"Allow\?")
    terminal.type("yes but only staging")
    terminal.shows(r"staging\n  Allow\?")
    terminal.type("n not today")
    assert machine.wait()["result"] == '{"behavior": "deny", "message": "not today"}'


def test_what_was_typed_ahead_approves_nothing_and_an_answer_from_elsewhere_is_shown(
    machine, puppet, terminal
):
    (machine.work / "prompt").write_text(f"while not os.path.exists('go'): time.sleep(0.02)\n{ASK}")
    terminal.type('swarm run -n a "$(cat prompt)"')
    terminal.shows("working")
    terminal.type("y")
    terminal.shows(r"working.*\n.*working")  # The Enter was echoed.
    (machine.work / "go").touch()
    terminal.shows(r"Allow\?")
    machine.kill_daemon()
    machine.swarm("deny", "a", "from elsewhere")
    terminal.shows(r"r1 denied: from elsewhere\n(.*\n)*✓ t1 done")


def test_ls_fits_eighty_columns(machine, puppet, terminal):
    puppet("ask('1', 'deploy ' + 'very ' * 40 + 'far')", name="a-rather-long-name")
    machine.reaches("a-rather-long-name", phase="blocked")
    terminal.type("swarm ls")
    terminal.shows(r"blocked .*Needs approval: Bash: deploy .*…\nswarm approve")


def test_attach_shows_the_past_wakes_the_agent_and_chats_through_a_crash(machine, terminal):
    machine.configure("[lifecycle]\nidle_linger = 0\norphan_grace = 0")
    machine.spawn("X=42; export X; echo past-$X")
    machine.reaches(state="asleep")
    terminal.type("swarm attach a")
    terminal.shows(r"past-42\n(.*\n)*Type a prompt.*\n>")
    machine.reaches(state="live")
    machine.kill_daemon()
    terminal.type("echo now-$X; sleep 300")
    terminal.shows("now-42")
    terminal.type("/cancel")
    terminal.shows(r"t2 cancelled.*\n>")
    assert machine.agent()["state"] == "live"
    terminal.press("C-d")
    terminal.shows("Detached from a.")
    machine.reaches(state="asleep")
