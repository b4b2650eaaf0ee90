// The extension that gives pi what it lacks: approvals, and an account for one launch.
// Only this file may import pi's own packages. extension.py says why.

import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isDenied } from "../denials.mjs";
import { mayEdit } from "../guards.mjs";
import { SETUP } from "../setup.mjs";
import * as headless from "./headless.mjs";
import * as tui from "./tui.mjs";

const { askApproval, reportEvents } = SETUP.pane ? tui : headless;

const READING = ["read", "grep", "find", "ls", "tool_search"];
const EDITING = ["edit", "write"];

// Every file that pi's editing tools may take a path to mean. Versions before 1.11 drop a leading
// `@` and make all spaces plain. `edit` also tries the ways in which macOS spells an existing name.
function targets(given, cwd) {
  const plain = (path) => path.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ");
  const decoded = (path) => (path.startsWith("file://") ? fileURLToPath(path) : path);
  const placed = (path) => resolve(cwd, /^~($|\/)/.test(path) ? homedir() + path.slice(1) : path);
  const variants = (path) => [
    path.replace(/ (AM|PM)\./gi, "\u202F$1."),
    ...[path, path.normalize("NFD")].flatMap((form) => [form, form.replaceAll("'", "\u2019")]),
  ];
  const spellings = [given, plain(given).replace(/^@/, "")].map(decoded);
  const others = [...spellings, plain(spellings[0])].flatMap(variants).map(placed);
  return [...spellings.map(placed), ...others.filter(existsSync)];
}

// None if they cannot be told.
function editedPaths(given, cwd) {
  try {
    return [...new Set(targets(given, cwd))];
  } catch {
    return [];
  }
}

function isFreeToEdit(paths) {
  try {
    return paths.length > 0 && paths.every((path) => mayEdit(path, SETUP.cwd));
  } catch {
    return false;
  }
}

function guardTools(pi) {
  let allowsEdits = SETUP.permissions === "edits";
  // pi blocks the tool if this throws.
  pi.on("tool_call", async ({ toolName: tool, input }, ctx) => {
    // Another extension may have put any tool under a familiar name.
    const source = pi.getAllTools().find(({ name }) => name === tool)?.sourceInfo?.source;
    const isBuiltIn = source === "builtin";
    const isOneOf = (names) => isBuiltIn && names.includes(tool);
    const paths = isOneOf(EDITING) ? editedPaths(input.path, ctx.cwd) : [];
    const isEdit = isFreeToEdit(paths);
    if (!isDenied(tool) && (isOneOf(READING) || (isEdit && allowsEdits))) return undefined;

    const call = { tool, input, isBuiltIn, paths, cwd: ctx.cwd };
    const answer = await askApproval(ctx, call, isEdit);
    if (answer.allow !== true) return { block: true, reason: answer.reason ?? "Not approved." };
    allowsEdits ||= isEdit && answer.always;
    return undefined;
  });
}

async function addAccount(pi, { name, key, provider, model, baseUrl }) {
  const id = model.replace(/:(off|minimal|low|medium|high|xhigh|max)$/, "");
  // biome-ignore lint/correctness/noUnresolvedImports: pi provides it.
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
  // Nothing is known of such a model, so the person who sends it an image is believed.
  pi.on("context", ({ messages }, { model: used }) => {
    const isOurs = chosen === unlisted && used?.provider === name;
    if (isOurs && messages.some(headless.hasUsersImage)) used.input = ["text", "image"];
  });
}

// Of each folder above its own, pi reads the first of these files.
const INSTRUCTION_FILES = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];

function addInstructions(pi, folders) {
  const files = folders
    .map((folder) => INSTRUCTION_FILES.map((name) => resolve(folder, name)).find(existsSync))
    .filter(Boolean)
    .map((path) => ({ path, content: readFileSync(path, "utf8") }));
  pi.on("before_agent_start", ({ systemPromptOptions: { contextFiles } }) => {
    contextFiles.unshift(...files.filter(({ path }) => !contextFiles.some((it) => it.path === path)));
  });
}

export default async function (pi) {
  // The oldest versions have another package name.
  // biome-ignore lint/correctness/noUnresolvedImports: pi provides it.
  const host = await import("@earendil-works/pi-coding-agent").catch(() => ({}));
  if (SETUP.permissions !== "all") guardTools(pi);
  if (SETUP.account) await addAccount(pi, SETUP.account);
  if (SETUP.instructions.length) addInstructions(pi, SETUP.instructions);
  for (const [name, server] of Object.entries(SETUP.mcpServers)) {
    pi.registerMcpServer(name, { ...server, exposure: "direct" });
  }
  reportEvents(pi, host);
}
