"""The tool calls of Codex's interface. Hooks say when they begin, and the rollout how they end."""

from msgspec import Struct

from trio_swarm.engines import actions, apply_patch, titles
from trio_swarm.engines.base import Json, Report, as_object, as_text
from trio_swarm.engines.codex import tui_rollout
from trio_swarm.protocol.records import Action

_SHELL = "Bash"
_UNKNOWN = "Codex did not say how this call ended."


def action_of(signal: Json) -> Action | None:
    """What the call that a hook tells of would do."""
    tool, given = signal["tool_name"], as_object(signal["tool_input"]).get("command")
    if tool == _SHELL:
        return actions.command(tool, given)
    if tool == "apply_patch":
        folder = signal.get("cwd")
        paths, diff = apply_patch.read(str(given), lambda name: actions.absolute(name, folder))
        return actions.edit(tool, paths, diff=diff)
    return actions.other_tool(tool)


class ToolCalls(Struct, omit_defaults=True):
    unended: dict[str, str] = {}
    """Each call's tool, by its id."""
    outputs: dict[str, str] = {}
    """The output of each command that has exited, until the rollout has its status."""

    def start(self, signal: Json, report: Report) -> None:
        call, tool = as_text(signal["tool_use_id"]), as_text(signal["tool_name"])
        arguments = signal["tool_input"]
        action = action_of(signal)
        diff = action.diff if action else None
        report.tool_started(call, tool, titles.title(tool, arguments), arguments, diff)
        self.unended[call] = tool

    def hear_output(self, signal: Json, rollout: str | None, report: Report) -> None:
        """Take in PostToolUse. It runs for every command, and for other tools if they worked."""
        call, response = as_text(signal["tool_use_id"]), signal.get("tool_response") or ""
        tool = self.unended.setdefault(call, as_text(signal.get("tool_name", _SHELL)))
        self.outputs[call] = titles.detail(response)
        self.follow(rollout, report)
        if call in self.unended and tool != _SHELL:
            self._end(call, not as_object(response).get("isError"), "", report)

    def follow(self, rollout: str | None, report: Report, *, is_over: bool = False) -> None:
        """End the calls that the rollout has. Once the run `is_over`, only commands go on."""
        for call, tool in list(self.unended.items()):
            has_exited = call in self.outputs
            if not (has_exited or is_over):
                continue  # Its hook is yet to come.
            if item := tui_rollout.item_of(call, rollout):
                ok = item.get("status", "completed") == "completed" and not item.get("exit_code")
                said = item.get("aggregated_output") or item.get("stderr") or item.get("error")
                self._end(call, ok, titles.detail(said or ""), report)
            elif is_over and (has_exited or tool != _SHELL):
                self._end_unknown(call, report)

    def end_all(self, rollout: str | None, report: Report) -> None:
        """End every call, since nothing is running any more."""
        self.follow(rollout, report, is_over=True)
        for call in list(self.unended):
            self._end_unknown(call, report)

    def _end_unknown(self, call: str, report: Report) -> None:
        self._end(call, False, f"{_UNKNOWN}\n{self.outputs.pop(call, '')}".strip(), report)

    def _end(self, call: str, ok: bool, output: str, report: Report) -> None:
        del self.unended[call]
        report.tool_ended(call, ok, self.outputs.pop(call, output))
