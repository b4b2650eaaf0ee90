// Short phrases for records' fields.

import { hostName } from "./place.js";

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

/** One word for an agent: that of its process when that is the news, or else that of its work. */
export function standing({ state, phase, requests, queued, goal }) {
  if (requests.length) return "blocked";
  if (state === "detached" && queued) return state;
  if (goal && state !== "held" && goal.stage !== "working") return phase;
  return ["held", "failed", "stopped", "starting"].includes(state) ? state : phase;
}

export const needsPerson = (agent) => Boolean(agent.attention);

/** Why it is not working, if it has been asked to. */
export function hindrance(agent) {
  if (agent.reason) return agent.reason.detail;
  if (standing(agent) === "detached") return agent.attention?.detail;
  if (agent.goal?.stage === "waiting") {
    const { after, at, reason } = agent.goal;
    const until = at && `until ${new Date(at).toLocaleString()}`;
    return reason?.detail ?? joined("Waiting", after.length && `for ${after.join(", ")}`, until);
  }
  const waits = agent.state === "asleep" && agent.phase === "queued";
  return waits ? "Waiting for a place under limits.max_working." : null;
}

/** How far its goal has come, and what has become of its change. */
export function progress({ goal, work }) {
  const tries = goal?.attempt > 1 ? `, try ${goal.attempt}/${goal.tries}` : "";
  const hasChange = work && work.status !== "unchanged";
  const change = hasChange && `${work.status} +${work.insertions} -${work.deletions}`;
  return joined(goal && goal.stage !== work?.status && goal.stage + tries, change);
}
