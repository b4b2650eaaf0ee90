import json
import shutil

from tests.support.model import KEY

GATEWAY_PATH = "/v1"
OTHER_MODEL = ("other-model", "other-model")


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


def write_file(path):
    return "TOOL: write " + json.dumps({"path": str(path), "content": "written"})


def forget(machine):
    shutil.rmtree(folder(machine) / "sessions")
