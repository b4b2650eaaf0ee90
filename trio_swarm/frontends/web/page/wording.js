// Short phrases for records' fields.

import { hostName } from "./place.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: that is what it looks for.
const COLOURS = /\x1b\[[\d;]*[mK]/g;
const UNITS = { d: 86400, h: 3600, m: 60 };

/** For the machine that serves the page. */
export const command = (words) => `swarm ${hostName ? `--host ${hostName} ` : ""}${words}`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function duration(from, to) {
  const seconds = Math.max((new Date(to) - new Date(from)) / 1000, 0);
  for (const [unit, size] of Object.entries(UNITS)) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size)}${unit}`;
  }
  return `${seconds < 10 ? seconds.toFixed(1) : Math.floor(seconds)}s`;
}

export function age(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)}${unit}` : "now";
}

export function cost(usage) {
  const dollars = usage?.cost_usd;
  const mark = usage?.estimated_usd ? "~" : "";
  return dollars ? `${mark}$${dollars.toFixed(dollars < 0.1 ? 4 : 2)}` : "";
}

/** A worktree's own folder means nothing to a person. */
export const project = ({ repository, cwd }) =>
  (repository ?? cwd).split("/").findLast(Boolean) ?? "/";

export const asking = (request) => (request.kind === "question" ? "Asks" : "Needs approval");

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const withoutColours = (text) => text.replace(COLOURS, "");

export const firstLine = (text) => text.trim().split("\n", 1)[0];

export const lines = ({ insertions, deletions }) => `+${insertions} −${deletions}`;

export const size = (change) => `${counted(change.files_changed, "file")}, ${lines(change)}`;

export const isBusy = ({ phase }) => ["working", "blocked", "queued"].includes(phase);

/** Whether a turn is running, and not only a check. */
export const isWorking = ({ phase, current_turn, goal }) =>
  ["working", "blocked"].includes(phase) && current_turn && (!goal || goal.stage === "working");

/** One word for an agent: that of its process when that is the news, or else that of its work. */
export function standing({ archived, state, phase, requests, queued, goal }) {
  if (archived) return "archived";
  if (requests.length) return "blocked";
  if (state === "held" || (state === "detached" && queued)) return state;
  if (goal && goal.stage !== "working") return goal.stage;
  return ["failed", "stopped", "starting"].includes(state) ? state : phase;
}

export const stage = ({ stage, attempt, tries }) =>
  attempt > 1 ? `${stage}, try ${attempt}/${tries}` : stage;

export const needsPerson = (agent) => Boolean(agent.attention);

/** Why it is not working, if it has been asked to. */
export function hindrance(agent) {
  const { goal } = agent;
  if (agent.reason) return agent.reason.detail;
  if (standing(agent) === "detached") return agent.attention?.detail;
  if (goal?.reason && !goal.outcome) return goal.reason.detail;
  if (goal?.stage === "waiting") {
    const { after, at, reason } = goal;
    const until = at && `until ${new Date(at).toLocaleString()}`;
    return reason?.detail ?? joined("Waiting", after.length && `for ${after.join(", ")}`, until);
  }
  const waits = agent.state === "asleep" && agent.phase === "queued";
  return waits ? "Waiting for a place under limits.max_working." : null;
}

/** What it is doing or, if its work went wrong, why. */
export function doing(agent) {
  const { requests, goal } = agent;
  if (requests.length) {
    const more = requests.length > 1 ? ` (and ${requests.length - 1} more)` : "";
    return `${asking(requests[0])}: ${requests[0].title.replaceAll(`${agent.cwd}/`, "")}${more}`;
  }
  const failure = agent.attention ?? (isBusy(agent) ? null : goal ? goal.reason : agent.failure);
  if (!failure) return hindrance(agent) ?? agent.doing ?? agent.task;
  // The first line says what failed, and the last one often says why.
  const said = withoutColours(failure.detail)
    .trim()
    .split(/[\r\n]+/);
  return said.length > 1 ? `${said[0]} ${said.at(-1)}` : said[0];
}
