"""`attach` as a person uses it, in real tmux."""

import re

import pytest

from tests.support.pictures import png
from tests.support.terminal import Terminal
from tests.support.waiting import until

pytestmark = pytest.mark.slow

WAIT = "while not os.path.exists('go'): time.sleep(0.02)\n"
ASK = "ask('1', 'make deploy'); say(json.dumps(hear()['response']['response'])); done()"


def attach(machine):
    terminal = Terminal(machine)
    terminal.type("swarm attach a")
    terminal.shows(r"/help lists the keys(.*\n)+(>|  Allow)")
    return terminal


def prompts(machine):
    return [turn["prompt"] for turn in machine.turns()]


@pytest.mark.parametrize("is_marked", [True, False], ids=["marked", "unmarked"])
def test_a_paste_stays_whole_until_enter(machine, is_marked):
    machine.spawn()
    terminal = attach(machine)
    pasted = f"echo one\n\n# {'žluť ' * 1200}\n\techo last-$((6 * 7))"
    terminal.paste(pasted, is_marked)
    terminal.shows(r"last-\$")
    assert machine.turns() == []
    terminal.press("Enter")
    terminal.shows(r"last-42\n✓ t1 done.*\n>")
    assert prompts(machine) == [pasted]


def test_arrows_edit_and_bring_back_prompts_and_ctrl_j_breaks_a_line(machine):
    machine.spawn("echo past")
    terminal = attach(machine)
    terminal.type("echo ac", enter=False)
    terminal.press("Left", "b", "End", "C-j", "echo d", "M-Enter", "M-z", "echo e")
    terminal.shows(r"> echo abc\n  echo d\n  echo e")
    terminal.press("Enter")
    terminal.shows(r"t2 done.*\n>")
    terminal.press("Up", "Up", "Up", "Up")
    terminal.shows(r"t2 done.*\n> echo past")
    terminal.type(" again")
    terminal.shows("t3 done")
    terminal.type("never sent", enter=False)
    terminal.press("C-c")
    terminal.shows(r"t3 done.*\n>\n")
    terminal.press("C-c")
    terminal.shows(r"Detached from a.\n\$")
    assert prompts(machine) == ["echo past", "echo abc\necho d\necho e", "echo past again"]


def test_output_never_mixes_with_what_is_being_typed_and_esc_cancels(machine):
    machine.spawn("for n in $(seq 9999); do printf 'line %s' $n; sleep 0.01; echo .; done")
    terminal = attach(machine)
    for word in "echo a slowly typed draft".split():  # noqa: SIM905
        terminal.type(f"{word} ", enter=False)
    *output, status, draft = terminal.shows(r"(?s).*typed draft")[0].splitlines()
    assert (draft, "Esc cancels" in status) == ("> echo a slowly typed draft", True)
    terminal.shows("line 60")
    terminal.press("Escape")
    at_rest = r"(?s).*t1 cancelled[^\n]*\n>[^\n]*typed draft"  # With no status line any more.
    *output, _, draft = terminal.shows(at_rest)[0].splitlines()
    numbers = [int(re.fullmatch(r"line (\d+)\.?", line)[1]) for line in output if "line" in line]
    assert numbers == list(range(numbers[0], numbers[0] + len(output)))
    assert (draft, machine.statuses()) == ("> echo a slowly typed draft", ["cancelled"])


def test_the_queue_is_managed_and_a_key_sends_now(machine):
    machine.spawn("sleep 300")
    terminal = attach(machine)
    for text, shown in (
        ("/help", "Ctrl-S +send it now"),
        ("echo two", "t2 is queued"),
        ("echo three", "t3 is queued"),
        ("/next echo four", "3 queued"),
        ("/first t3", "t3 · echo three\nt4 · echo four\nt2 · echo two"),
        ("/withdraw t1", "t1 of a has started"),
        ("/withdraw t2", "t2 cancelled"),
    ):
        terminal.type(text)
        terminal.shows(shown)
    terminal.type("echo now", enter=False)
    terminal.press("C-s")
    terminal.shows(r"(?s)cannot be steered.*t5 done.*t3 done.*t4 done")


def test_a_draft_is_never_an_answer_and_a_refused_prompt_is_not_lost(machine, puppet):
    puppet(WAIT + ASK)
    terminal = attach(machine)
    terminal.type("y", enter=False)
    terminal.shows(r"> y")
    (machine.work / "go").touch()
    terminal.shows(r"It waits for your answer.*\n> y")
    terminal.press("C-c")
    terminal.shows(r"Allow\?")
    terminal.type("yes but only staging")
    terminal.shows(r"not y, a or n.*\n  Allow\?.* yes but only staging")
    terminal.press("C-c")
    terminal.type("n not today")
    assert machine.wait()["result"] == '{"behavior": "deny", "message": "not today"}'

    (machine.work / "my shot.png").write_bytes(png()[:-20])
    terminal.shows(r"t1 done.*\n>")
    terminal.type(r"/image my\ shot.png")
    terminal.shows("1 image attached")
    terminal.type("look at this")
    terminal.shows(
        r"only the start of a PNG image.\nThe images are no longer attached.\n> look at this"
    )
    terminal.press("C-c")
    (machine.work / "my shot.png").write_bytes(png())
    terminal.type("/image my shot.png")
    terminal.shows("1 image attached")
    machine.swarm("stop", "a")
    terminal.type("and this")
    terminal.shows(r"a is stopped.*\n1 image attached\n> and this")
    machine.swarm("rm", "a")
    terminal.shows(r"swarm: a has been removed.\n\$")


def test_esc_during_a_check_does_not_withdraw_the_prompt_that_waits(machine):
    machine.spawn("true", check="touch checking; sleep 300")
    until((machine.work / "checking").exists)
    terminal = attach(machine)
    terminal.type("echo later")
    terminal.shows("1 queued")
    terminal.press("Escape")
    terminal.shows("No turn is running")
    assert machine.statuses() == ["done", "queued"]


def test_a_prompt_that_is_typed_just_before_leaving_is_sent(machine):
    machine.spawn()
    terminal = attach(machine)
    machine.kill_daemon()
    terminal.type("touch made")
    terminal.press("C-d")
    terminal.shows("Detached")
    until((machine.work / "made").exists)
