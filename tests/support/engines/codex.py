import hashlib
import json
import re
import shutil

from tests.support.model import KEY

GATEWAY_PATH = "/v1"
USUAL_MODEL = "gpt-6.3-astra"
OTHER_MODEL = ("other-model", "other-model")
APPROVE, ESCAPE = ["Enter"], ["Escape"]
NEW_CONVERSATION, EXIT = "/clear", "/exit"


def log_in(machine, url):
    machine.env["STANDIN_KEY"] = KEY
    (machine.home / ".codex").mkdir()
    (machine.home / ".codex" / "config.toml").write_text(f"""
model_provider = "standin"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.standin]
name = "standin"
base_url = "{url}{GATEWAY_PATH}"
env_key = "STANDIN_KEY"
request_max_retries = 0
stream_max_retries = 0
""")


def accept_dialogs(machine, config_dir=None):
    """Typed bare, it would also copy 400 MB and start a daemon with files outside the machine."""
    with ((config_dir or machine.home / ".codex") / "config.toml").open("a") as config:
        config.write(f"""
[features]
daemon_auto_start = false

[projects."{machine.work}"]
trust_level = "trusted"
""")


def run_with_approval(command):
    call = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?"}
    return "TOOL: exec " + json.dumps(f"text(await tools.exec_command({json.dumps(call)}))")


def allow_unasked(machine, program):
    """Its own rule for a denied program is refused, so this one is for `echo`."""
    (machine.home / ".codex" / "rules").mkdir()
    (machine.home / ".codex" / "rules" / "default.rules").write_text('prefix_rule(["echo"])')


def write_file(path):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch"
    return "TOOL: exec " + json.dumps(f"text(await tools.apply_patch({json.dumps(patch)}))")


def has_stored(machine, text):
    return machine.has_in_home("rollout-*.jsonl", text)


def forget(machine):
    shutil.rmtree(machine.home / ".codex" / "sessions")


def add_hook(machine, event, command):
    """Trusted, as after the person's review. One for each event."""
    path = machine.home / ".codex" / "config.toml"
    name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
    hook = {"type": "command", "command": command, "timeout": 60, "async": False}
    identity = json.dumps(
        {"event_name": name, "hooks": [hook]}, sort_keys=True, separators=(",", ":")
    )
    with path.open("a") as config:
        config.write(f"""
[[hooks.{event}]]
hooks = [{{ type = "command", command = {json.dumps(command)}, timeout = 60 }}]

[hooks.state."{path}:{name}:0:0"]
trusted_hash = "sha256:{hashlib.sha256(identity.encode()).hexdigest()}"
""")


def refuse_prompts(machine, word, reason):
    command = f"if grep -q {word}; then echo '{reason}' >&2; exit 2; fi"
    add_hook(machine, "UserPromptSubmit", command)


def call_mcp_tool(server, tool, arguments):
    call = f"text(await tools.mcp__{server}__{tool}({json.dumps(arguments)}))"
    return "TOOL: exec " + json.dumps(call)
