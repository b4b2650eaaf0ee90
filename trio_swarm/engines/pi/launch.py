"""pi's command line and environment."""

from trio_swarm.engines import guards, trust
from trio_swarm.engines.base import (
    GATEWAY_KEY,
    Invocation,
    Setup,
    unsupported,
    unsupported_profile,
)
from trio_swarm.engines.pi import extension as pi_extension

_SESSION_FLAGS = (
    *("--session", "--session-id", "--no-session", "--fork"),
    *("--continue", "-c", "--resume", "-r"),
)
# Not only a UUID: a person may name a session, and --session-id finds only an exact match.
_SESSION_ID = r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?"
_ACCOUNT_FLAGS = ("--provider", "--api-key")
_KEYED_PROVIDERS = ("anthropic", "openai", "google")
# Not the general AWS keys or HF_TOKEN, which the agent's commands may need.
CREDENTIALS = (
    *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN", "ANTHROPIC_IDENTITY_TOKEN_FILE"),
    *("AWS_BEARER_TOKEN_BEDROCK", "COPILOT_GITHUB_TOKEN"),
    *(
        f"{vendor}_API_KEY"
        for vendor in """
            AI_GATEWAY ANTHROPIC ANT_LING AZURE_OPENAI BASETEN CEREBRAS CLOUDFLARE DEEPSEEK
            FIREWORKS GEMINI GOOGLE_CLOUD GROQ KIMI META MINIMAX MINIMAX_CN MISTRAL MOONSHOT NVIDIA
            OPENAI OPENCODE OPENROUTER QWEN_TOKEN_PLAN QWEN_TOKEN_PLAN_CN QWEN_TOKEN_PLAN_INDIVIDUAL
            QWEN_TOKEN_PLAN_INDIVIDUAL_CN QWEN_TOKEN_PLAN_TEAM QWEN_TOKEN_PLAN_TEAM_CN RADIUS
            TOGETHER TYPESAFE XAI XIAOMI XIAOMI_TOKEN_PLAN_AMS XIAOMI_TOKEN_PLAN_CN
            XIAOMI_TOKEN_PLAN_SGP ZAI ZAI_CODING_CN
        """.split()  # noqa: SIM905
    ),
)


def invoke(setup: Setup) -> Invocation:
    return launch(setup, is_headless=True)


def launch(setup: Setup, *, is_headless: bool) -> Invocation:
    _check(setup)
    env = dict(setup.env)
    flags = ["--mode", "rpc"] if is_headless else []
    argv = [*setup.command, *flags, "--extension", f"{setup.folder}/{pi_extension.FILE}"]
    if provider := pi_extension.PROVIDER if setup.key else setup.provider:
        argv += ["--provider", provider]
    if setup.model:
        argv += ["--model", setup.model]
    if setup.conversation:
        # Not --session, which takes our first line as the answer to "Fork this session?" when
        # the conversation is another folder's.
        argv += ["--session-id", setup.conversation]
    if (is_trusted := trust.of_pi(setup)) is not None:  # A flag of the person's is later, and wins.
        argv.append("--approve" if is_trusted else "--no-approve")
    if setup.config_dir:
        env["PI_CODING_AGENT_DIR"] = setup.config_dir
    if setup.key:
        env[GATEWAY_KEY] = setup.key
    return Invocation([*argv, *setup.args], env, pi_extension.files(setup, is_headless=is_headless))


def _check(setup: Setup) -> None:
    guards.check_conversation("pi", setup, _SESSION_ID, _SESSION_FLAGS)
    for arg in setup.args:
        if setup.key and arg in _ACCOUNT_FLAGS:
            raise unsupported("pi", f"room for {arg} beside a profile's key")
    if (setup.key or setup.provider) and not setup.model:
        raise unsupported("pi", "default model for a provider or a key", "Name one with --model.")
    if setup.key and setup.provider not in (None, *_KEYED_PROVIDERS):
        raise unsupported_profile("pi", f"key with the provider {setup.provider}")
    if setup.key and not (setup.base_url or setup.provider):
        raise unsupported_profile("pi", "key with neither a base_url nor --provider")
