// What runs in Gemini CLI's process before it starts. watch.py says why, and reads what this tells.

import { readFileSync, realpathSync } from "node:fs";
import { pathToFileURL } from "node:url";

const TOLD = /^(retry|finished|invalid_stream|agent_execution_(stopped|blocked))$/;

// Call `watcher` with the result and the arguments of each call. Nothing it throws reaches Gemini.
export function after(owner, name, watcher) {
  const real = owner[name];
  if (typeof real !== "function") throw new Error(`it has no ${name}`);
  owner[name] = function (...args) {
    const result = real.apply(this, args);
    try {
      watcher.call(this, result, ...args);
    } catch {}
    return result;
  };
}

// The name of its core library changes with each build.
function importCore() {
  const entry = pathToFileURL(realpathSync(process.argv[1]));
  const library = /import\("(\.\/dist-\w+\.js)"\)/.exec(readFileSync(entry, "utf8"))[1];
  return import(new URL(library, entry));
}

function reportReplies(core, tell) {
  const told = new WeakSet(); // One stream hands on the events of another.
  let latest;
  after(core.GeminiClient.prototype, "sendMessageStream", (stream, request, _, id, __, shown) => {
    const isFirst = id !== latest;
    latest = id;
    tell({ watched: "request", isFirst });
    const report = ({ done, value: event }) => {
      if (done || !TOLD.test(event.type) || told.has(event)) return;
      told.add(event);
      const isRefusal = isFirst && event.type.startsWith("agent_");
      const prompt = isRefusal ? core.partToString(shown ?? request) : undefined;
      tell({ watched: event.type, why: event.value?.reason ?? event.value?.message, prompt });
    };
    after(stream, "next", (step) => step.then(report).catch(() => {}));
  });
  after(core.uiTelemetryService, "addEvent", (_, { model, usage }) => {
    if (usage) tell({ watched: "usage", model, usage });
  });
}

// When its retries of a 429 or a 500 are used up, its interface begins them again, for ever.
function stopEndlessRetries(core) {
  after(core.Config.prototype, "setFallbackModelHandler", function (_, decide) {
    this.fallbackModelHandler = async (failed, fallback, error) => {
      const choice = await decide(failed, fallback, error);
      const wasUnasked = failed === fallback && !this.getQuotaErrorOccurred();
      return choice === "retry_once" && wasUnasked ? "stop" : choice;
    };
  });
}

// Commands that it takes for harmless would run unasked, and `uniq IN OUT` is one of them.
function askAboutEveryCommand(core) {
  const policy = core.PolicyEngine.prototype;
  const guess = policy.applyShellHeuristics;
  policy.applyShellHeuristics = async function (command, ruled, ...rest) {
    const guessed = await guess.call(this, command, ruled, ...rest);
    return guessed === core.PolicyDecision.ALLOW ? ruled : guessed;
  };
}

export async function watchGemini(tell, adjustments = []) {
  // Left to itself on SIGTERM, Gemini kills its tool, goes back to the model, and may end the turn
  // as if it had finished.
  process.on("SIGTERM", () => process.exit(143));
  process.on("SIGHUP", () => process.exit(129));
  // Or every Node program that a tool starts would load this too.
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS ?? "").replace(/ --import=file:\S+$/, "");
  try {
    const core = await importCore();
    reportReplies(core, tell);
    stopEndlessRetries(core);
    askAboutEveryCommand(core);
    for (const adjust of adjustments) adjust(core);
    tell({ watched: "all" });
  } catch (error) {
    tell({ watched: "nothing", why: error.message });
  }
}
