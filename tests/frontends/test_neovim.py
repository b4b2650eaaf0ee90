"""The plug-in, in real headless Neovim."""

import json

import pytest

from tests.support import spent_puppet
from tests.support.machine import CHECKOUT, PINNED
from tests.support.needs import lacks
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HOLD = "until [ -e go ]; do sleep 0.02; done"
# These three are how any picker or notifier plugs in. Ours keep what they are given.
INIT = """
vim.opt.runtimepath:append(%s)
vim.o.statusline = "%%{v:lua.require'swarm'.statusline()}"
told = {}
vim.notify = function(text) table.insert(told, text) end
vim.ui.input = function(_, on_text) on_text("typed words") end
vim.ui.select = function(items, options, on_choice)
  menu = { prompt = options.prompt, labels = vim.tbl_map(options.format_item, items) }
  choose = function(number) menu = nil; on_choice(items[number]) end
end
"""
SCREEN = """table.concat(vim.tbl_map(function(window)
  return table.concat(vim.fn.getbufline(vim.fn.winbufnr(window), 1, "$"), "\\n")
end, vim.api.nvim_list_wins()), "\\n")"""


def with_the_plug_in(machine):
    if not (PINNED / "nvim").exists():
        lacks("the pinned Neovim (contrib/install-nvim)")
    init = machine.root / "init.lua"
    init.write_text(INIT % json.dumps(str(CHECKOUT / "contrib" / "nvim")))
    return PINNED / "nvim", "--headless", "-n", "-u", init


class Neovim:
    def __init__(self, machine):
        self._machine, self._address = machine, machine.root / "nvim.sock"
        machine.start(*with_the_plug_in(machine), "--listen", self._address)
        until(self._address.exists)
        until(lambda: self.lua("vim.v.vim_did_enter"))

    def lua(self, expression):
        quoted = f"vim.json.encode({{ {expression} or false }})".replace("'", "''")
        remote = ("--clean", "--server", self._address, "--remote-expr", f"luaeval('{quoted}')")
        return json.loads(self._machine.run(PINNED / "nvim", "--headless", *remote).stdout)[0]

    def command(self, line):
        self.lua(f"vim.cmd([==[{line}]==])")

    def menu(self):
        return until(lambda: self.lua("menu"))

    def choose(self, start):
        starts = [label.startswith(start) for label in self.menu()["labels"]]
        self.lua(f"choose({starts.index(True) + 1})")

    def has(self, words, expression=SCREEN):
        try:
            until(lambda: words in self.lua(expression))
        except AssertionError:
            raise AssertionError(f"no {words!r} in {self.lua(expression)!r}") from None

    def tells(self, words):
        self.has(words, 'table.concat(told, "\\n")')

    def status_becomes(self, text):
        until(lambda: self.lua("vim.api.nvim_eval_statusline(vim.o.statusline, {}).str") == text)


@pytest.fixture
def start_nvim(machine):
    started = []
    yield lambda: started.append(Neovim(machine)) or started[-1]
    for nvim in started:
        assert nvim.lua("vim.v.errmsg .. vim.fn.execute('messages')").strip() == ""


def test_pick_send_a_selection_approve_and_watch_real_claude(machine, model, start_nvim):
    model.install("claude")
    machine.spawn("hello", engine="claude")
    machine.spawn(HOLD, name="busy")
    machine.wait()
    nvim = start_nvim()
    nvim.status_becomes("swarm: 1 working")
    nvim.command("Swarm")
    nvim.choose("a ")
    nvim.has("> hello\nECHO: hello\n· t1 done")
    assert nvim.lua("vim.fn.getcompletion('Swarm b', 'cmdline')") == ["busy"]

    (machine.work / "code.py").write_text("one\ntwo = '```'\nthree é\nfour\n")
    nvim.command("edit code.py")
    nvim.command(r'execute "normal jVj:SwarmSend Explain | this\<CR>"')
    nvim.has("· t2 done")
    selected = f"{machine.work}/code.py:2-3\n````python\ntwo = '```'\nthree é\n````"
    assert model.prompts()[-1] == f"Explain | this\n\n{selected}"

    nvim.command("SwarmSend RUN: touch made")
    nvim.status_becomes("swarm: 1 needs you, 1 working")
    nvim.command("SwarmAnswer")
    assert nvim.menu()["prompt"] == "a, r1: Bash: touch made"
    nvim.has("command: touch made")
    nvim.choose("Allow")
    nvim.has("  r1 allowed")
    nvim.has("· t3 done")
    assert (machine.work / "made").exists()

    nvim.command("SwarmSend FAIL: 500")
    nvim.has("· t4 failed: API Error: 500")
    nvim.command("Swarm busy")
    nvim.has("> until")
    nvim.command("SwarmCancel")
    nvim.has("· t1 cancelled")
    nvim.status_becomes("swarm: 1 needs you")
    assert nvim.lua("#vim.api.nvim_list_wins()") == 2


def test_a_late_answer_does_not_go_to_the_next_request(machine, puppet, start_nvim):
    puppet("ask('1', 'l\\0s'); hear(); ask('2', 'x\\n' * 99); done(result=str(hear()))")
    machine.reaches(phase="blocked")
    nvim = start_nvim()
    nvim.command("SwarmAnswer")
    assert nvim.menu()["prompt"] == "a, r1: Bash: l s"
    machine.swarm("approve", "a")
    until(lambda: [request["id"] for request in machine.agent()["requests"]] == ["r2"])
    nvim.choose("Allow")
    nvim.tells("Request r1 of a is not open.")
    nvim.command("SwarmAnswer")
    assert nvim.menu()["labels"][0].startswith("Read it all first")
    nvim.choose("Deny, and say why")
    assert "'behavior': 'deny', 'message': 'typed words'" in machine.wait()["result"]


def test_a_transcript_tells_what_goes_on_by_itself_and_survives_a_reload(machine, start_nvim):
    spent_puppet.install(machine)
    machine.configure("[limits]\nmax_working = 1\n")
    machine.spawn(HOLD, name="busy")
    machine.spawn("say('vim: set tabstop=3 :')" + spent_puppet.HIT_LIMIT, engine="claude")
    machine.send("done()")
    nvim = start_nvim()
    nvim.command(f"vnew | setlocal buftype=nofile | file swarm://{machine.agent()['id']}")
    nvim.command("set modeline modelines=99 | Swarm a")
    nvim.has("a place under limits.max_working")
    (machine.work / "go").touch()
    nvim.has("· t1 failed: Out of quota\n  Do not send it again: t3 picks it up.")
    machine.reaches(state="held")
    machine.call("agent.resume", agent="a")
    machine.reaches(phase="working")
    nvim.command("SwarmCancel")
    nvim.has("· t2 done")
    assert machine.statuses() == ["failed", "done", "cancelled"]
    assert nvim.lua(SCREEN).count("is held") == 1

    nvim.command("call win_gotoid(bufwinid('swarm://')) | doautocmd BufRead | edit")
    nvim.has("· t2 done")
    assert (nvim.lua(SCREEN).count("· t2 done"), nvim.lua("vim.bo.tabstop")) == (1, 8)


def test_a_prompt_that_is_sent_just_before_quitting_is_not_lost(machine):
    commands = ("+let g:swarm_engine = 'shell'", "+SwarmRun echo hello", "+qall")
    machine.run(*with_the_plug_in(machine), *commands)
    assert machine.wait(name="echo")["result"] == "hello\n"


def test_trouble_is_one_line_and_the_transcript_goes_on_where_it_was(machine, start_nvim):
    nvim = start_nvim()
    nvim.command("let g:swarm_command = 'nowhere' | let g:swarm_engine = 'shell'")
    nvim.command("Swarm")
    nvim.tells("nowhere cannot be run")
    nvim.command("unlet g:swarm_command")
    nvim.command(f"SwarmRun printf 'be\\0\\033fore'; {HOLD}; echo ' and after'")
    nvim.has("\x1bfore")
    nvim.status_becomes("swarm: 1 working")
    nvim.command("lua told = {}")

    machine.kill_daemon()
    (machine.work / "go").touch()
    nvim.has("\x1bfore and after\n· t1 done")
    assert (nvim.lua(SCREEN).count("\x1bfore"), nvim.lua("told")) == (1, [])

    machine.swarm("daemon", "stop")
    nvim.status_becomes("swarm: no daemon")
    assert nvim.lua("told") == ["swarm: The daemon was stopped."]
    nvim.command("SwarmSend echo back")
    nvim.has("> echo back\nback\n· t2 done")
    nvim.status_becomes("")

    nvim.command(r'call setline(1, "\xff") | %SwarmSend cat')
    nvim.tells("not valid UTF-8")
    nvim.command("silent undo")
    machine.swarm("rm", "printf-be-0")
    nvim.has("· The agent was removed.")
