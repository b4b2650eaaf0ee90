"""How an ACP agent is brought to the point of taking prompts.

initialize ──> session/new ────────────────┬──> set provider, set model ──> ready
           ├─> session/resume ─────────────┤
           └─> session/load ──> drain ... ─┘
"""

from typing import Any, ClassVar

from trio_swarm import __version__
from trio_swarm.engines.base import Dialogue, Json, Report, Setup, as_object
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

AUTH_REQUIRED = -32000
_VERSION = 1
# No agent has this method. Its refusal shows that what was printed before it has been read.
_DRAIN = "_trio_swarm/drain"
_REOPENINGS = ("session/resume", "session/load")


class Handshake(Dialogue):
    how_to_log_in: ClassVar[str] = "Log in with the agent's own command, or check the key."
    stores_at_once: ClassVar[bool] = True
    """Whether a new session can be resumed. If not, the subclass reports it when it can."""

    cwd: str = ""
    session: str | None = None
    wanted: dict[str, str] = {}
    """The provider and the model, until they are set."""
    resumable: bool = False
    step: str | None = "initialize"
    """The handshake's open request. Its id is `steps`."""
    steps: int = 0
    is_replaying: bool = False
    """Whether history has come since the last drain was sent."""

    @classmethod
    def options_for(cls, setup: Setup) -> dict[str, str]:
        given = {"provider": setup.provider, "model": setup.model}
        return {name: value for name, value in given.items() if value}

    def _greet(self, report: Report) -> None:
        client = {"name": "trio-swarm", "version": __version__}
        hello = {"protocolVersion": _VERSION, "clientCapabilities": {}, "clientInfo": client}
        self._take_step("initialize", hello, report)

    def _go_on(self, step: str, response: Json, report: Report) -> None:
        try:
            self._read_step(step, response, report)
        except SwarmError as error:
            self.step = None
            report.refuse(Code(error.code), error.message)

    def _take_step(self, method: str, params: Json, report: Report) -> None:
        self.step, self.steps = method, self.steps + 1
        send(report, id=self.steps, method=method, params=params)

    def _read_step(self, step: str, response: Json, report: Report) -> None:
        result = as_object(response.get("result"))
        if response.get("error") and step != _DRAIN:
            raise self.refusal(step, response["error"])
        if step == "initialize":
            return self._open_session(result, report)
        if step == "session/new":
            if not isinstance(session := result.get("sessionId"), str):
                raise SwarmError(Code.ENGINE_DID_NOT_START, "The agent's session has no id.")
            self.session = session
        self.is_replaying |= step == "session/load"  # A replay can outlast the reply.
        if self.wanted:
            offered = result.get("configOptions")
            return self._set_option(offered if isinstance(offered, list) else [], report)
        if self.is_replaying:
            self.is_replaying = False
            return self._take_step(_DRAIN, {}, report)
        self.step = None
        if self.stores_at_once:
            report.conversation(str(self.session))
        return report.ready(resumable=self.resumable)

    def _open_session(self, greeting: Json, report: Report) -> None:
        if (version := greeting.get("protocolVersion")) != _VERSION:
            mismatch = f"The agent speaks ACP version {version}, and trio-swarm only {_VERSION}."
            raise SwarmError(Code.ENGINE_DID_NOT_START, mismatch)
        abilities = as_object(greeting.get("agentCapabilities"))
        resumes = as_object(abilities.get("sessionCapabilities")).get("resume") not in (None, False)
        self.resumable = resumes or bool(abilities.get("loadSession"))
        params = {"cwd": self.cwd, "mcpServers": []}
        if self.session is None:
            self._take_step("session/new", params, report)
        elif self.resumable:
            method = "session/resume" if resumes else "session/load"
            self._take_step(method, params | {"sessionId": self.session}, report)
        else:
            raise SwarmError(Code.CONVERSATION_LOST, "This agent cannot resume a conversation.")

    def _set_option(self, offered: list[Any], report: Report) -> None:
        options = {o.get(key): o for key in ("category", "id") for o in map(as_object, offered)}
        if "provider" in self.wanted and "provider" not in options and "model" in self.wanted:
            self.wanted = {"model": f"{self.wanted['provider']}/{self.wanted['model']}"}
        name = "provider" if "provider" in self.wanted else "model"
        if name not in options:
            raise SwarmError(Code.OPTION_UNSUPPORTED, f"This agent offers no choice of {name}.")
        value = _value_for(name, self.wanted.pop(name), options[name])
        params = {"sessionId": self.session, "configId": options[name].get("id"), "value": value}
        self._take_step("session/set_config_option", params, report)

    def refusal(self, step: str, error: Any) -> SwarmError:
        problem = problem_of(error)
        if as_object(error).get("code") in (AUTH_REQUIRED, 401):
            return SwarmError(Code.CREDENTIAL_REQUIRED, f"{problem}\n{self.how_to_log_in}")
        if step in _REOPENINGS:  # Agents have no one error for a session that is gone.
            lost = f"The conversation {self.session} could not be loaded: {problem}"
            return SwarmError(Code.CONVERSATION_LOST, lost)
        return SwarmError(Code.ENGINE_DID_NOT_START, f"The agent refused {step}: {problem}")


def _value_for(name: str, wanted: str, option: Json) -> str:
    """A model's name need not begin with its provider if that is the current or the only one."""
    listed = option.get("options")
    groups = map(as_object, listed if isinstance(listed, list) else ())
    values = [str(as_object(o).get("value")) for g in groups for o in g.get("options") or [g]]
    current = str(option.get("currentValue")).partition("/")[0]
    elsewhere = [value for value in values if value.partition("/")[2] == wanted]
    for value in (wanted, f"{current}/{wanted}", *(elsewhere if len(elsewhere) == 1 else ())):
        if value in values:
            return value
    hint = f" Choose from: {', '.join(elsewhere)}." if elsewhere else suggestion(wanted, values)
    raise SwarmError(Code.OPTION_UNSUPPORTED, f"This agent offers no {name} {wanted!r}.{hint}")


def problem_of(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)
    data = error.get("data")
    more = (data.get("details") or data.get("message")) if isinstance(data, dict) else data
    return ": ".join(str(part) for part in (error.get("message"), more) if part) or str(error)


def send(report: Report, **message: Any) -> None:
    report.send({"jsonrpc": "2.0", **message})
