"""How an ACP agent is brought to the point of taking prompts.

initialize ──> session/new ────────────────┬──> set provider, set model ──> ready
           ├─> session/resume ─────────────┤
           └─> session/load ──> drain ... ─┘

An agent that refuses the session for want of a login gets `authenticate` with each of its methods
in turn, until it gives the session.
"""

import re
from typing import Any, ClassVar

from trio_swarm import __version__
from trio_swarm.engines.base import Dialogue, Json, Report, Setup, as_object
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

AUTH_REQUIRED = -32000
_VERSION = 1
# No agent has this method. Its refusal shows that what was printed before it has been read.
_DRAIN = "_trio_swarm/drain"
_REOPENINGS = ("session/resume", "session/load")
OPENINGS = ("session/new", *_REOPENINGS)
_NEEDS_NOBODY = re.compile("key|token|env", re.IGNORECASE)


class Handshake(Dialogue):
    how_to_log_in: ClassVar[str] = "Log in with the agent's own command, or check the key."
    stores_at_once: ClassVar[bool] = True
    """Whether a new session can be resumed. If not, the subclass reports it when it can."""
    authenticates: ClassVar[bool] = True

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
    opening: str = "session/new"
    """The method by which it is to give the session."""
    logins: list[str] = []
    """The ids of its ways to log in that have not been tried."""
    model_name: str | None = None
    """The model that it has said it uses."""
    mcp_servers: list[Json] = []
    takes_images: bool | None = None
    """None for a process whose greeting was read by release 0.1.0."""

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
        if step == "authenticate":
            report.awaits_login(None)
        if (error := response.get("error")) and step != _DRAIN:
            return self._read_error(step, error, report)
        if step == "initialize":
            self._read_greeting(result)
        if step in ("initialize", "authenticate"):
            params: Json = {"cwd": self.cwd, "mcpServers": self.mcp_servers}
            if self.opening in _REOPENINGS:
                params["sessionId"] = self.session
            return self._take_step(self.opening, params, report)
        self.model_name = _model_of(result) or self.model_name
        if step in OPENINGS:
            report.models(_models_in(result))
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

    def _read_error(self, step: str, error: Any, report: Report) -> None:
        refusal = self.refusal(step, error)
        lacks_login = refusal.code == Code.CREDENTIAL_REQUIRED
        if not (lacks_login and self.logins and step in ("authenticate", *OPENINGS)):
            raise refusal
        login = self.logins.pop(0)
        # It may open a browser, and wait for a person who is away.
        report.awaits_login(f"The agent did not finish the login {login!r}.\n{self.how_to_log_in}")
        self._take_step("authenticate", {"methodId": login}, report)

    def _read_greeting(self, greeting: Json) -> None:
        if (version := greeting.get("protocolVersion")) != _VERSION:
            mismatch = f"The agent speaks ACP version {version}, and trio-swarm only {_VERSION}."
            raise SwarmError(Code.ENGINE_DID_NOT_START, mismatch)
        abilities = as_object(greeting.get("agentCapabilities"))
        resumes = as_object(abilities.get("sessionCapabilities")).get("resume") not in (None, False)
        self.resumable = resumes or bool(abilities.get("loadSession"))
        self.takes_images = as_object(abilities.get("promptCapabilities")).get("image") is True
        self.logins = _logins(greeting.get("authMethods")) if self.authenticates else []
        if self.session is not None:
            if not self.resumable:
                lost = "This agent cannot resume a conversation."
                raise SwarmError(Code.CONVERSATION_LOST, lost)
            self.opening = "session/resume" if resumes else "session/load"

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
        if step == "authenticate" or as_object(error).get("code") in (AUTH_REQUIRED, 401):
            return SwarmError(Code.CREDENTIAL_REQUIRED, f"{problem}\n{self.how_to_log_in}")
        if step in _REOPENINGS:  # Agents have no one error for a session that is gone.
            lost = f"The conversation {self.session} could not be loaded: {problem}"
            return SwarmError(Code.CONVERSATION_LOST, lost)
        return SwarmError(Code.ENGINE_DID_NOT_START, f"The agent refused {step}: {problem}")


def _logins(offered: object) -> list[str]:
    """The ids of the ways to log in, with those that need no person first.

    ACP forbids passing one that is run in a terminal to `authenticate`, so those are left out.
    """
    methods = _objects(offered)
    ids = [m["id"] for m in methods if isinstance(m.get("id"), str) and m.get("type") != "terminal"]
    return sorted(ids, key=lambda login: not _NEEDS_NOBODY.search(login))


def _model_of(result: Json) -> str | None:
    options = _objects(result.get("configOptions"))
    named = [o.get("currentValue") for o in options if "model" in (o.get("category"), o.get("id"))]
    named.append(as_object(result.get("models")).get("currentModelId"))
    return next((name for name in named if isinstance(name, str)), None)


def _models_in(result: Json) -> dict[str, str]:
    """The models that a session offers, in either of the forms that ACP has had."""
    named = [
        (choice.get("value"), choice.get("name"))
        for option in _objects(result.get("configOptions"))
        if "model" in (option.get("category"), option.get("id"))
        for choice in _choices(option)
    ]
    older = _objects(as_object(result.get("models")).get("availableModels"))
    named += [(model.get("modelId"), model.get("name")) for model in older]
    return {id_: str(name or id_) for id_, name in named if isinstance(id_, str)}


def _objects(listed: object) -> list[Json]:
    return [*map(as_object, listed)] if isinstance(listed, list) else []


def _choices(option: Json) -> list[Json]:
    """An option's choices, which may be in groups."""
    groups = _objects(option.get("options"))
    return [choice for group in groups for choice in _objects(group.get("options")) or [group]]


def _value_for(name: str, wanted: str, option: Json) -> str:
    """Find the option's value. A model may leave out its provider, if that is current or unique."""
    values = [str(choice.get("value")) for choice in _choices(option)]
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
