"""The command line of Codex's own interface. Every setting is for this one process."""

import hashlib
import json
import os
import re
from dataclasses import replace

from trio_swarm.engines import guards
from trio_swarm.engines.base import Invocation, Json, Setup, unsupported
from trio_swarm.engines.codex import asking, launch, own_settings
from trio_swarm.protocol.errors import Code, SwarmError

# The seconds that each may take. Codex cuts Interrupt's to 3, and hashes what is left.
_HOOKS = {
    **dict.fromkeys(("UserPromptSubmit", "Stop", "SubagentStop"), 60),
    **dict.fromkeys(("PreToolUse", "PermissionRequest", "PostToolUse"), 60),
    "Interrupt": 3,
}
_TITLE = ["activity", "run-state", "thread-id"]
_WORKTREE_TOOL = "mcp__codex_tui__create_worktree"
# These beat any `-c`.
_LOOSE_FLAG = re.compile(
    r"-[as]|--(ask-for-approval|sandbox|approve-for-me|yolo|dangerously-bypass-approvals)"
)


def invoke(setup: Setup) -> Invocation:
    permissions = _permissions(setup)
    settings = {
        "model": setup.model,
        "model_provider": launch.provider_of(setup),
        "tui.terminal_title": _TITLE,
        **_hooks(setup),
    }
    # Under its shared daemon, tools outlive the pane. Without --cd, a resume may ask for a folder.
    words = [*_resumption(setup.conversation), "--no-daemon", "--cd", setup.cwd]
    if setup.permissions == "all":
        words += _flags(permissions)
    else:  # Last, so that no `-c` among the person's arguments replaces them.
        permissions |= asking.overrides(own_settings.in_force(setup))
        permissions |= own_settings.local_servers(setup)
        setup = replace(setup, args=[*setup.args, *_flags(permissions)])
    return launch.launch(setup, [*words, *_flags(settings)])


def _flags(settings: Json) -> list[str]:
    given = (f"{name}={_toml(value)}" for name, value in settings.items() if value is not None)
    return [word for assignment in given for word in ("-c", assignment)]


def _resumption(conversation: str | None) -> list[str]:
    if conversation is None:
        return []
    if not re.fullmatch(guards.UUID, conversation):  # It could pass for a flag or a name.
        raise SwarmError(Code.CONVERSATION_LOST, f"{conversation!r} is no id of Codex's.")
    return ["resume", conversation]


def _permissions(setup: Setup) -> Json:
    """The settings for this level. The interface refuses `untrusted`, so a sandbox makes it ask."""
    if setup.permissions == "edits":
        # The sandbox that lets edits through does the same for commands, `rm` included.
        raise unsupported("codex", "`edits` level in a terminal", "Use `ask`, or run it headless.")
    own = own_settings.possible(setup)
    if setup.permissions == "all":
        has_sandbox = any("sandbox_mode" in each or "default_permissions" in each for each in own)
        sandbox = None if has_sandbox else "danger-full-access"
        return {"approval_policy": "never", "sandbox_mode": sandbox}
    if loose := next(filter(_LOOSE_FLAG.match, setup.args), None):
        cure = "Leave it out, or use --permissions all."
        raise unsupported("codex", f"room for {loose} at `ask` in a terminal", cure)
    # Built-in permission profiles begin with a colon. The person's own may hide files.
    if any(not str(each.get("default_permissions", ":")).startswith(":") for each in own):
        lacking = "`ask` level in a terminal that keeps your default_permissions"
        raise unsupported("codex", lacking, "Run it headless.")
    return {
        "approval_policy": "on-request",
        "approvals_reviewer": "user",
        "sandbox_mode": "read-only",
    }


def _hooks(setup: Setup) -> Json:
    """The settings for our hooks, trusted by hash so that others still need the person's review."""
    events = {event: [_group(setup.hook, timeout)] for event, timeout in _HOOKS.items()}
    if setup.permissions != "all":  # No setting makes it ask before this tool.
        refusal = "echo 'That needs approval. Use git worktree add.' >&2; exit 2"
        events["PreToolUse"].append(_group(refusal, 60) | {"matcher": _WORKTREE_TOOL})
    trusted: Json = {}
    for event, groups in events.items():
        name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
        for index, group in enumerate(groups):
            key = f"/<session-flags>/config.toml:{name}:{index}:0"
            trusted[key] = {"trusted_hash": _hash({"event_name": name, **group})}
    return {f"hooks.{event}": groups for event, groups in events.items()} | {"hooks.state": trusted}


def _group(command: str, timeout: int) -> Json:
    return {"hooks": [{"type": "command", "command": command, "timeout": timeout, "async": False}]}


def _hash(identity: Json) -> str:
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(os.fsencode(text)).hexdigest()}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
