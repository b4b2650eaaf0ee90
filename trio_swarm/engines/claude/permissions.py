"""The flags and settings that hold Claude Code to an agent's `permissions`.

Its mode `manual` asks before commands and edits, but the model can get into other modes unasked:
by planning, or by starting a subagent whose definition names one. The person's allow rules stand.
"""

import json
import posixpath
import shlex

from trio_swarm.engines import guards
from trio_swarm.engines.base import Json, Setup, unsupported
from trio_swarm.engines.claude import settings as claude_settings
from trio_swarm.protocol.rules import Rule, tool_pattern

# bypassPermissions is refused to root. With these it asks for little, so that it needs no daemon
# to get on, and the daemon allows the rest.
_ALL_TOOLS = "Bash,Edit,Write,NotebookEdit,Read,WebFetch,WebSearch"
FLAGS = {
    "ask": ("--permission-mode=manual",),
    # Not acceptEdits, which lets `rm` and `mv` through as well.
    "edits": ("--permission-mode=manual", "--allowedTools=Edit(./**)"),
    "all": ("--permission-mode=acceptEdits", f"--allowedTools={_ALL_TOOLS}"),
}
_LOOSE_MODES = ("acceptEdits", "auto", "bypassPermissions")
# Even `manual` runs these unasked. They make or remove git worktrees, start work in the cloud, or
# store a prompt that later sessions in the folder run.
_UNASKED_TOOLS = ("EnterWorktree", "Agent(isolation:*)", "CronCreate(durable:true)")
_COMMAND_TOOLS = "Bash|PowerShell|Monitor"
_EDIT_TOOLS = "Edit|Write|NotebookEdit"
_DECISION = {"hookEventName": "PreToolUse", "permissionDecision": "ask"}
_ASK = shlex.quote(json.dumps({"hookSpecificOutput": _DECISION}))


def settings(setup: Setup) -> Json:
    """The settings for this level. Raises SwarmError if the person's arguments contradict it."""
    # Otherwise a classifier decides while it plans, in place of the person or of `all`.
    always: Json = {"useAutoModeDuringPlan": False}
    if setup.permissions == "all":
        return always
    _check_arguments(setup)
    asked, tools = list(_UNASKED_TOOLS), f"{_COMMAND_TOOLS}|{_EDIT_TOOLS}"
    if setup.permissions == "edits":
        asked += [f"Edit(./**/{name}{below})" for name in guards.GUARDED for below in ("", "/**")]
        tools = _COMMAND_TOOLS
    if claude_settings.has_hooks_off(setup):  # Nothing could hold a subagent once it has started.
        asked.append("Agent")
    hook = {"matcher": tools, "hooks": [{"type": "command", "command": _ask_in_loose_subagents()}]}
    return always | {
        "disableAutoMode": "disable",
        "sandbox": {"autoAllowBashIfSandboxed": False},
        "permissions": {"ask": asked},
        "hooks": {"PreToolUse": [hook]},
    }


def for_the_daemons_rules(setup: Setup) -> Json:
    """Settings with which it asks about all that a deny rule might match, harmless or allowed."""
    if not (setup.allow or setup.deny):
        return {}
    asked = []
    for rule in setup.deny:
        if rule.kind == "edit":
            asked += _EDIT_TOOLS.split("|")
        elif rule.kind == "command":
            program = posixpath.basename(rule.words[0])
            asked.append("Bash" if "*" in program else f"Bash(*{_escaped(program)}*)")
    found: Json = {
        "permissions": {"ask": asked},
        # It does not say where its shell is, and a rule must know where `> file` leads.
        "env": {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"},
    }
    if tools := tool_pattern(setup.deny):
        if claude_settings.has_hooks_off(setup):
            raise unsupported("claude", "way to apply a `tool:` rule while its hooks are off")
        hook = {"matcher": tools, "hooks": [{"type": "command", "command": f"echo {_ASK}"}]}
        found["hooks"] = {"PreToolUse": [hook]}
    return found


def applying_rules(setup: Setup) -> Json:
    """Settings with which its interface applies the rules, in its own form of them."""
    lists = {"allow": setup.allow, "deny": setup.deny}
    own = {kind: [*map(_in_its_form, rules)] for kind, rules in lists.items() if rules}
    return {"permissions": own} if own else {}


def _in_its_form(rule: Rule) -> str:
    if rule.kind == "command":
        return f"Bash({_escaped(rule.text.strip())})"
    if rule.kind == "tool":
        return rule.words[0]
    return f"Edit(/{_escaped(rule.whole_pattern)})"


def _escaped(text: str) -> str:
    return text.replace("(", "\\(").replace(")", "\\)")


def _ask_in_loose_subagents() -> str:
    """Return a hook's command that makes a subagent ask, whatever mode its definition names.

    The main conversation is left alone: there, only a person in the pane can change the mode.
    """
    modes = "|".join(f"""*'"permission_mode":"{mode}"'*""" for mode in _LOOSE_MODES)
    return (
        """IFS= read -r call; case $call in *'"agent_id":"'*) """
        f"case $call in {modes}) echo {_ASK};; esac;; esac"
    )


def _check_arguments(setup: Setup) -> None:
    words = [part for arg in setup.args for part in arg.split("=", 1)]
    for flag, value in zip(words, [*words[1:], ""], strict=False):
        is_loose = flag == "--permission-mode" and value in _LOOSE_MODES
        if is_loose or flag in ("--dangerously-skip-permissions", "--permission-prompt-tool"):
            raise guards.loose_flag("claude", setup, f"{flag} {value}" if is_loose else flag)
