"""The notifications of headless Codex that change nothing in the dialogue's state."""

from trio_swarm.engines.base import Json, Report

_QUIET = (  # Beginnings of method names.
    *("account/", "app/", "hook/", "mcpServer/", "model/", "modelProvider/", "project/"),
    *("remoteControl/", "skills/", "thread/", "turn/diff/", "turn/moderation", "turn/plan/"),
    *("item/commandExecution/", "item/fileChange/", "item/mcpToolCall/", "item/plan/"),
    "deprecationNotice",
)
# Said at every launch: of a sandbox that it brings along, and of any model that is not OpenAI's.
_ROUTINE_WARNINGS = ("Codex could not find bubblewrap", "Model metadata for")


def read(method: str, params: Json, report: Report) -> None:
    if method in ("warning", "configWarning", "guardianWarning"):
        warning = params.get("message") or params["summary"]
        if not warning.startswith(_ROUTINE_WARNINGS):
            report.notice(warning)
    elif method == "mcpServer/startupStatus/updated" and params.get("error"):
        report.notice(params["error"])
    elif not method.startswith(_QUIET):
        report.unknown(method)


def warn_if_blind(model: str | None, catalog: list[Json], report: Report) -> None:
    for listed in catalog:
        if listed["model"] == model and "image" not in listed.get("inputModalities", ["image"]):
            report.notice(f"The model was not shown the image: {model} takes only text.")
