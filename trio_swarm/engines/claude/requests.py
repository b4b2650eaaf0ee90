"""What headless Claude Code asks of a person: approvals, its own questions and MCP servers'."""

from dataclasses import dataclass

from trio_swarm.engines import elicitation, titles
from trio_swarm.engines.base import Answer, Json, Report
from trio_swarm.engines.claude import tools


@dataclass(frozen=True)
class OpenRequests:
    asked: dict[str, Json]
    """The dialogue's own record of them, by id, which this changes."""
    shell_folder: str | None

    def read(self, ref: str, message: Json, report: Report) -> None:
        """Take in a request. Claude waits for a reply, so even an unknown one gets an error."""
        try:
            request = message["request"]
            if request["subtype"] == "can_use_tool":
                if request["tool_name"] == "AskUserQuestion":
                    request["input"].pop("answers", None)  # Only a person supplies these.
                self._ask(ref, request, report)
            elif request["subtype"] == "elicitation":
                given = map(request.get, ("mcp_server_name", "message", "requested_schema", "url"))
                self.asked[ref] = {"form": elicitation.form_for(*given)}
                elicitation.ask(ref, self.asked[ref]["form"], report)
            else:
                report.unknown(f"control_request {request['subtype']}")
                _respond({"subtype": "error", "request_id": ref, "error": "Not supported"}, report)
        except Exception:
            self.asked.pop(ref, None)
            report.withdraw(ref)
            _respond({"subtype": "error", "request_id": ref, "error": "Malformed"}, report)
            raise

    def _ask(self, ref: str, request: Json, report: Report) -> None:
        self.asked[ref] = request
        if question := _next_question(request):
            options = {o["label"]: o.get("description") or "" for o in question.get("options", ())}
            text, multiple = question["question"], question.get("multiSelect") is True
            report.ask(ref, "question", text, titles.detail(options), [*options], multiple=multiple)
        else:
            tool, arguments = request["tool_name"], request["input"]
            folder = self.shell_folder if tool == "Bash" else None
            title, action = titles.title(tool, arguments), tools.action_of(tool, arguments, folder)
            report.ask(ref, "approval", title, titles.detail(arguments), action=action)

    def answer(self, ref: str, answer: Answer, report: Report) -> None:
        if form := self.asked[ref].get("form"):
            if result := elicitation.take(ref, form, answer, report):
                del self.asked[ref]
                _respond({"subtype": "success", "request_id": ref, "response": result}, report)
            return None
        request = self.asked.pop(ref)
        response: Json = {"behavior": "allow", "updatedInput": request["input"]}
        if not answer.allow:
            response = {"behavior": "deny", "message": answer.text or "The user denied this."}
        elif question := _next_question(request):
            request["input"].setdefault("answers", {})[question["question"]] = answer.text
            if _next_question(request):
                return self._ask(ref, request, report)
        elif answer.always:
            response["updatedPermissions"] = _lasting_rules(request)
        _respond({"subtype": "success", "request_id": ref, "response": response}, report)
        return None


def _next_question(request: Json) -> Json | None:
    """The call's first unanswered question. A person gets several one at a time."""
    if request["tool_name"] != "AskUserQuestion":
        return None
    answers = request["input"].get("answers", {})
    return next((q for q in request["input"]["questions"] if q["question"] not in answers), None)


def _lasting_rules(request: Json) -> list[Json]:
    """The rules to give Claude for `always`: its own suggestions, for this session only.

    A change of mode is left out, since the one that it suggests for an edit lets `rm` through too.
    """
    suggested = request.get("permission_suggestions") or []
    rules = [rule for rule in suggested if rule["type"] != "setMode"]
    if suggested and not rules and request["tool_name"] in ("Edit", "Write", "NotebookEdit"):
        edits = {"toolName": "Edit", "ruleContent": "./**"}
        rules = [{"type": "addRules", "rules": [edits], "behavior": "allow"}]
    return [rule | {"destination": "session"} for rule in rules]


def _respond(response: Json, report: Report) -> None:
    report.send({"type": "control_response", "response": response})
