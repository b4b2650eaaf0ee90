import json
import shutil

from tests.support.model import KEY

GATEWAY_PATH = ""
USUAL_MODEL = "usual-model"
OTHER_MODEL = ("other-model", "other-model")
REFUSES_OUTSIDE_EDITS = "Path not in workspace"
APPROVE, ESCAPE = ["Enter"], ["Escape"]
NEW_CONVERSATION, EXIT = "/clear", "/quit"
LOCAL_COMMAND = "/about"


def settings_file(machine):
    return machine.home / ".gemini" / "settings.json"


def log_in(machine, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "usual-model"},  # `auto` would first ask a model which model to use.
        "general": {"enableAutoUpdate": False, "maxAttempts": 1},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    settings_file(machine).parent.mkdir()
    settings_file(machine).write_text(json.dumps(settings))
    machine.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}


def accept_dialogs(machine, config_dir=None):
    folder = (config_dir or machine.home) / ".gemini"
    folder.mkdir(exist_ok=True)
    (folder / "trustedFolders.json").write_text(json.dumps({str(machine.work): "TRUST_FOLDER"}))


def has_stored(machine, text):
    return machine.has_in_home("chats/*.jsonl", text)


def allow_unasked(machine, program):
    """Given one program by name, it would refuse all others itself."""
    own = {"tools": {"allowed": ["run_shell_command", "write_file"]}}
    settings = json.loads(settings_file(machine).read_text())
    settings_file(machine).write_text(json.dumps(settings | own))


def read_file(path):
    return "TOOL: read_file " + json.dumps({"file_path": str(path)})


def write_file(path):
    return "TOOL: write_file " + json.dumps({"file_path": str(path), "content": "written"})


def forget(machine):
    shutil.rmtree(machine.home / ".gemini" / "tmp")


def add_hook(machine, event, command):
    settings = json.loads(settings_file(machine).read_text())
    hooks = settings.setdefault("hooks", {}).setdefault(event, [])
    hooks.append({"hooks": [{"type": "command", "command": command}]})
    settings_file(machine).write_text(json.dumps(settings))


def refuse_prompts(machine, word, reason):
    accept_dialogs(machine)  # It runs hooks only in a folder that it trusts.
    add_hook(machine, "BeforeAgent", f"if grep -q {word}; then echo '{reason}' >&2; exit 2; fi")


def call_mcp_tool(server, tool, arguments):
    return f"TOOL: mcp_{server}_{tool} {json.dumps(arguments)}"
