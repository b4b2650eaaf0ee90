"""OpenCode's own interface.

A plug-in says all but what is in the input. One that was typed into a terminal has no plug-in, and
is followed by its screen.
"""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from trio_swarm.engines import actions, titles
from trio_swarm.engines.base import Invocation, Json, Setup, as_object, unsupported
from trio_swarm.engines.opencode import headless, launch, plugin, replies, tools, tui_plugin
from trio_swarm.engines.tui_base import Sight, Tui, TuiReport, View, program_of
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Action, Reason

_SETTINGS_VARIABLE = "OPENCODE_TUI_CONFIG"
_SETTINGS = "trio-swarm-tui.json"
_APPROVING = {"--auto", "--yolo", "--dangerously-skip-permissions"}
_NOT_FOLLOWED = {"--version", "-v", "--help", "-h", "--mini"}
_SUBCOMMANDS = {
    *("acp", "agent", "auth", "completion", "console", "db", "debug", "export", "generate"),
    *("github", "import", "mcp", "models", "plug", "plugin", "providers", "run", "serve"),
    *("session", "stats", "uninstall", "upgrade", "web"),
}
_LEAVING_WORDS = ("exit", "quit", ":q")

_BOX_FOOT = re.compile(r"( *)╹▀*")
_DIALOG_HEAD = re.compile(r"(?m)\S {4,}esc(?: {2,}|$)")
_APPROVAL = re.compile(r"△ Permission required.*\n(?: *┃ *\n)* *┃\W*(\S+(?: \S+)*)")
_WORKING = re.compile(r"esc (again to )?interrupt")
# Under each turn: agent, model and, once it is over, how long it took or that it was broken off.
_TURN_FOOT = re.compile(r"(?m)^ +▣ +(\S+(?: \S+)*)")
_DURATION = re.compile(r" · \d[\d.]*(ms|s|m|h|d)( \d+[smh])?$")


class OpenCodeTui(Tui):
    name = "opencode"
    # For a guest, Esc twice, spelled as in the kitty protocol: two bare ones would be Alt+Esc.
    cancel_keys = f"{tui_plugin.CANCEL_KEY} Escape [ 2 7 u Escape [ 2 7 u"

    sight: Sight = "starting"
    """The plug-in's last word or, of a guest, whether it has started."""
    approval: str | None = None
    action: Action | None = None
    title: str | None = None
    """Of a guest: the terminal's title in the conversation that its arguments name."""

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        _require_plugins(setup)
        approving = _APPROVING & {arg.partition("=")[0] for arg in setup.args}
        if approving and setup.permissions != "all":
            cure = "It would approve for you. Use --permissions all instead."
            raise unsupported("opencode", f"room for {min(approving)}", cure)
        env = launch.environment(setup)
        env[_SETTINGS_VARIABLE] = os.path.join(setup.folder, _SETTINGS)
        model = _model(setup)
        # With mDNS in the person's settings it would serve HTTP. Without, it opens no port.
        argv = [*setup.command, "--mdns=false"]
        argv += [f"--model={model}"] if model else []
        argv += [f"--session={setup.conversation}"] if setup.conversation else []
        files = plugin.files(setup, tui_plugin.values(setup, model))
        files[_SETTINGS] = json.dumps({"plugin": [f"./{plugin.TUI_FILE}"]})
        return Invocation([*argv, *setup.args], env, files)

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        name, args = program_of(argv)
        is_interactive = not (_NOT_FOLLOWED & set(args) or _SUBCOMMANDS & set(args[:1]))
        return name in ("opencode", ".opencode", "opencode.exe") and is_interactive

    @classmethod
    def resume_command(cls, conversation: str) -> list[str]:
        return ["opencode", "--session", conversation]

    def as_typed(self, prompt: str) -> str:
        """Pad a word that would quit, and a last `@word`, which would open a menu."""
        if prompt in _LEAVING_WORDS:
            return f"{prompt}."
        return f"{prompt} " if re.search(r"(?<!\S)@\S*$", prompt) else prompt

    def awaits_enter(self, view: View, prompt: str) -> bool:
        """A command's menu swallows an Enter that comes with the paste.

        Enter takes the menu's first entry, which for a misspelt command is another command.
        """
        box, command = _box(view), prompt.strip()
        is_ours = box is not None and command.startswith("/") and box.typed == command
        return box is not None and is_ours and box.first_offer in (None, command)

    def hear(self, signal: Json, report: TuiReport) -> None:
        match signal["event"]:
            case "refused":
                report.refuse(Code.OPTION_UNSUPPORTED, signal["detail"])
            case "conversation" if signal["id"]:
                report.resumed(signal["id"])  # A new one has no id until its first prompt.
            case "conversation":
                report.left_conversation()
            case "state":
                self.sight, self.approval = msgspec.convert(signal["sight"], Sight), None
                if asked := signal.get("approval"):
                    self.approval = titles.title(asked[0], {"pattern": asked[1]})
                self.action = _action_of(as_object(signal.get("asked")))
            case "prompt":
                report.prompted(signal["text"])
            case "text":
                report.text(signal["text"])
            case "tool":
                name, arguments = signal["tool"], signal["input"]
                title, diff = titles.title(name, arguments), tools.diff_of(name, arguments)
                report.tool_started(signal["call"], name, title, arguments, diff)
            case "result":
                report.tool_ended(signal["call"], signal["ok"], signal.get("output") or "")
            case "unsent":
                report.prompted(signal["text"])
                report.end_turn("failed", Reason(Code.OPTION_UNSUPPORTED, headless.RUNS_SHELL))
            case "reply":
                replies.count(signal, report)
            case "retry":
                replies.note_retry(signal, report)
            case "end":
                _end_turn(signal, report)

    def see(self, view: View, report: TuiReport) -> Sight:
        box = _box(view)
        if self.is_guest:
            return self._see_guest(view, box, report)
        if self.sight == "starting":
            return "blocked" if _DIALOG_HEAD.search(view.screen) else "starting"
        if self.sight != "idle":
            return self.sight
        return "idle" if box and box.is_ready else "drafting"

    def _see_guest(self, view: View, box: "_Box | None", report: TuiReport) -> Sight:
        asked = _APPROVAL.search(view.screen) if box is None else None
        self.approval = asked[1] if asked else None
        if _DIALOG_HEAD.search(view.screen):
            return "blocked"
        if box is None and self.sight == "starting":
            return "starting"
        if box is None:  # It goes blank between two screens.
            return "blocked" if "┃" in view.screen else "drafting"
        self._follow_named_conversation(view, box, report)
        self.sight = "idle"
        if _WORKING.search(box.below):
            return "busy"
        return "idle" if box.is_ready else "drafting"

    def _follow_named_conversation(self, view: View, box: "_Box", report: TuiReport) -> None:
        """Take a guest's conversation from its arguments, for as long as its title stays."""
        if self.sight == "starting" and not box.is_at_home and view.title.startswith("OC | "):
            named = re.search(r" (?:-s|--session)[ =](ses_\w+)", " ".join(view.argv))
            if named and "--fork" not in view.argv:
                self.title = view.title
                report.conversation(named[1])
        elif self.title not in (None, view.title):
            self.title = None
            report.left_conversation()

    def went_idle(self, view: View, report: TuiReport) -> None:
        feet = _TURN_FOOT.findall(view.screen) if self.is_guest else []
        if feet and feet[-1].endswith(" · interrupted"):
            return report.end_turn("cancelled")
        return report.end_turn("done" if feet and _DURATION.search(feet[-1]) else "interrupted")

    def asking(self, view: View) -> str | None:
        return self.approval

    def asked_action(self) -> Action | None:
        return self.action


def _action_of(asked: Json) -> Action | None:
    """`asked` is a tool that our plug-in asks about, or one of OpenCode's own permissions."""
    match asked:
        case {"tool": tool}:
            return actions.other_tool(tool)
        case {"permission": "bash" | "external_directory", "metadata": {"command": script}}:
            return actions.command("bash", script)
        case {"permission": "edit", "metadata": {"files": list(files)}}:
            return _edit_of([as_object(file) for file in files])
        case {"permission": "edit", "metadata": {"filepath": path, "diff": diff}}:
            return _edit_of([{"filePath": path, "patch": diff}])
        case {"permission": "webfetch" | "websearch" as tool}:
            return actions.fetch(tool)
    return None


def _edit_of(files: list[Json]) -> Action | None:
    paths, diffs = [], []
    for file in files:
        path, moved_to = file.get("filePath"), file.get("movePath")
        paths += [path, moved_to] if moved_to else [path]
        _, first, rest = str(file.get("patch")).partition("\n@@")
        diffs.append(actions.file_diff(path, first.lstrip() + rest, moved_to))
    return actions.edit(None, paths, diff=actions.joined(diffs))


def _require_plugins(setup: Setup) -> None:
    lack = "way to follow its interface with"
    if "--mini" in setup.args:
        raise unsupported("opencode", f"{lack} --mini")
    # An agent that starts another hands ours down.
    if os.path.basename(setup.env.get(_SETTINGS_VARIABLE, "")) not in ("", _SETTINGS):
        cure = "Unset it, and keep those settings in OpenCode's own tui.json."
        raise unsupported("opencode", f"{lack} {_SETTINGS_VARIABLE}", cure)


def _model(setup: Setup) -> str | None:
    options = headless.OpenCode.options_for(setup)
    return "/".join(options[name] for name in ("provider", "model") if name in options) or None


def _end_turn(signal: Json, report: TuiReport) -> None:
    error, finish = as_object(signal.get("error")), signal.get("finish")
    was_aborted = signal.get("wasAborted") and not error and finish != "stop"
    if was_aborted or error.get("name") == "MessageAbortedError":
        report.end_turn("cancelled")
    elif not error and finish in (None, "tool-calls"):
        report.end_turn("interrupted")
    elif failure := replies.failure(signal):
        report.end_turn("failed", failure)
    else:
        report.end_turn("done")


@dataclass(frozen=True)
class _Box:
    typed: str
    is_ready: bool
    """Empty, with the cursor in it, and not in shell mode."""
    is_at_home: bool
    first_offer: str | None
    """The first word of the menu above it."""
    below: str


def _box(view: View) -> _Box | None:
    """The input: a bar down its left, then a line with the agent and model, then its foot."""
    lines = view.screen.split("\n")
    feet = [(at, found) for at, line in enumerate(lines) if (found := _BOX_FOOT.match(line))]
    if not feet:
        return None
    foot, found = feet[-1]
    left = len(found[1])
    # A sidebar may lie beyond its right edge. A see-through theme draws no edge.
    right = found.end() if found.end() > left + 1 else None
    rows: list[str] = []
    menu: list[str] = []
    for line in reversed(lines[:foot]):
        if line[left : left + 1] != "┃":
            break
        row = line[left + 1 : right].strip()
        (menu if row.endswith("┃") else rows).insert(0, row)
    if len(rows) < 4:
        return None
    is_at_start = view.cursor == (left + 3, foot - 3)
    typed = "\n".join(rows[:-1]).strip()
    is_at_home = is_at_start and typed.startswith("Ask anything")
    typed = "" if is_at_home else typed
    is_ready = is_at_start and not typed and rows[-1].split()[:1] != ["Shell"]
    first_offer = menu[0].split()[0] if menu else None
    return _Box(typed, is_ready, is_at_home, first_offer, "\n".join(lines[foot + 1 :]))
