import json
import shutil

from tests.support.model import KEY

GATEWAY_PATH = "/v1"
USUAL_MODEL = "standin/usual-model"
OTHER_MODEL = ("other-model", "other-model")
APPROVE = ["Enter"]
# Esc twice, spelled out as in the kitty protocol. Two bare ones at once are read as Alt+Esc.
ESCAPE = ["Escape", "[27u", "Escape", "[27u"]
NEW_CONVERSATION, EXIT = "/new", "/exit"
DROPS_UNKNOWN_COMMANDS = True


def settings_file(machine):
    return machine.home / ".config" / "opencode" / "opencode.json"


def log_in(machine, url):
    limit = {"context": 200_000, "output": 4000}
    models = {name: {"limit": limit} for name in ("usual-model", "other-model")}
    # A dollar for each reply of the stand-in's.
    models["priced-model"] = {"limit": limit, "cost": {"input": 5000, "output": 50_000}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url + GATEWAY_PATH, "apiKey": KEY},
        "models": models,
    }
    settings = {
        "$schema": "https://opencode.ai/config.json",  # Or OpenCode adds it to the file.
        "model": "standin/usual-model",
        "provider": {"standin": provider},
    }
    settings_file(machine).parent.mkdir(parents=True)
    settings_file(machine).write_text(json.dumps(settings))
    for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"):
        machine.env[f"OPENCODE_DISABLE_{feature}"] = "1"
    # Checking its own catalog of every vendor's models takes half of each start.
    catalog = machine.root / "no-models.json"
    catalog.write_text("{}")
    machine.env["OPENCODE_MODELS_PATH"] = str(catalog)


def accept_dialogs(machine, config_dir=None):
    """It has none."""


def add_plugin(machine, hooks):
    folder = settings_file(machine).parent / "plugin"
    folder.mkdir()
    (folder / "own.js").write_text(f"export const Own = async () => ({{ {hooks} }});")


def refuse_prompts(machine, word, reason):
    check = f"parts.some((part) => part.text?.includes({json.dumps(word)}))"
    refuse = f"throw new Error({json.dumps(reason)});"
    add_plugin(machine, f'async "chat.message"(_, {{ parts }}) {{ if ({check}) {refuse} }}')


def has_stored(machine, text):
    return machine.has_in_home("opencode.db*", text)


def allow_unasked(machine, program):
    own = {"permission": {"bash": {f"{program} *": "allow", "echo *": "allow"}, "edit": "allow"}}
    settings = json.loads(settings_file(machine).read_text())
    settings_file(machine).write_text(json.dumps(settings | own))


def read_file(path):
    return "TOOL: read " + json.dumps({"filePath": str(path)})


def write_file(path):
    return "TOOL: write " + json.dumps({"filePath": str(path), "content": "written"})


def forget(machine):
    shutil.rmtree(machine.home / ".local" / "share" / "opencode")


def call_mcp_tool(server, tool, arguments):
    return f"TOOL: {server}_{tool} {json.dumps(arguments)}"


def declare_images(machine):
    settings = json.loads(settings_file(machine).read_text())
    modalities = {"input": ["text", "image"], "output": ["text"]}
    settings["provider"]["standin"]["models"]["usual-model"]["modalities"] = modalities
    settings_file(machine).write_text(json.dumps(settings))
