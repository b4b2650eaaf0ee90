import json
import shutil

from tests.support.model import KEY

GATEWAY_PATH = "/v1"
OTHER_MODEL = ("other-model", "other-model")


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


def write_file(path):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch"
    return "TOOL: exec " + json.dumps(f"text(await tools.apply_patch({json.dumps(patch)}))")


def forget(machine):
    shutil.rmtree(machine.home / ".codex" / "sessions")
