"""The extension that gives pi what it lacks: approvals, and an account for one launch.

Headless, it speaks through pi's dialogs, under the name CHANNEL, in JSON:

    status  {"event": "loaded", "version", "session", "stored"}   at each session's start
            {"event": "unloaded"}                                 at its end
            {"event": "unblocked"}                                no dialog is waiting any more
    input   {"tool", "input"}, answered by {"allow", "always", "reason"}
"""

import json

from trio_swarm.engines.base import GATEWAY_KEY, Setup
from trio_swarm.engines.guards import GUARDED

CHANNEL = "trio-swarm"
# A name of its own, because a stored login beats a key given to a provider that pi knows.
PROVIDER = "trio-swarm"

_SOURCE = r"""
import { existsSync, lstatSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

const READING = ["read", "grep", "find", "ls", "tool_search"];
const EDITING = ["edit", "write"];

// What pi's editing tools make of a path.
function target(given, cwd) {
  let path = given.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ").replace(/^@/, "");
  if (path === "~" || path.startsWith("~/")) path = join(homedir(), path.slice(1));
  else if (path.startsWith("file://")) path = fileURLToPath(path);
  return resolve(cwd, path);
}

// The file need not exist yet. A link that leads nowhere throws.
function real(path) {
  if (lstatSync(path, { throwIfNoEntry: false })) return realpathSync.native(path);
  return join(real(dirname(path)), basename(path));
}

// A guarded name may be a link, or be where one leads.
function isFreeToEdit(given, cwd) {
  const isGuarded = (name) => SETUP.guarded.includes(name.toUpperCase().toLowerCase());
  try {
    const path = target(given, cwd);
    const steps = relative(real(SETUP.cwd), real(path)).split(sep);
    return steps[0] !== ".." && ![...steps, ...relative(cwd, path).split(sep)].some(isGuarded);
  } catch {
    return false;
  }
}

function guardTools(pi) {
  let mayEdit = SETUP.permissions === "edits";
  // pi blocks the tool if this throws.
  pi.on("tool_call", async ({ toolName: tool, input }, ctx) => {
    // Another extension may have put any tool under a familiar name.
    const source = pi.getAllTools().find(({ name }) => name === tool)?.sourceInfo?.source;
    const isOneOf = (names) => source === "builtin" && names.includes(tool);
    const isEdit = isOneOf(EDITING) && isFreeToEdit(input.path, ctx.cwd);
    if (isOneOf(READING) || (isEdit && mayEdit)) return undefined;

    const answer = await askApproval(ctx, { tool, input }, isEdit);
    if (answer.allow !== true) return { block: true, reason: answer.reason ?? "Not approved." };
    mayEdit ||= isEdit && answer.always;
    return undefined;
  });
}

async function addAccount(pi, { name, key, provider, model, baseUrl }) {
  const id = model.replace(/:(off|minimal|low|medium|high|xhigh|max)$/, "");
  const { getBuiltinModels } = await import("@earendil-works/pi-ai/providers/all");
  const catalog = provider ? getBuiltinModels(provider) : [];
  const unlisted = {
    id,
    name: id,
    api: catalog[0]?.api ?? "openai-completions",
    baseUrl: catalog[0]?.baseUrl,
    reasoning: id !== model,
    input: ["text"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: 128000,
    maxTokens: 16384,
  };
  const chosen = catalog.find((listed) => listed.id === id) ?? unlisted;
  baseUrl ??= chosen.baseUrl;
  const models = [{ ...chosen, provider: name, baseUrl }];
  pi.registerProvider(name, { baseUrl, apiKey: `$${key}`, api: chosen.api, models });
}

export default async function (pi) {
  // The oldest versions have another package name.
  const { VERSION: version } = await import("@earendil-works/pi-coding-agent").catch(() => ({}));
  if (SETUP.permissions !== "all") guardTools(pi);
  if (SETUP.account) await addAccount(pi, SETUP.account);
  reportEvents(pi, version);
}
"""

_HEADLESS = r"""
async function askApproval(ctx, call) {
  const reply = await ctx.ui.input(SETUP.channel, JSON.stringify(call), { signal: ctx.signal });
  return JSON.parse(reply ?? "{}");
}

function reportEvents(pi, version) {
  const tell = (ctx, news) => ctx.ui.setStatus(SETUP.channel, JSON.stringify(news));
  pi.on("session_start", (_, ctx) => {
    const session = ctx.sessionManager.getSessionId();
    const stored = existsSync(ctx.sessionManager.getSessionFile() ?? "");
    tell(ctx, { event: "loaded", version, session, stored });
  });
  pi.on("session_shutdown", (_, ctx) => tell(ctx, { event: "unloaded" }));
  pi.on("ui_prompt_end", (_, ctx) => tell(ctx, { event: "unblocked" }));
}
"""


def source(setup: Setup, voice: str = _HEADLESS) -> str:
    """It names the variable that holds the key, and never the key.

    `voice` defines `askApproval` and `reportEvents`.
    """
    account = {
        "name": PROVIDER,
        "key": GATEWAY_KEY,
        "provider": setup.provider,
        "model": setup.model,
    }
    values = {
        "channel": CHANNEL,
        "cwd": setup.cwd,
        "guarded": GUARDED,
        "permissions": setup.permissions,
        "account": account | {"baseUrl": setup.base_url} if setup.key else None,
    }
    return f"const SETUP = {json.dumps(values)};\n{_SOURCE}{voice}"
