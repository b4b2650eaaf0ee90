"""The hosts of the model vendors that an engine knows without being given an address."""

import re
from collections.abc import Iterable, Mapping

from trio_swarm.engines.needs import hosts_of

ANTHROPIC = ("api.anthropic.com", "platform.claude.com")
OPENAI = ("api.openai.com", "chatgpt.com", "auth.openai.com")
GOOGLE_LOGIN = "oauth2.googleapis.com"
GEMINI = ("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", GOOGLE_LOGIN)

# By the first word of a provider's name, or of the variable that holds its key.
_BY_NAME = {
    "anthropic": ANTHROPIC,
    "openai": OPENAI,
    "google": GEMINI,
    "gemini": GEMINI,
    "github": ("*.githubcopilot.com", "api.github.com"),  # The latter renews its token.
    "copilot": ("*.githubcopilot.com", "api.github.com"),
    "baseten": ("inference.baseten.co",),
    "cerebras": ("api.cerebras.ai",),
    "deepseek": ("api.deepseek.com",),
    "fireworks": ("api.fireworks.ai",),
    "groq": ("api.groq.com",),
    "huggingface": ("router.huggingface.co",),
    "kimi": ("api.kimi.com",),
    "minimax": ("api.minimax.io", "api.minimaxi.com"),
    "mistral": ("api.mistral.ai",),
    "moonshot": ("api.moonshot.ai", "api.moonshot.cn"),
    "moonshotai": ("api.moonshot.ai", "api.moonshot.cn"),
    "nvidia": ("integrate.api.nvidia.com",),
    "opencode": ("opencode.ai",),
    "openrouter": ("openrouter.ai",),
    "together": ("api.together.ai", "api.together.xyz"),
    "vercel": ("ai-gateway.vercel.sh",),
    "xai": ("api.x.ai", "auth.x.ai"),
    "zai": ("api.z.ai", "open.bigmodel.cn"),
}
_REGION = re.compile(r"[a-z0-9-]+")


def named(providers: Iterable[str | None], env: Mapping[str, str]) -> list[str]:
    """Return the hosts of these providers, or of the variables that hold their keys."""
    found: list[str] = []
    for name in (name.lower() for name in providers if name):
        if "bedrock" in name:
            found += bedrock(env)
        elif "vertex" in name:
            found += vertex(env)
        else:
            found += _BY_NAME.get(re.split(r"[-_/]", name)[0], ())
    return found


def with_a_key(env: Mapping[str, str], variables: Iterable[str]) -> list[str]:
    """Return the hosts of the vendors for which one of these variables is set."""
    given = [name for name in variables if env.get(name)]
    addresses = (env.get(f"{name.partition('_')[0]}_BASE_URL") for name in given)
    return [*named(given, env), *hosts_of(addresses)]


def bedrock(env: Mapping[str, str]) -> list[str]:
    region = _region(env, ("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1")
    return [f"{service}.{region}.amazonaws.com" for service in ("bedrock-runtime", "bedrock")]


def vertex(env: Mapping[str, str]) -> list[str]:
    region = _region(env, ("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"), "us-east5")
    return ["aiplatform.googleapis.com", f"{region}-aiplatform.googleapis.com", GOOGLE_LOGIN]


def _region(env: Mapping[str, str], names: Iterable[str], usual: str) -> str:
    return next((env[name] for name in names if _REGION.fullmatch(env.get(name, ""))), usual)
