"""Gemini CLI, headless, over ACP.

Over ACP, Gemini ends a turn as usual when a hook refused the prompt or the reply was cut, and it
counts tokens only at the end. So a script of ours runs in its process and reports each call of the
model. `watch.py` reads those reports.
"""

import re
from collections.abc import Sequence
from typing import Any, Self

from msgspec import field

from trio_swarm.engines import actions, guards, scripts, titles, trust
from trio_swarm.engines.acp.calls import AcpCall
from trio_swarm.engines.acp.headless import Acp
from trio_swarm.engines.base import (
    Engine,
    Invocation,
    Json,
    Report,
    Setup,
    unsupported,
    unsupported_profile,
)
from trio_swarm.engines.gemini import tools, watch
from trio_swarm.engines.gemini.needs import needs
from trio_swarm.engines.images import Image
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Action, Reason, Usage

# Not auto_edit, which needs a trusted folder and lets web requests through as well.
_MODES = {"ask": "default", "edits": "default", "all": "yolo"}
_SESSION_FLAGS = (
    "--resume",
    "--r",
    "--session-id",
    "--sessionId",
    "--session-file",
    "--sessionFile",
)
_SHORT_RESUME = re.compile(r"-[a-z]*r")  # Short flags can be run together, and into a value.
_LOOSE_FLAG = re.compile(r"-[a-z]*y$|--(yolo|approval-?[mM]ode)")
_ADVICE = re.compile(r"\s*Use --(list-sessions|resume)\b.*")
# Gemini's name for each way to log in, and the variable that holds its address.
_PROVIDERS = {
    "google": ("oauth-personal", "CODE_ASSIST_ENDPOINT"),
    "gemini": ("gemini-api-key", "GOOGLE_GEMINI_BASE_URL"),
    "vertex": ("vertex-ai", "GOOGLE_VERTEX_BASE_URL"),
}
_CREDENTIALS = (
    *("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN", "GEMINI_CLI_AUTH_OVERRIDE"),
    *("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI", "GEMINI_CLI_USE_COMPUTE_ADC"),
    *(address for _, address in _PROVIDERS.values()),
)
# A command's failure comes as an ordinary reply, which begins like this.
_COMMAND_FAILED = re.compile(
    r"Error: |Failed to |Cannot |Usage: |Invalid source|File not found|An unexpected error"
    r"|Checkpoint(ing is not enabled| file is invalid)"
)
_TRUST = "GEMINI_CLI_TRUST_WORKSPACE"
_CANNOT_DENY = "This version of Gemini CLI cannot be made to ask about all that a rule denies."
_UNTRUSTED = "Gemini CLI does not trust this folder. Run `gemini` in it to say that you do."
HOW_TO_LOG_IN = "Run `gemini` and choose a way to log in, or check the key and its billing."


def invoke(setup: Setup) -> Invocation:
    invocation = launch(setup, ["--acp"], "gemini/headless.mjs")
    if setup.permissions == "all":
        # It asks in a folder that it does not trust. But trust lets the folder's own settings
        # run commands, so at the other levels the person's choice stands.
        invocation.env[_TRUST] = setup.env.get(_TRUST, "true")
    return invocation


def launch(setup: Setup, flags: list[str], script: str) -> Invocation:
    """The command line. `script` names the file that Node runs before Gemini starts."""
    short = (arg.partition("=")[0] for arg in setup.args if _SHORT_RESUME.match(arg))
    guards.check_conversation("gemini", setup, guards.UUID, (*_SESSION_FLAGS, *short))
    loose = next(filter(_LOOSE_FLAG.match, setup.args), None)
    if loose and setup.permissions != "all":
        raise guards.loose_flag("gemini", setup, loose)
    # Otherwise the process we watch is only a launcher, and the engine would outlive it.
    env = {**setup.env, "GEMINI_CLI_NO_RELAUNCH": "true", **_account(setup)}
    env["NODE_OPTIONS"] = f"{env.get('NODE_OPTIONS', '')} --import={scripts.url(setup, script)}"
    argv = [*setup.command, *flags, f"--approval-mode={_MODES[setup.permissions]}"]
    if setup.model:
        argv.append(f"--model={setup.model}")
    if setup.config_dir:
        env["GEMINI_CLI_HOME"] = setup.config_dir
    if (is_trusted := trust.of_gemini(setup)) is not None:
        env.setdefault(_TRUST, "true" if is_trusted else "false")
    values = {"signals": setup.signals, "keyVariable": "GEMINI_API_KEY"}
    return Invocation([*argv, *setup.args], env, scripts.files(setup, "gemini", values))


def _account(setup: Setup) -> dict[str, str]:
    """Variables that choose the account. ACP's `authenticate` would rewrite the settings."""
    provider = setup.provider or ("gemini" if setup.key else None)
    if provider is None:
        return {}
    if provider not in _PROVIDERS:
        raise unsupported("gemini", f"provider {provider!r}", f"It has: {', '.join(_PROVIDERS)}.")
    if setup.key and provider != "gemini":
        raise unsupported_profile("gemini", f"key with the provider {provider}")
    login, address = _PROVIDERS[provider]
    # Gemini forgets the override if it takes over 10 s to start. With no address for any other
    # login it then fails, rather than spend from the wrong account.
    env = {other: "unused" for _, other in _PROVIDERS.values() if other != address}
    env["GEMINI_CLI_AUTH_OVERRIDE"] = login
    if setup.key:  # Even when empty, the address keeps a `.env` file from supplying one.
        env |= {"GEMINI_API_KEY": setup.key, address: setup.base_url or ""}
    return env


class Gemini(Acp):
    protocol = "gemini"
    how_to_log_in = HOW_TO_LOG_IN
    authenticates = False  # That would rewrite the person's settings.
    # It stores no command, and takes back a prompt whose reply is cancelled or fails.
    stores_at_once = False

    counts_replies: bool = False
    """Whether it has given the tokens of a finished reply. Some gateways never do."""
    is_counted: bool = False
    """Whether it has done so since the latest of its work."""
    replies: watch.Replies = field(default_factory=watch.Replies)
    is_local: bool = False
    """Whether the prompt may be a command, of which the model has heard nothing."""

    has_deny_rules: bool = False
    mcp_names: list[str] = []

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        dialogue = super().open(setup, report)
        dialogue.has_deny_rules = bool(setup.deny)
        dialogue.mcp_names = list(setup.mcp_servers)
        return dialogue

    @classmethod
    def options_for(cls, setup: Setup) -> dict[str, str]:
        return {}

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        super().prompt(turn, text, report, images)
        self.is_local, self.is_counted, self.replies.trouble = self.may_be_command, False, None

    def read(self, message: Json, report: Report) -> None:
        match message:
            case {"method": "_trio_swarm/watched", "params": {"watched": "untrusted"}}:
                for name in self.mcp_names:
                    report.notice(f"It goes on without the MCP server {name}, since {_UNTRUSTED}")
                self.mcp_names = []
            case {"method": "_trio_swarm/watched", "params": signal}:
                self.replies.hear(signal, report)
                self.hears_reasons = self.replies.is_watched
                if signal["watched"] == "nothing" and self.has_deny_rules:
                    report.refuse(Code.OPTION_UNSUPPORTED, _CANNOT_DENY)
                self.is_local &= signal["watched"] != "request"
                if signal["watched"] == "finished" and self.is_replying:
                    report.conversation(str(self.session))  # It stores a cut reply too.
            case {"params": {"update": {"sessionUpdate": "usage_update"}}}:
                self.counts_replies = self.is_counted = True
            case {"params": {"update": {"sessionUpdate": "agent_message_chunk"} as chunk}}:
                self.is_counted, said = False, titles.text_of(chunk.get("content"))
                if self.is_local and self.replies.is_watched and _COMMAND_FAILED.match(said):
                    self.replies.trouble = Reason(Code.ENGINE_ERROR, said)
            case {"params": {"update": {"toolCallId": _}} | {"toolCall": _}} if self.turn:
                self.is_counted = self.may_be_command = False
                report.conversation(str(self.session))  # It has stored the reply that calls.
        super().read(message, report)

    def join(self, lines: Sequence[Any]) -> Json | None:
        """A command's failure is known by how a chunk starts, so its chunks are read one by one."""
        return None if self.is_local else super().join(lines)

    def action_of(self, call: AcpCall, described: Json, ref: str) -> Action | None:
        """It sends no arguments, but the title of a command is the whole command."""
        call.tool = tools.name_in(described)
        if call.tool == tools.SHELL:
            is_at_top = call.content.startswith("[current working directory ")
            return actions.command(call.tool, described.get("title"), is_at_top and self.cwd)
        if call.tool in tools.WEB:
            return actions.fetch(call.tool)
        return super().action_of(call, described, ref)

    def failure(self, response: Json) -> Reason | None:
        """Also find a refused prompt and a cut reply, after which Gemini ends as usual."""
        if self.replies.is_watched:
            return super().failure(response) or self.replies.take_trouble()
        # Unwatched, the only sign of an early close is that no tokens were counted.
        is_cut = self.counts_replies and not (self.is_counted or self.may_be_command)
        cut = Reason(Code.ENGINE_ERROR, "The model's reply broke off before its end.")
        return super().failure(response) or (cut if is_cut else None)

    def note_success(self, report: Report) -> None:
        if self.is_counted or not self.may_be_command:
            report.conversation(str(self.session))

    def refusal(self, step: str, error: Any) -> SwarmError:
        """Gemini's refusal, without its advice to use flags that we refuse."""
        refusal = super().refusal(step, error)
        return SwarmError(Code(refusal.code), _ADVICE.sub("", refusal.message))

    def tokens(self, counts: dict[str, int]) -> Usage | None:
        """Convert a turn's counts. Gemini leaves thoughts out of the output and the total."""
        if self.replies.is_watched:
            return None  # Each call has been reported.
        made = counts.get("outputTokens", 0) + counts.get("thoughtTokens", 0)
        read = counts.get("cachedReadTokens")
        return Usage(counts.get("inputTokens", 0) - (read or 0), made, read)


ENGINE = Engine(
    name="gemini",
    command=["gemini"],
    install="npm install -g @google/gemini-cli",
    dialogue=Gemini,
    invoke=invoke,
    credentials=_CREDENTIALS,
    needs=needs,
)
