import json
import shutil

from tests.support.model import KEY

GATEWAY_PATH = "/v1"
USUAL_MODEL = "usual"
OTHER_MODEL = ("other-model", "other-model")
APPROVE, ESCAPE = ["Enter"], ["Escape"]
NEW_CONVERSATION, EXIT = "/new", "/quit"


def folder(machine):
    return machine.home / ".pi" / "agent"


def log_in(machine, url):
    machine.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
    provider = {"baseUrl": url + GATEWAY_PATH, "api": "openai-completions", "apiKey": KEY}
    provider["models"] = [{"id": "usual"}, {"id": "other-model"}]
    settings = {"defaultProvider": "standin", "defaultModel": "usual", "retry": {"enabled": False}}
    folder(machine).mkdir(parents=True)
    (folder(machine) / "models.json").write_text(json.dumps({"providers": {"standin": provider}}))
    (folder(machine) / "settings.json").write_text(json.dumps(settings))


def accept_dialogs(machine, config_dir=None):
    """It asks only about a folder that has settings of its own."""


def extend(machine, body):
    """Give the user an extension of their own."""
    (folder(machine) / "extensions").mkdir()
    (folder(machine) / "extensions" / "own.ts").write_text(f"export default (pi) => {{ {body} }}")


def refuse_prompts(machine, word, reason):
    extend(
        machine,
        f"""pi.on("input", ({{ text }}, ctx) => {{
          if (!text.includes({json.dumps(word)})) return undefined;
          ctx.ui.notify({json.dumps(reason)}, "warning");
          return {{ action: "handled" }};
        }});""",
    )


def allow_unasked(machine, program):
    """It has no permissions of its own."""


def read_file(path):
    return "TOOL: read " + json.dumps({"path": str(path)})


def write_file(path):
    return "TOOL: write " + json.dumps({"path": str(path), "content": "written"})


def has_stored(machine, text):
    return machine.has_in_home("*.jsonl", text)


def forget(machine):
    shutil.rmtree(folder(machine) / "sessions")


def call_mcp_tool(server, tool, arguments):
    return f"TOOL: mcp__{server}__{tool} {json.dumps(arguments)}"


def declare_images(machine):
    path = folder(machine) / "models.json"
    declared = json.loads(path.read_text())
    declared["providers"]["standin"]["models"][0]["input"] = ["text", "image"]
    path.write_text(json.dumps(declared))
