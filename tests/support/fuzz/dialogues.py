"""What each headless engine says in a turn with tools and requests, then in one that fails.

The words between the messages are what the person does.
"""

import uuid

from tests.support.fuzz.mutation import Embedded

PROMPT, CANCEL, ALLOW, DENY = ACTS = ("prompt", "cancel", "allow", "deny")
FIRST, SECOND = "a/t1", "a/t2"


def _claude():
    def chunk(**event):
        return {"type": "stream_event", "event": event, "parent_tool_use_id": None}

    def said(role, *blocks):
        return {"type": role, "message": {"id": "m2", "content": list(blocks)}}

    def system(subtype, **fields):
        return {"type": "system", "subtype": subtype, **fields}

    def asks(ref, tool, given, **more):
        request = {"subtype": "can_use_tool", "tool_name": tool, "input": given, **more}
        return {"type": "control_request", "request_id": ref, "request": request}

    def result(turn, **fields):
        ours = [str(uuid.uuid5(uuid.NAMESPACE_OID, turn))]
        return {"type": "result", "subtype": "success", "user_message_uuids": ours, **fields}

    questions = [{"question": word, "options": [{"label": "Yes"}]} for word in ("Tea?", "Milk?")]
    tokens = {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 1}
    models = {"m": {"inputTokens": 1, "outputTokens": 2, "costUSD": 0.1}}
    return [
        {
            "type": "control_response",
            "response": {"request_id": "initialize", "subtype": "success"},
        },
        PROMPT,
        system("init", session_id="s"),
        chunk(type="message_start", message={"id": "m1"}),
        chunk(type="content_block_delta", delta={"type": "thinking_delta", "thinking": "Hm"}),
        said(
            "assistant", {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "ls"}}
        ),
        asks("q1", "Bash", {"command": "ls"}, permission_suggestions=[{"type": "addRules"}]),
        ALLOW,
        said("user", {"type": "tool_result", "tool_use_id": "c", "content": [{"text": "x"}]}),
        asks("q2", "AskUserQuestion", {"questions": questions}),
        ALLOW,
        ALLOW,
        system("background_tasks_changed", tasks=[{"task_id": "b", "description": "sleep"}]),
        chunk(type="content_block_delta", delta={"type": "text_delta", "text": "Hel"}),
        chunk(type="content_block_delta", delta={"type": "text_delta", "text": "lo"}),
        result(
            FIRST, result="Hello", terminal_reason="completed", total_cost_usd=0.1, usage=tokens
        ),
        PROMPT,
        {"type": "command_lifecycle", "command_uuid": "u", "state": "started"},
        asks("q3", "Edit", {"file_path": "/w/a"}),
        {"type": "control_cancel_request", "request_id": "q3"},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 2e9}},
        result(
            SECOND,
            is_error=True,
            errors=["No"],
            api_error_status=429,
            model_usage_since_last_result=models,
        ),
    ]


def _codex():
    def told(method, run="r1", **params):
        return {"method": method, "params": {"threadId": "s", "turnId": run, **params}}

    command = {"type": "commandExecution", "id": "c", "command": "/bin/sh -c ls"}
    changes = [{"path": "/w/a", "kind": {"type": "add"}, "diff": "+a"}]
    questions = [{"id": w, "question": w, "options": [{"label": "Yes"}]} for w in ("Tea?", "Milk?")]
    last = {"inputTokens": 5, "cachedInputTokens": 1, "outputTokens": 2}
    error = {"message": "No", "codexErrorInfo": {"http": {"httpStatusCode": 429}}}
    return [
        {"id": "initialize", "result": {}},
        {"id": "config", "result": {"config": {"model": "m"}}},
        {"id": "open", "result": {"thread": {"id": "s"}, "cwd": "/w"}},
        PROMPT,
        {"id": f"turn/start s {FIRST}", "result": {"turn": {"id": "r1"}}},
        told("turn/started", turn={"id": "r1"}),
        told("item/started", item=command),
        told("item/commandExecution/requestApproval", itemId="c", command="ls") | {"id": 0},
        DENY,
        told("item/started", item={"type": "fileChange", "id": "e", "changes": changes}),
        told("item/fileChange/requestApproval", itemId="e") | {"id": 1},
        {"id": "links r1 1", "result": {"exitCode": 1}},
        ALLOW,
        told("item/completed", item={"type": "fileChange", "id": "e", "status": "completed"}),
        told("item/tool/requestUserInput", questions=questions) | {"id": 2},
        ALLOW,
        ALLOW,
        told("item/permissions/requestApproval", permissions={"network": True}) | {"id": 3},
        ALLOW,
        told("serverRequest/resolved", requestId=3),
        told("item/agentMessage/delta", itemId="m", delta="Hello"),
        told("item/completed", item={"type": "agentMessage", "id": "m", "text": "Hello"}),
        told("thread/tokenUsage/updated", tokenUsage={"total": {"totalTokens": 7}, "last": last}),
        told("turn/completed", turn={"id": "r1", "status": "completed"}),
        {"id": "reconcile s r1", "result": {"data": [{"itemId": "c", "processId": "1"}]}},
        told("item/completed", item=command | {"exitCode": 0, "aggregatedOutput": "a"}),
        PROMPT,
        told("turn/started", "r2", turn={"id": "r2"}),
        told(
            "account/rateLimits/updated",
            rateLimits={"primary": {"usedPercent": 100, "resetsAt": 2e9}},
        ),
        told("turn/completed", "r2", turn={"id": "r2", "status": "failed", "error": error}),
        {"id": f"turn/start s {SECOND}", "result": {"turn": {"id": "r2"}}},
    ]


def _pi():
    def dialog(ref, method, **fields):
        return {"type": "extension_ui_request", "id": ref, "method": method, **fields}

    def reply(stop, **fields):
        usage = {"input": 5, "output": 2, "cost": {"total": 0.1}}
        message = {"role": "assistant", "stopReason": stop, "usage": usage, **fields}
        return {"type": "message_end", "message": message}

    loaded = Embedded(event="loaded", version="9.0.0", session="s", stored=False)
    call = Embedded(tool="bash", input={"command": "ls"})
    return [
        dialog("n", "setStatus", statusKey="trio-swarm", statusText=loaded),
        {"type": "response", "id": "handshake", "success": True},
        PROMPT,
        {"type": "response", "id": FIRST, "success": True, "data": {"disposition": "started"}},
        {"type": "agent_start"},
        {
            "type": "tool_execution_start",
            "toolCallId": "c",
            "toolName": "bash",
            "args": {"path": "a"},
        },
        dialog("q1", "input", title="trio-swarm", placeholder=call),
        ALLOW,
        {"type": "tool_execution_end", "toolCallId": "c", "result": {"content": [{"text": "a"}]}},
        dialog("q2", "select", title="Tea?", options=["Yes"]),
        DENY,
        {
            "type": "message_update",
            "assistantMessageEvent": {"type": "text_delta", "delta": "Hello"},
        },
        reply("stop", content=[{"type": "text", "text": "Hello"}]),
        {"type": "agent_settled", "aborted": False},
        PROMPT,
        {"type": "response", "id": SECOND, "success": True},
        {"type": "agent_start"},
        dialog("q3", "confirm", title="Sure?", message="Really"),
        reply("error", content=[], errorMessage="429 No"),
        {"type": "agent_settled"},
    ]


def _acp():
    def update(kind, **fields):
        params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
        return {"method": "session/update", "params": params}

    def asks(ref, **call):
        options = [{"kind": kind, "optionId": kind} for kind in ("allow_once", "reject_once")]
        params = {"toolCall": call, "options": options}
        return {"id": ref, "method": "session/request_permission", "params": params}

    diff = {"type": "diff", "path": "/w/a", "oldText": "a", "newText": "b"}
    usage = {"inputTokens": 5, "outputTokens": 2, "totalTokens": 7}
    return [
        {"id": 1, "result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}},
        {"id": 2, "result": {"sessionId": "s"}},
        PROMPT,
        update("agent_thought_chunk", content={"type": "text", "text": "Hm"}),
        asks(0, toolCallId="c", kind="execute", title="ls"),
        update("tool_call", toolCallId="c", status="in_progress", rawInput={"command": "ls"}),
        ALLOW,
        update("tool_call_update", toolCallId="c", status="completed", rawOutput="a"),
        update("tool_call", toolCallId="e", status="pending", locations=[{"path": "/w/a"}]),
        asks(1, toolCallId="e", kind="edit", content=[diff]),
        DENY,
        update("tool_call_update", toolCallId="e", status="failed"),
        update("agent_message_chunk", messageId="m", content={"type": "text", "text": "Hello"}),
        update("usage_update", cost={"amount": 0.1, "currency": "USD"}),
        {"id": FIRST, "result": {"stopReason": "end_turn", "usage": usage}},
        PROMPT,
        {"id": 2, "method": "fs/read_text_file"},
        asks(3, toolCallId="f", kind="fetch"),
        {"id": SECOND, "error": {"code": 429, "message": "No", "data": {"details": "Later"}}},
    ]


def _opencode():
    def news(event, **fields):
        return {"method": "_trio_swarm/news", "params": {"event": event, **fields}}

    tokens = {"input": 5, "output": 2, "reasoning": 1, "cache": {"read": 3, "write": 0}}
    error = {"name": "APIError", "message": "No", "status": 429, "provider": "p"}
    before = {
        FIRST: [news("reply", session="s", model="p/m", tokens=tokens, cost=0.1, finish="stop")],
        SECOND: [
            news("retry", provider="p", attempt=1, message="No"),
            news("reply", session="s", model="p/m", error=error),
            news("crash", error={"name": "UnknownError", "message": "No", "isFromPlugin": True}),
        ],
    }
    lines = [news("loaded")]
    for line in _acp():
        lines += [*before.get(isinstance(line, dict) and line.get("id"), ()), line]
    return lines


def _shell():
    return [
        {"type": "ready", "conversation": "s"},
        PROMPT,
        {"type": "text", "text": "Hello", "turn": FIRST},
        {"type": "background", "tasks": ["sleep"]},
        {"type": "done"},
        PROMPT,
        {"type": "notice", "text": "Hm"},
        {"type": "failed", "text": "No"},
    ]


TRANSCRIPTS = {"claude": _claude(), "codex": _codex(), "pi": _pi(), "shell": _shell()}
TRANSCRIPTS |= dict.fromkeys(("acp", "gemini"), _acp()) | {"opencode": _opencode()}


def says_done(message):
    """Whether some engine could mean by this that a turn went well."""
    match message:
        case {"type": "result", "subtype": "success"}:
            return not message.get("is_error")
        case {"method": "turn/completed", "params": {"turn": {"status": "completed"}}}:
            return True
        case {"result": {"stopReason": "end_turn"}} | {"type": "done" | "agent_settled"}:
            return True
    return False
