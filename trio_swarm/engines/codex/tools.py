"""Codex's tool calls, and what it asks a person about them."""

import json
import shlex
from typing import ClassVar

from msgspec import Struct

from trio_swarm.engines import actions, guards, titles
from trio_swarm.engines.base import Answer, Json, Report, as_text
from trio_swarm.protocol.records import Action

_COMMAND = "item/commandExecution/requestApproval"
_EDIT = "item/fileChange/requestApproval"
_ACCESS = "item/permissions/requestApproval"
_QUESTIONS = "item/tool/requestUserInput"
_MCP = "mcpServer/elicitation/request"
_SHOWN = ("command", "cwd", "reason", "networkApprovalContext", "additionalPermissions")
_SHELLS = [f"{top}/bin/{name}" for top in ("", "/usr") for name in ("sh", "bash", "zsh")]
_UNSHOWN = ("type", "id", "status", "startedAtMs", "completedAtMs", "result", "results")


class CodexCall(Struct, omit_defaults=True):
    thread: str
    title: str
    is_command: bool = False
    is_background: bool = False
    has_exited: bool = False
    """Codex no longer lists it. Its outcome may still come."""
    changes: list[Json] = []
    """An edit's changes, kept because the request to approve it does not repeat them."""


class Tools(Struct, omit_defaults=True):
    KINDS: ClassVar[tuple[str, ...]] = (
        *("commandExecution", "fileChange", "mcpToolCall", "dynamicToolCall", "webSearch"),
        *("collabAgentToolCall", "imageView", "imageGeneration", "sleep"),
    )

    editable: list[str] = []
    """First is the folder in which edits need no approval. Codex has no such mode of its own."""
    calls: dict[str, CodexCall] = {}
    asked: dict[str, Json] = {}

    def start(self, thread: str, item: Json, report: Report, *, is_late: bool) -> None:
        name, title, arguments = _describe(item)
        is_command = item["type"] == "commandExecution"
        changes = list(item["changes"]) if item["type"] == "fileChange" else []
        diff = actions.joined(map(_file_diff, changes))
        report.tool_started(item["id"], name, title, arguments, diff)
        self.calls[item["id"]] = CodexCall(thread, title, is_command, is_late, changes=changes)

    def end(self, item: Json, report: Report) -> None:
        if self.calls.pop(item["id"], None):
            ok = item.get("status", "completed") == "completed" and not item.get("exitCode")
            report.tool_ended(item["id"], ok, _output(item))

    def end_run(self, thread: str, report: Report, *, is_cut: bool) -> None:
        """End a run's calls. Its commands go on in the background, unless it was cut short."""
        for ref, call in list(self.calls.items()):
            if call.thread == thread and not call.is_background:
                call.is_background = call.is_command and not is_cut
                if not call.is_background:
                    self._abandon(ref, report)
            elif call.thread == thread and call.has_exited:
                self._abandon(ref, report, "It ended, and Codex did not say how.")

    def reconcile(self, thread: str, running: list[str]) -> None:
        waiting = [request["params"].get("itemId") for request in self.asked.values()]
        for ref, call in self.calls.items():
            if call.thread == thread and call.is_background and call.is_command:
                call.has_exited = ref not in (*running, *waiting)

    def end_background(self, thread: str, report: Report) -> None:
        for ref, call in list(self.calls.items()):
            if call.thread == thread and call.is_background:
                self._abandon(ref, report)

    def _abandon(self, ref: str, report: Report, why: str = "It was cut short.") -> None:
        del self.calls[ref]
        report.tool_ended(ref, False, why)

    def background(self) -> list[str]:
        return [c.title for c in self.calls.values() if c.is_background and not c.has_exited]

    def threads(self) -> list[str]:
        return sorted({call.thread for call in self.calls.values()})

    def read_request(self, request: Json, report: Report) -> None:
        """Take in a request. Codex waits for a reply, so even an unknown one gets an error."""
        ref = json.dumps(request["id"])
        if request["method"] not in (_COMMAND, _EDIT, _ACCESS, _QUESTIONS, _MCP):
            report.unknown(request["method"])
            report.send({"id": request["id"], "error": {"code": -32601, "message": "Unsupported"}})
            return
        report.withdraw(ref)  # An answer to an earlier one with this id would go to this one.
        self.asked[ref] = request
        try:
            self._consider(ref, request["method"], request["params"], report)
        except Exception:
            self.asked.pop(ref, None)
            report.send({"id": request["id"], "error": {"code": -32602, "message": "Malformed"}})
            raise

    def _consider(self, ref: str, method: str, params: Json, report: Report) -> None:
        if method == _MCP and params.get("requestedSchema", {}).get("properties") != {}:
            server = params["serverName"]
            report.notice(f"The MCP server {server} wanted more than a yes, and was declined.")
            self.answer(ref, Answer(allow=False), report)
        elif method == _EDIT and self._is_free_edit(params, report):
            self.answer(ref, Answer(allow=True), report)
        else:
            self._ask(ref, report)

    def _is_free_edit(self, params: Json, report: Report) -> bool:
        call = self.calls.get(params["itemId"])
        if not (self.editable and call and call.changes) or params.get("grantRoot"):
            return False
        paths = _paths(call.changes)
        return all(guards.may_edit(path, self.editable[0], report.real_path) for path in paths)

    def reconsider(self, ref: str, report: Report) -> None:
        """Decide a request that release 0.1.0 had put off, unless its turn was cancelled."""
        if (request := self.asked.get(ref)) and request["params"]["itemId"] in self.calls:
            self._consider(ref, request["method"], request["params"], report)

    def _ask(self, ref: str, report: Report) -> None:
        request = self.asked[ref]
        method, params = request["method"], request["params"]
        if method == _QUESTIONS:
            question = _unanswered(request)[0]
            options = {o["label"]: o.get("description") for o in question.get("options") or ()}
            title, secret = question["question"], bool(question.get("isSecret"))
            report.ask(ref, "question", title, titles.detail(options), list(options), secret=secret)
            return
        if method == _COMMAND:
            shown = {name: params.get(name) for name in _SHOWN}
            tool = "Input" if params.get("kind") == "writeStdin" else "Shell"
            title = titles.title(tool, {"command": _script(params.get("command") or "")})
            action = _command_action(params)
        elif method == _EDIT:
            call = self.calls[params["itemId"]]
            title, shown = call.title, _diffs(call.changes)
            shown |= {"reason": params.get("reason"), "all writes under": params.get("grantRoot")}
            action = _edit_action(call.changes, params.get("grantRoot"))
        elif method == _ACCESS:
            title, action = "More permissions", actions.other_tool("request_permissions")
            shown = {name: params.get(name) for name in ("permissions", "cwd", "reason")}
        else:
            title, server, meta = params["message"], params["serverName"], params.get("_meta") or {}
            shown = {"server": server, "arguments": meta.get("tool_params")}
            name = meta.get("tool_name")
            action = actions.other_tool(f"mcp__{server}__{name}") if name else None
        report.ask(ref, "approval", title, titles.detail(_given(shown)), action=action)

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        request = self.asked[ref]
        params = request["params"]
        if request["method"] == _QUESTIONS and answer.allow:
            question, *others = _unanswered(request)
            name = as_text(question["id"])
            request.setdefault("answers", {})[name] = {"answers": [answer.text]}
            if others:
                self._ask(ref, report)
                return
        if answer.text and not answer.allow and params.get("turnId"):
            # A refusal has no room for its reason. Sent first, it reaches the model along with it.
            steer = {"threadId": params["threadId"], "expectedTurnId": params["turnId"]}
            steer["input"] = [{"type": "text", "text": f"I denied that request: {answer.text}"}]
            call = f"turn/steer {params['turnId']} {ref}"
            report.send({"id": call, "method": "turn/steer", "params": steer})
        del self.asked[ref]
        report.send({"id": request["id"], "result": _result(request, answer)})

    def withdraw(self, request: object, report: Report) -> None:
        if self.asked.pop(ref := json.dumps(request), None):
            report.withdraw(ref)


def _result(request: Json, answer: Answer) -> Json:
    """The reply to a request. `always` is for the session, since longer would write settings."""
    method, params = request["method"], request["params"]
    if method == _QUESTIONS:
        return {"answers": request.get("answers", {})}
    if method == _ACCESS:
        granted = _given(params["permissions"]) if answer.allow else {}
        return {"permissions": granted, "scope": "session" if answer.always else "turn"}
    if method == _MCP:
        if not answer.allow:
            return {"action": "decline"}
        lasting = {"_meta": {"persist": "session"}} if answer.always else {}
        return {"action": "accept", "content": {}, **lasting}
    if not answer.allow:
        return {"decision": "decline"}
    return {"decision": "acceptForSession" if answer.always else "accept"}


def _unanswered(request: Json) -> list[Json]:
    """The request's unanswered questions. A person gets several one at a time."""
    return [q for q in request["params"]["questions"] if q["id"] not in request.get("answers", {})]


def _describe(item: Json) -> tuple[str, str, object]:
    """A call's name, title and arguments."""
    match item["type"]:
        case "commandExecution":
            title = titles.title("Shell", {"command": _script(item["command"])})
            return "Shell", title, {"command": item["command"], "cwd": item.get("cwd")}
        case "fileChange":
            title = titles.title("Edit", {"path": ", ".join(_paths(item["changes"]))})
            return "Edit", title, {"changes": item["changes"]}
        case "mcpToolCall" | "dynamicToolCall":
            name = ".".join(filter(None, (item.get("server"), item["tool"])))
            return name, titles.title(name, item["arguments"]), item["arguments"]
        case kind:
            name = str(item.get("tool", kind))
            arguments = {key: value for key, value in _given(item).items() if key not in _UNSHOWN}
            return name, titles.title(name, arguments), arguments


def _command_action(params: Json) -> Action | None:
    if params.get("kind") == "writeStdin":
        return actions.other_tool("write_stdin")
    if params.get("networkApprovalContext"):  # The command runs already, and wants to reach a host.
        return actions.fetch(None)
    command = params.get("command")
    script = _script(command) if command else None
    return actions.command("exec_command", script, params.get("cwd"))


def _edit_action(changes: list[Json], granted_root: object) -> Action | None:
    paths = [*_paths(changes), granted_root] if granted_root else _paths(changes)
    return actions.edit("apply_patch", paths, diff=actions.joined(map(_file_diff, changes)))


def _file_diff(change: Json) -> str | None:
    """Codex gives hunks for an update, and the whole text of a file that is added or deleted."""
    path, kind, text = change["path"], change["kind"], change["diff"]
    if kind["type"] == "update":
        hunks = str(text).partition("\n\nMoved to: ")[0]
        return actions.file_diff(path, hunks, kind.get("move_path"))
    if kind["type"] == "add":
        return actions.replacing(path, [("", text)])
    return actions.deleting(path, str(text))


def _output(item: Json) -> str:
    match item:
        case {"status": "declined"}:
            return "It was not allowed."
        case {"error": {"message": problem}}:
            return str(problem)
        case {"result": {"content": content}}:
            return titles.text_of(content)
        case {"type": "webSearch"}:  # The query is often known only now.
            return titles.text_of(item.get("query"))
    return titles.text_of(item.get("aggregatedOutput") or item.get("contentItems"))


def _script(command: str) -> str:
    """Take off the login shell that Codex wraps each command in. The model may name another."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    match words:
        case [shell, "-lc" | "-c", script] if shell in _SHELLS:
            return script
    return command


def _paths(changes: list[Json]) -> list[str]:
    pairs = ((change["path"], change["kind"].get("move_path")) for change in changes)
    return [path for pair in pairs for path in pair if path]


def _diffs(changes: list[Json]) -> Json:
    return {f"{c['kind']['type']} {' -> '.join(_paths([c]))}": c["diff"] for c in changes}


def _given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}
