"""What each terminal interface signals and shows in a turn with a tool, then in one that fails.

A step with `rows` is a look at the pane, and one with `file` is the engine writing a file.
"""

PROMPT, CANCEL, WAIT = ACTS = ("prompt", "cancel", "wait")
TEXT = "Go on"
PID = 7
_RULE = "─" * 40
_TOOL = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "c"}


def _screen(*rows, title="", cursor=(0, 0)):
    return {"rows": list(rows), "title": title, "cursor": cursor}


def _claude():
    def hook(name, run="p1", **fields):
        return {"hook_event_name": name, "session_id": "s", "prompt_id": run, **fields}

    def status(word, at, **more):
        session = {"sessionId": "s", "cwd": "/w", "status": word, "promptedAt": at, **more}
        return {"file": f"/h/.claude/sessions/{PID}.json", "lines": [session]}

    idle = _screen("● Hello", _RULE, "❯ \x1b[2mTry this", _RULE)
    reply = {"stop_reason": "end_turn", "content": [{"text": "Hello"}]}
    stored = {"type": "assistant", "message": reply}
    return [
        hook("SessionStart", source="startup"),
        status("idle", None), idle, PROMPT, idle,
        hook("UserPromptSubmit", prompt=TEXT),
        status("busy", 1), _screen("esc to interrupt", _RULE, "❯ ", _RULE),
        hook("PreToolUse", **_TOOL),
        hook("PermissionRequest", **_TOOL),
        status("waiting", 1, waitingFor="permission prompt"), _screen("1. Yes", "Esc to cancel"),
        hook("PostToolUse", tool_use_id="c", tool_response={"stdout": "a", "stderr": "b"}),
        hook("Stop", last_assistant_message="Hello", background_tasks=[{"description": "sleep"}]),
        {"file": "/h/.claude/projects/-w/s.jsonl", "lines": [stored]},
        status("idle", 1), idle, WAIT, PROMPT, idle,
        hook("UserPromptSubmit", "p2", prompt=TEXT),
        hook("StopFailure", "p2", error="rate_limit"),
        idle, WAIT,
    ]  # fmt: skip


def _codex():
    thread = "01234567-0123-0123-0123-0123456789ab"

    def hook(name, run="r1", **fields):
        where = {"session_id": thread, "turn_id": run, "transcript_path": "/h/rollout"}
        return {"hook_event_name": name, **where, **fields}

    def shows(state, *above):
        rows = (*above, "", _RULE, "› \x1b[2mAsk", _RULE, "  model · /w")
        return _screen(*rows, title=f"{state} | {thread}", cursor=(2, len(above) + 2))

    def stores(run, **fields):
        end = {"type": "task_complete", "turn_id": run, **fields}
        return {"file": "/h/rollout", "lines": [{"payload": end}]}

    return [
        shows("Ready"), PROMPT, shows("Ready"),
        hook("UserPromptSubmit", prompt=TEXT),
        shows("Working", f"› {TEXT}"),
        hook("PreToolUse", **_TOOL),
        hook("PermissionRequest", **_TOOL),
        _screen("  Would you like to run it?", "› 1. Yes", title="[ ! ] Action Required"),
        hook("PostToolUse", tool_use_id="c", tool_response="a"),
        hook("UserPromptSubmit", "r9", agent_id="b"),
        hook("Stop", last_assistant_message="Hello"),
        stores("r1", last_agent_message="Hello"),
        shows("Ready", f"› {TEXT}", "• Hello", "  Worked for 1s"), WAIT,
        hook("SubagentStop", agent_id="b"),
        PROMPT, shows("Ready"),
        hook("UserPromptSubmit", "r2", prompt=TEXT),
        stores("r2", error={"message": "status 429"}),
        shows("Ready", f"› {TEXT}", "■ status 429"), WAIT,
    ]  # fmt: skip


def _pi():
    def shows(*above, top=_RULE):
        return _screen(*above, top, "", _RULE, title="π - w", cursor=(0, len(above) + 1))

    def reply(stop, **fields):
        message = {"stopReason": stop, "usage": {"input": 5, "output": 2}, **fields}
        return {"type": "message_end", "message": message}

    return [
        {"type": "session_start", "version": "9.0.0", "session": "s", "isResumed": False},
        shows(), PROMPT, shows(),
        {"type": "input", "text": TEXT},
        {"type": "agent_start"},
        shows(top=f"── ⠋ Working {_RULE}"),
        {"type": "tool_execution_start", "toolCallId": "c", "toolName": "bash", "args": {}},
        {"type": "asking", "tool": "bash", "input": {"command": "ls"}},
        _screen(_RULE, "Allow?", "↑↓ navigate", _RULE),
        {"type": "answered"},
        reply("stop", content=[{"type": "text", "text": "Hello"}]),
        {"type": "agent_settled", "aborted": False},
        shows("Hello"), WAIT, PROMPT, shows("Hello"),
        {"type": "input", "text": TEXT},
        {"type": "agent_start"},
        reply("error", errorMessage="429 No"),
        {"type": "agent_settled"},
        shows(" \x1b[31mError: 429 No"), WAIT,
    ]  # fmt: skip


def _opencode():
    def shows(*above, below=""):
        rows = (*above, "  ┃", "  ┃", "  ┃", "  ┃  Build model", "  ╹" + "▀" * 30, below)
        return _screen(*rows, title="OC | Tea", cursor=(5, len(above) + 1))

    return [
        {"event": "state", "sight": "idle"},
        shows(), PROMPT, shows(),
        {"event": "conversation", "id": "ses_1"},
        {"event": "prompt", "text": TEXT},
        {"event": "state", "sight": "busy"},
        shows(below="esc interrupt"),
        {"event": "tool", "call": "c", "tool": "bash", "input": {"command": "ls"}},
        {"event": "state", "sight": "blocked", "approval": ["bash", "ls"]},
        _screen("  ┃ △ Permission required", "  ┃ $ ls"),
        {"event": "result", "call": "c", "ok": True, "output": "a"},
        {"event": "text", "text": "Hello"},
        {"event": "end", "finish": "stop"},
        {"event": "state", "sight": "idle"},
        shows("   ▣ Build · model · 1.2s"), WAIT, PROMPT,
        shows("  ┃ /help  Help ┃"), shows(),
        {"event": "prompt", "text": TEXT},
        {"event": "end", "error": {"name": "APIError", "status": 429, "message": "No"}},
        shows(), WAIT,
    ]  # fmt: skip


def _gemini():
    def shows(*above, title="◇ Ready"):
        return _screen(*above, _RULE, "▄" * 40, " >   Type your message or @path", title=title)

    ended = {"status": "success", "result": [{"functionResponse": {"response": {"output": "a"}}}]}
    call = {"id": "c", "name": "shell", "args": {"command": "ls"}, "status": "awaiting_approval"}
    return [
        {"conversation": "s", "isResumed": False},
        shows(), shows(), shows(), PROMPT, shows(),
        {"type": "user", "content": [{"text": TEXT}]},
        {"title": "✦ Working"},
        shows(f" > {TEXT}", " ⠋ Thinking (esc to cancel, 1s)", title="✦ Working"),
        {"type": "gemini", "id": "m1", "content": "", "toolCalls": [call]},
        _screen("│ ● 1. Allow once", "╰──", title="✋ Action Required"),
        {"type": "gemini", "id": "m1", "toolCalls": [call | ended]},
        {"type": "gemini", "id": "m2", "content": "Hello"},
        {"title": "◇ Ready"},
        shows(f" > {TEXT}", "✦ Hello"), WAIT, PROMPT, shows(),
        {"type": "user", "content": TEXT},
        {"type": "error", "content": "No"},
        {"title": "◇ Ready"},
        shows(f" > {TEXT}", "✕ No"), WAIT,
    ]  # fmt: skip


TRANSCRIPTS = {
    "claude": _claude(),
    "codex": _codex(),
    "pi": _pi(),
    "opencode": _opencode(),
    "gemini": _gemini(),
}


def says_done(step):
    """Whether some interface could mean by this that a turn went well."""
    match step:
        case {"hook_event_name": "Stop"} | {"type": "agent_settled" | "gemini"}:
            return True
        case {"event": "end", "finish": "stop"} | {"file": "/h/rollout"}:
            return True
        case {"rows": list(rows)}:
            return "  Worked for 1s" in rows
    return False
