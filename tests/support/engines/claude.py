import json
import shlex
import shutil

from tests.support.model import KEY

GATEWAY_PATH = ""
USUAL_MODEL = "claude-opus-5-6"
OTHER_MODEL = ("other-model", "other-model")
APPROVE, ESCAPE = ["Enter"], ["Escape"]
NEW_CONVERSATION, EXIT = "/clear", "/exit"
LOCAL_COMMAND = "/cost"


def log_in(machine, url):
    machine.env |= {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_AUTH_TOKEN": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }


def accept_dialogs(machine, config_dir=None):
    answers = {"hasCompletedOnboarding": True}
    answers["projects"] = {str(machine.work): {"hasTrustDialogAccepted": True}}
    ((config_dir or machine.home) / ".claude.json").write_text(json.dumps(answers))


def refuse_prompts(machine, word, reason):
    script = machine.home / "refuse.sh"
    script.write_text(f"grep -q {word} || exit 0; echo {shlex.quote(reason)} >&2; exit 2")
    hook = [{"hooks": [{"type": "command", "command": f"sh {script}"}]}]
    (machine.home / ".claude").mkdir(exist_ok=True)
    settings = {"hooks": {"UserPromptSubmit": hook}}
    (machine.home / ".claude" / "settings.json").write_text(json.dumps(settings))


def allow_unasked(machine, program):
    (machine.home / ".claude").mkdir(exist_ok=True)
    settings = {"permissions": {"allow": [f"Bash({program} *)", "Bash(echo *)", "Edit"]}}
    (machine.home / ".claude" / "settings.json").write_text(json.dumps(settings))


def read_file(path):
    return "TOOL: Read " + json.dumps({"file_path": str(path)})


def write_file(path):
    return "TOOL: Write " + json.dumps({"file_path": str(path), "content": "written"})


def has_stored(machine, text):
    return machine.has_in_home("*.jsonl", text)


def forget(machine):
    shutil.rmtree(machine.home / ".claude" / "projects")


def call_mcp_tool(server, tool, arguments):
    return f"TOOL: mcp__{server}__{tool} {json.dumps(arguments)}"
