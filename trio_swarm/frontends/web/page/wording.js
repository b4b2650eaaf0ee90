// Short phrases for records' fields.

const UNITS = { d: 86400, h: 3600, m: 60 };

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
  return dollars ? `$${dollars.toFixed(dollars < 0.1 ? 4 : 2)}` : "";
}

export const project = (agent) => agent.cwd.split("/").findLast(Boolean) ?? "/";

export const asking = (request) => (request.kind === "question" ? "Asks" : "Needs approval");

/** One word for an agent: that of its process when that is the news, or else that of its work. */
export function standing({ state, phase, requests }) {
  if (requests.length) return "blocked";
  return ["held", "failed", "stopped", "starting"].includes(state) ? state : phase;
}

export const needsPerson = ({ requests, state }) =>
  requests.length > 0 || state === "held" || state === "failed";
