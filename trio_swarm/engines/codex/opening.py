"""The request that opens a thread of headless Codex, and the settings that go with it."""

import re

from trio_swarm.engines.base import Json, Setup
from trio_swarm.engines.codex import asking
from trio_swarm.engines.codex.launch import provider_of


def request_for(setup: Setup) -> Json:
    params: Json = {
        # Under any other policy, whatever the sandbox permits is done unasked, `rm` included.
        "approvalPolicy": "never" if setup.permissions == "all" else "untrusted",
        "approvalsReviewer": "user",
        "model": setup.model,
        "modelProvider": provider_of(setup),
        # Or a steer would cut the reply out of the history, and leave a command running.
        "config": {"features.instant_interrupt": False},
    }
    for name, server in setup.mcp_table.items():
        asks = {} if setup.permissions == "all" else {asking.MODE: "prompt"}
        params["config"][f"mcp_servers.{name}"] = server | asks
    if setup.is_sandboxed:  # Inside ours, its own could neither commit nor reach the allowed hosts.
        params["sandbox"] = "danger-full-access"
    if setup.conversation is None:
        # Given a `cwd` here, Codex marks that folder as trusted in the person's config.toml.
        return {"id": "open", "method": "thread/start", "params": params}
    params |= {"threadId": setup.conversation, "cwd": setup.cwd, "excludeTurns": True}
    return {"id": "open", "method": "thread/resume", "params": params}


def adapted(request: Json, theirs: Json, denied_tools: str | None) -> Json:
    """The request, given the person's settings. There is no sandbox, unless they set one."""
    params = dict(request["params"])
    if theirs and not (theirs.get("sandbox_mode") or theirs.get("default_permissions")):
        params["sandbox"] = "danger-full-access"
    if params["approvalPolicy"] != "never":
        # With a terminal, whatever is typed into a shell that was allowed would run unasked.
        no_input = {"features.unified_exec_tty": False}
        ours = asking.overrides([theirs], also_allowed=denied_tools is not None) | no_input
        if denied_tools and re.match(denied_tools, "web_search"):
            ours["web_search"] = "disabled"  # The model's host runs it, so nothing could ask.
        params["config"] = params.get("config", {}) | ours
    return request | {"params": params}
