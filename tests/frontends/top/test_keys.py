"""Each key of the dashboard, pressed by Textual's pilot against a real daemon."""

import asyncio
import contextlib
import time
from pathlib import Path

import pytest
from textual.events import Key

from tests.support import spent_puppet
from tests.support.dashboard import dashboard, on_asyncio
from tests.support.needs import need
from tests.support.repository import Repository
from tests.support.waiting import until
from trio_swarm.frontends.top import attaching
from trio_swarm.frontends.top.pager import Pager
from trio_swarm.frontends.top.view_state import READING_SECONDS

pytestmark = pytest.mark.slow

ASK_EACH = "for c in {!r}: ask(c[:9], c); say(json.dumps(hear()['response']['response']))\ndone()"
QUESTION = """
options = [{"label": name, "description": ""} for name in ("Postgres", "Redis")]
asked = {"questions": [{"question": "Which store?", "options": options}]}
request = {"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": asked}
emit(type="control_request", request_id="q", request=request)
done(result=hear()["response"]["response"]["updatedInput"]["answers"]["Which store?"])
"""


def closures(machine):
    closed = machine.events(type="request.closed")
    return [(event["request"], event["outcome"], event.get("text")) for event in closed]


@on_asyncio
async def test_an_empty_screen_leads_to_an_agent_that_takes_prompts(machine):
    calls = []
    (machine.work / "sub").mkdir()
    async with dashboard(machine, calls=calls) as person:
        await person.sees(r"No agents yet(.|\n)*swarm run")
        await person.press("n")
        await person.pastes("echo $FROM $(umask)\necho ${PWD##*/}")
        await person.press("tab", *"shel", "enter")
        await person.sees("shel.*Did you mean")
        await person.press("enter")
        await person.press("l", "tab", *"sub", "tab", "a", "enter")
        await person.sees(r"^ top 0027 *\n sub *\n ✓ t1 done")
        await person.sees(r"✓ a +done +shell +sub +\d+s +\d+M")

        await person.press("s", *"echo y", "ctrl+j", *"echo qq", "backspace", "enter")
        await person.sees(r"^ y *\n q *\n ✓ t2 done")
        await person.press("s", "x", "escape", "q")
    assert person.app.return_code == 0
    assert machine.statuses() == ["done", "done"]
    keys = [params["key"] for method, params in calls if method in ("agent.spawn", "agent.send")]
    assert keys[0] == keys[1]  # The same form, sent again.
    assert len(set(keys)) == 3


@on_asyncio
async def test_requests_are_approved_denied_and_answered(machine, puppet):
    long = "make all\n" + "true\n" * 40 + "rm -r hidden"
    puppet(ASK_EACH.format(["make one", "make two", "make three", long]))
    async with dashboard(machine) as person:
        await person.reads("┃ Needs approval: Bash: make one")
        await person.press("a")
        await person.sees("a needs approval: y or d")
        await person.press("escape")
        await person.reads("┃ Needs approval: Bash: make one")
        await person.press("y")
        await person.sees("┃ Needs approval: Bash: make two")
        await person.press("d", *"not now", "enter")
        await person.reads("┃ Needs approval: Bash: make three")
        await person.press("Y")
        await person.sees("Always allow this for a")
        await person.press("y")

        await person.reads("┃ … there is more")
        await person.press("e")
        await person.sees("^ a · r4")
        await person.press("escape")
        await person.reads("┃ … there is more")
        await person.press("y", "end")
        await person.sees(r"^ +rm -r hidden")
        assert len(closures(machine)) == 3
        await asyncio.sleep(READING_SECONDS)
        await person.press("y")
        await person.sees("t1 done")
        assert closures(machine) == [
            ("r1", "allowed", None),
            ("r2", "denied", "not now"),
            ("r3", "allowed", None),
            ("r4", "allowed", None),
        ]
        assert machine.ask(ASK_EACH.format(["make three"]))["status"] == "done"

        machine.send(QUESTION)
        await person.reads(r"┃ Asks: Which store\? *\n ┃ 1. Postgres *\n ┃ 2. Redis")
        await person.press("y")
        await person.sees("a asks a question: press a")
        await person.press("a", "2", "enter")
        await person.sees("t3 done")
    assert machine.wait()["result"] == "Redis"


@on_asyncio
async def test_a_request_that_was_replaced_just_before_the_key_is_not_approved(machine, puppet):
    puppet(ASK_EACH.format(["ls", "rm -r one", "rm -r two"]))

    def replace(request):
        machine.call("agent.answer", agent="a", request=request, allow=False)
        until(lambda: machine.agent()["requests"])

    async with dashboard(machine) as person:
        app = person.app
        await person.reads("┃ Needs approval: Bash: ls")
        # The screen has yet to hear of it.
        replace("r1")
        app._press(key("y", time.monotonic()))
        await person.until(lambda: app.view.note and app.view.note.style == "red")
        assert "r1" in app.view.note.text

        # The screen has drawn it, but the finger was already on its way.
        await person.reads("┃ Needs approval: Bash: rm -r one")
        replace("r2")
        moment = time.monotonic()
        await person.sees("┃ Needs approval: Bash: rm -r two")
        app.post_message(key("y", moment + READING_SECONDS - 0.001))
        await person.sees("only just appeared")
    assert [outcome for _, outcome, _ in closures(machine)] == ["denied", "denied"]


@on_asyncio
async def test_a_key_does_not_land_on_an_agent_that_took_the_selection_just_before(machine):
    machine.spawn("sleep 600")
    async with dashboard(machine) as person:
        await person.sees("^─ a ")
        moment = time.monotonic()
        machine.spawn("sleep 600", name="late")
        await person.sees("^─ late ")
        person.app.post_message(key("X", moment))
        await person.sees("only just moved, to late")
        assert "Remove" not in person.screen()

        await person.press("s", "h")
        person.app.actions.show(Pager("A diff that took its time", []))
        await person.press("i")
        await person.sees("Prompt +hi ")


@on_asyncio
async def test_cancel_takes_the_turn_that_is_next_though_it_was_queued_last(machine):
    spent_puppet.install(machine)
    wait = "while not os.path.exists('go'): time.sleep(0.02)"
    machine.spawn(wait + spent_puppet.HIT_LIMIT, engine="claude")
    machine.send("done()")
    (machine.work / "go").touch()
    async with dashboard(machine) as person:
        await person.sees(r"swarm +1 waiting(.|\n)*○ a +held .*Usage limit")
        await person.press("c", "y")
        await person.sees("Cancelled t3 of a")
    assert machine.statuses() == ["failed", "queued", "cancelled"]


def key(letter, moment):
    event = Key(letter, letter)
    event.time = moment
    return event


@on_asyncio
async def test_cancel_stop_and_remove_ask_first_and_resume_does_not(machine):
    machine.spawn("until test -e go; do sleep 0.05; done")
    machine.send("sleep 600")
    async with dashboard(machine) as person:
        await person.sees(r"● a +working")
        for letter, question in (("c", "Cancel the turn of a"), ("x", "Stop a"), ("X", "Remove a")):
            await person.press(letter, "enter")
            await person.sees(question)
            await person.press("n")
            await person.sees_no(question)
            await person.press(letter, *"any")
            await person.sees("Not done")
            await person.press("escape")
        assert machine.statuses() == ["working", "queued"]

        await person.press("c")
        (machine.work / "go").touch()
        await person.sees("t1 done(.|\n)*> sleep 600")
        await person.press("y")
        await person.sees("Nothing was cancelled: t1 of a had ended, done")
        await person.press("c", "y")
        await person.sees("Cancelled t2 of a")
        await person.press("x", "y")
        await person.sees(r"· a +stopped")
        await person.press("s", *"Xy is no key here", "enter")
        await person.sees("a is not running: press r")
        await person.press("escape", "r")
        await person.until(lambda: machine.agent()["state"] == "live")
        assert machine.statuses() == ["done", "cancelled"]

        machine.send("sleep 600")
        await person.sees(r"● a +working")
        await person.press("X")
        await person.sees("It has unfinished work")
        await person.press("y")
        await person.sees("No agents yet(.|\n)*Removed a")
    assert machine.call("agent.list")["agents"] == []


@on_asyncio
async def test_a_turn_is_undone_and_its_agent_forked_and_archived(machine):
    folder = Repository(machine).agent("echo 1 > one")
    machine.ask("echo 2 > two")
    async with dashboard(machine, size=(120, 30)) as person:
        await person.sees("t2 done")
        await asyncio.sleep(READING_SECONDS)
        await person.press("U")
        await person.sees(r"Undo the last turn of a\?")
        await person.press("y")
        await person.sees("Undid t2 of a. To come back: swarm undo --to u1 a")
        assert not (folder / "two").exists()
        await person.press("F")
        await person.sees("Fork a")
        await person.pastes("cat one")
        await person.press("enter")
        await person.sees(r"✓ a-fork +done")
        await asyncio.sleep(READING_SECONDS)
        await person.press("A")
        await person.sees(r"Archive a-fork\?")
        await person.press("y")
        await person.sees("Archived a-fork")
    assert (machine.agent("a-fork")["archived"], machine.text("a-fork")) == (True, "1\n")


@on_asyncio
async def test_a_worktree_is_started_read_merged_and_removed_with_its_work_saved(machine):
    need("git")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    machine.run("git", "init", "-qb", "main")
    machine.run("git", *identity, "commit", "-qm", "first", "--allow-empty")
    calls = []
    async with dashboard(machine, size=(120, 30), calls=calls) as person:
        await person.press("n")
        await person.pastes(r"printf '\033[31m[b]new\n' > file")
        await person.press("tab", *"shell", "tab", "tab", "a", "tab", "tab", "right", "enter")
        await person.sees(r"✓ a +done +unmerged \+1 -0 +shell +work +swarm/a")
        await person.press("v")
        await person.sees(r"1 file, \+1 -0(.|\n)*^ \+\\x1b\[31m\[b\]new")
        await asyncio.sleep(READING_SECONDS)
        await person.press("m")
        await person.sees(r"Merge swarm/a\?")
        (unseen := Path(machine.agent()["cwd"], "unseen")).touch()
        await person.press("y")
        await person.sees("have changed since that diff")
        assert not (machine.work / "file").exists()
        unseen.unlink()
        await person.press("v")
        await person.sees(r"1 file, \+1 -0(.|\n)*^ \+\\x1b")
        await asyncio.sleep(READING_SECONDS)
        await person.press("m")
        await person.sees(r"Merge swarm/a\?")
        await person.press("y")
        await person.sees("Merged a into main as")
        assert (machine.work / "file").read_text() == "\x1b[31m[b]new\n"

        machine.ask("echo more > other")
        await person.sees("t2 done")
        await person.press("m", "o")
        await person.sees("Squash")
        await person.pastes("seq 40; test -e ~/good")
        await person.press("tab", "right", "enter")
        await person.sees(r"^ +40\b(.|\n)*enter merge")
        assert not (machine.work / "other").exists()
        (machine.home / "good").touch()
        await person.press("enter")
        await person.sees("Merged a into main as")
        assert (machine.work / "other").exists()
        assert dict(calls)["agent.merge"]["squash"]

        machine.ask("echo theirs > file")
        (machine.work / "file").write_text("mine\n")
        await person.sees("t3 done")
        await person.press("m", "y")
        await person.until(lambda: (note := person.app.view.note) and note.style == "red")
        assert (machine.work / "file").read_text() == "mine\n"
        await person.press("X", "y")
        await person.sees("saved as refs/swarm/saved/a-")
    assert "refs/swarm/saved/a-" in person.app.actions.saved_work_notes[0]


@on_asyncio
async def test_the_keys_that_move_filter_fold_and_scroll(machine, puppet, monkeypatch):
    tool = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "compiled\nlinked"}
    puppet(
        f"say(''.join(f'line {{n}}\\n' for n in range(60)))\n"
        f"emit(type='assistant', message={{'content': [{tool}]}})\n"
        f"emit(type='user', message={{'content': [{result}]}})\ndone()",
        name="long",
        scope="shop",
    )
    puppet("ask('x', 'deploy')", name="asker", scope="docs")
    machine.spawn("false", name="broken")
    for name, phase in (("long", "done"), ("asker", "blocked"), ("broken", "failed")):
        machine.reaches(name, phase=phase)
    async with dashboard(machine) as person:
        await person.sees("2 need you +3 agents")
        assert person.names() == ["asker", "broken", "long"]
        moves = {"j": "broken", "down": "long", "k": "broken", "up": "asker", "G": "long"}
        for letter, name in (moves | {"tab": "asker", "end": "long", "home": "asker"}).items():
            await person.press(letter)
            await person.sees(f"^─ {name} ")
        await person.pilot.click(offset=(5, 3))
        await person.sees("^─ broken ")

        await person.press("/", *"DEPLOY", "enter")
        assert person.names() == ["asker"]
        await person.press("/", "q", "enter")
        await person.sees("2 need you(.|\n)*No agent matches")
        await person.press("escape", "f")
        assert person.names() == ["asker", "broken"]
        await person.press("f", "G")
        assert person.names() == ["broken", "long"]

        await person.sees(r"▸ Bash: make  2 lines *\n ✓ t1 done")
        await person.press("o")
        await person.sees(r"│ compiled *\n +│ linked")
        await person.press("z", *["pageup"] * 5)
        await person.sees(r"\A swarm.*\n─ long .*more below.*\n > say")
        await person.press("pagedown")
        await person.sees("line 30")
        await person.press("escape")
        await person.sees("NAME(.|\n)*t1 done")

        machine.call("job.add", name="nightly", agent="long", cron="0 3 * * *", prompt="Tidy up")
        machine.swarm("job", "add", "fresh", "--cron", "@yearly", "-e", "shell", "true")
        await person.sees(r"Coming .*nightly in \d")
        await person.press("J")
        await person.sees(r"0 3 \* \* \* · for long *\n +Tidy up")
        await person.sees("@yearly · for a new shell agent")
        machine.call("job.remove", job="nightly")
        machine.call("job.remove", job="fresh")
        await person.press("escape", "?")
        await person.sees("X +Delete the agent")
        await person.press("q")
        await person.sees_no("Coming")

        attached = []  # A pilot has no terminal to hand over. tmux has, in test_top.py.
        monkeypatch.setattr(person.app, "suspend", contextlib.nullcontext)
        monkeypatch.setattr(attaching, "attach", lambda key, env: attached.append(key))
        await person.press("enter")
        assert attached == [(None, machine.agent("long")["id"])]
        await person.sees("t1 done")
