"""The command line and the environment of Codex, headless or in a pane."""

import json
import posixpath

from trio_swarm.engines import guards, trust
from trio_swarm.engines.base import GATEWAY_KEY, Invocation, Setup, unsupported_profile
from trio_swarm.engines.codex import own_rules

_GATEWAY = "trio_swarm"
_VENDOR_URL = "https://api.openai.com/v1"
CREDENTIALS = ("OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_BASE_URL")


def invoke(setup: Setup) -> Invocation:
    own_rules.check_none_hides_denied(setup)
    return launch(setup, ["app-server"])


def launch(setup: Setup, words: list[str]) -> Invocation:
    """The command line that runs Codex with `words`, on the account that the profile names."""
    guards.check_conversation("codex", setup, guards.UUID)  # Its server has no flag for one.
    env, argv = dict(setup.env), [*setup.command, *words]
    if setup.config_dir:
        env["CODEX_HOME"] = setup.config_dir
    if setup.is_sandboxed and setup.original and setup.repository and trust.of_codex(setup):
        top = posixpath.join(setup.cwd, posixpath.relpath(setup.repository, setup.original))
        named = json.dumps(posixpath.normpath(top), ensure_ascii=False)
        argv += ["-c", f'projects={{{named}={{trust_level="trusted"}}}}']
    if setup.key:
        if setup.provider not in (None, "openai"):
            raise unsupported_profile("codex", f"key with the provider {setup.provider}")
        env[GATEWAY_KEY] = setup.key
        url = json.dumps(setup.base_url or _VENDOR_URL, ensure_ascii=False)
        gateway = f'name="{_GATEWAY}",base_url={url},env_key="{GATEWAY_KEY}",wire_api="responses"'
        argv += ["-c", f"model_providers.{_GATEWAY}={{{gateway}}}"]
        # Blanked for tools, since an `exclude` list would replace the person's own.
        argv += ["-c", f'shell_environment_policy.set.{GATEWAY_KEY}=""']
    return Invocation([*argv, *setup.args], env)


def provider_of(setup: Setup) -> str | None:
    return _GATEWAY if setup.key else setup.provider
