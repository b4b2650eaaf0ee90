"""OpenCode, headless, over ACP."""

import json
import re
import secrets
from typing import Self

from trio_swarm.engines import guards
from trio_swarm.engines.acp import Acp
from trio_swarm.engines.acp_calls import Call
from trio_swarm.engines.base import (
    GATEWAY_KEY,
    Engine,
    Invocation,
    Json,
    Report,
    Setup,
    unsupported,
    unsupported_profile,
)
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Usage

# It serves HTTP as well, and would do so wherever the person's settings say.
_FLAGS = ("acp", "--hostname=127.0.0.1", "--port=0", "--mdns=false")
_SESSION_FLAGS = ("--continue", "-c", "--session", "-s", "--fork")
_SESSION_ID = r"ses_[0-9A-Za-z]+"
# A subagent's requests never reach an ACP client, so its turn would wait for ever.
_ASKING = {"bash": "ask", "edit": "ask", "webfetch": "ask", "task": "deny"}
_RULES = {
    "ask": _ASKING,
    # Its own patterns start from the repository's root, so the dialogue allows these edits.
    "edits": _ASKING,
    "all": dict.fromkeys(("read", "external_directory", "doom_loop"), "allow"),
}
_CREDENTIALS = (
    *("OPENCODE_API_KEY", "OPENCODE_AUTH_CONTENT", "OPENCODE_DB", "OPENROUTER_API_KEY"),
    *("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    *("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
)
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_GATEWAY = "trio-swarm-gateway"
# A key always goes with an address, or a repository's opencode.json could supply one.
_VENDOR_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
_COMMAND = re.compile(r"[\s\ufeff]*(/\S{0,199})")
# `$` too: the words are put into the template by a replace that expands it, perhaps to nothing.
_SHELL_TEXT = re.compile(r"![`$]")
_RUNS_SHELL = (
    "OpenCode runs what follows !` or !$ in a /command as shell, without asking, so the prompt "
    "was not sent. Reword it, or use --permissions all."
)
# A reply that calls no tool ends the turn, unless a compaction or a broken stream follows it.
_MOST_REPLIES_IN_A_ROW = 10


def invoke(setup: Setup) -> Invocation:
    return Invocation([*setup.command, *_FLAGS, *setup.args], environment(setup))


def environment(setup: Setup) -> dict[str, str]:
    guards.check_conversation("opencode", setup, _SESSION_ID, _SESSION_FLAGS)
    if setup.provider and not setup.model:
        raise unsupported("opencode", "default model for a provider", "Name a model as well.")
    env = {**setup.env, "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe()}
    config = _merged(_permissions(setup), _own_config(setup))
    if setup.config_dir:
        env["XDG_DATA_HOME"] = setup.config_dir
    if setup.key:
        config = _merged(config, _account(setup))
        env[GATEWAY_KEY] = json.dumps(setup.key)[1:-1]  # It is pasted into the JSON as it stands.
        env["OPENCODE_AUTH_CONTENT"] = "{}"  # A stored login would be used before the key.
    env[_CONFIG] = json.dumps(config)
    return env


def _permissions(setup: Setup) -> Json:
    """Rules that lie beneath the person's own, so that a `deny` of theirs still holds.

    The last rule that matches wins, and ours are read last. But names in `tools` are moved to
    the front, and with a `*` ours replace none of theirs.
    """
    rules = {f"{tool}*": action for tool, action in _RULES[setup.permissions].items()}
    return {
        "tools": dict.fromkeys(rules, True),
        "permission": rules,
        "experimental": {"continue_loop_on_deny": True},
    }


def _own_config(setup: Setup) -> Json:
    try:
        config = json.loads(setup.env.get(_CONFIG) or "{}")
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise unsupported("opencode", f"way to add to this {_CONFIG}", "Make it a JSON object.")
    if isinstance(config.get("permission"), str):
        config["permission"] = {"*": config["permission"]}
    return config


def _account(setup: Setup) -> Json:
    provider, model = _keyed_model(setup)
    if not (url := setup.base_url or _VENDOR_URLS.get(provider)):
        raise unsupported_profile("opencode", f"key for the provider {provider} without a base_url")
    options = {"apiKey": f"{{env:{GATEWAY_KEY}}}", "baseURL": url}
    entry: Json = {"options": options, "models": {model: {}}}
    if provider == _GATEWAY:
        entry["npm"] = "@ai-sdk/openai-compatible"
    # With another provider enabled, titles and subagents could go to the person's own account.
    only = {"enabled_providers": [provider], "provider": {provider: entry}}
    return only | dict.fromkeys(("model", "small_model"), f"{provider}/{model}")


def _keyed_model(setup: Setup) -> tuple[str, str]:
    if not setup.model:
        raise unsupported_profile("opencode", "key unless a model is named")
    if setup.provider or setup.base_url:
        return setup.provider or _GATEWAY, setup.model
    provider, _, model = setup.model.partition("/")
    if not model:
        raise unsupported_profile("opencode", "key unless a provider is named")
    return provider, model


def _merged(under: Json, over: Json) -> Json:
    merged = dict(under)
    for name, value in over.items():
        are_tables = isinstance(value, dict) and isinstance(under.get(name), dict)
        merged[name] = _merged(under[name], value) if are_tables else value
    return merged


class OpenCode(Acp):
    protocol = "opencode"
    how_to_log_in = "Log in with `opencode auth login`, or check the key."

    must_ask: bool = False
    reply: str | None = None
    """The id of the latest."""
    replies: int = 0
    """How many have come since the prompt or the last tool call."""
    command: str | None = None
    """The prompt's first word, if OpenCode will take it for a command."""
    early: Json | None = None
    """A request to run a command, held until its call says in which folder. One comes at a time."""

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        dialogue = super().open(setup, report)
        dialogue.must_ask = setup.permissions != "all"
        return dialogue

    @classmethod
    def options_for(cls, setup: Setup) -> dict[str, str]:
        return {"model": "/".join(_keyed_model(setup))} if setup.key else super().options_for(setup)

    def prompt(self, turn: str, text: str, report: Report) -> None:
        self.command, self.replies = found[1] if (found := _COMMAND.match(text)) else None, 0
        if self.must_ask and self.command and _SHELL_TEXT.search(text):
            report.end_turn("failed", Reason(Code.OPTION_UNSUPPORTED, _RUNS_SHELL))
        else:
            super().prompt(turn, text, report)

    def cancel(self, report: Report) -> None:
        super().cancel(report)
        self._release(report)

    def read(self, message: Json, report: Report) -> None:
        match message:
            case {"params": {"toolCall": {"kind": "execute", "toolCallId": str()}}}:
                self.early = message
            case {"params": {"update": {"sessionUpdate": "agent_message_chunk"} as chunk}}:
                super().read(message, report)
                self._count_reply(str(chunk.get("messageId")), report)
            case _:
                super().read(message, report)
        self._release(report)

    def _count_reply(self, reply: str, report: Report) -> None:
        """It asks again, at once and for ever, when a stream closes with no finish reason."""
        self.reply, self.replies = reply, self.replies + (reply != self.reply)
        if self.replies >= _MOST_REPLIES_IN_A_ROW:
            self.give_up(f"The model began {self.replies} replies and finished none.", report)

    def _release(self, report: Report) -> None:
        if (request := self.early) is None:
            return
        name = request["params"]["toolCall"]["toolCallId"]
        is_described = name in self.ended or self.calls.get(name, Call()).is_announced
        if is_described or self.cancelling or self.turn is None:
            self.early = None
            super().read(request, report)

    def read_call(self, update: Json, report: Report) -> None:
        if update.get("status") == "pending":
            update |= {"rawInput": None, "locations": None}  # Only a guess at the folder.
        elif update.get("status") == "in_progress":
            update.pop("content", None)  # All the output so far, each time. The end has it too.
        super().read_call(update, report)
        self.replies = 0
        match update.get("rawInput"):
            # A command's subtask is not subject to `task: deny`, and is not known beforehand.
            case {"subagent_type": _, "command": _} if self.must_ask and self.command:
                unasked = f"{self.command} runs in a subagent, whose requests OpenCode never shows."
                self.give_up(f"{unasked} Use a plain prompt, or --permissions all.", report)

    def tokens(self, counts: dict[str, int]) -> Usage | None:
        """It counts only the model's last reply, which after a tool is not the whole turn."""
        return None if self.ended else super().tokens(counts)

    def failure(self, response: Json) -> Reason | None:
        if failure := super().failure(response):
            return failure
        if self.command in (None, "/", "/compact") or "usage" in response["result"]:
            return None
        dropped = f"OpenCode has no command {self.command}, and ignored the prompt."
        return Reason(Code.ENGINE_ERROR, f"{dropped} Begin it with something other than a slash.")


ENGINE = Engine(
    name="opencode",
    command=["opencode"],
    install="npm install -g opencode-ai",
    dialogue=OpenCode,
    invoke=invoke,
    credentials=_CREDENTIALS,
)
