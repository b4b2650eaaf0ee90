// The agents, with those who need a person first.

import { arrange, fill, h } from "./dom.js";
import {
  age, asking, cost, hindrance, joined, needsPerson, progress, project, standing,
} from "./wording.js";

const isOneOf = (words) => (agent) => words.includes(standing(agent));

// An agent is in the first group that will have it.
const GROUPS = {
  "Needs you": needsPerson,
  Working: isOneOf(["working", "blocked", "starting"]),
  Waiting: isOneOf(["queued", "held"]),
  Resting: (agent) => agent.state !== "stopped",
  Stopped: () => true,
};

const groupOf = (agent) => Object.keys(GROUPS).find((title) => GROUPS[title](agent));

/** Open requests first, the longest wait on top. Others by their latest news. */
function byUrgency(one, other) {
  const [oneAsks, otherAsks] = [one, other].map(({ requests }) => requests.length > 0);
  const later = new Date(one.active_at) - new Date(other.active_at);
  return otherAsks - oneAsks || (oneAsks ? later : -later);
}

function doing(agent) {
  const { requests, task } = agent;
  if (!requests.length) return agent.attention?.detail ?? hindrance(agent) ?? agent.doing ?? task;
  const more = requests.length > 1 ? ` (and ${requests.length - 1} more)` : "";
  return `${asking(requests[0])}: ${requests[0].title}${more}`;
}

export function badge(agent) {
  const element = h("span.badge", standing(agent));
  element.dataset.status = standing(agent);
  return element;
}

export class AgentList {
  #element;
  #headings = new Map(Object.keys(GROUPS).map((title) => [title, h("h2", title)]));
  #rows = new Map();

  constructor(element) {
    this.#element = element;
  }

  show(agents, chosen) {
    const sorted = [...agents].sort(byUrgency);
    this.#rows = new Map(sorted.map((agent) => [agent.id, this.#row(agent, agent === chosen)]));
    const children = [...this.#headings].flatMap(([title, heading]) => {
      const members = sorted.filter((agent) => groupOf(agent) === title);
      return members.length ? [heading, ...members.map(({ id }) => this.#rows.get(id).link)] : [];
    });
    arrange(this.#element, children);
  }

  #row(agent, isChosen) {
    const href = `#agent=${encodeURIComponent(agent.id)}`;
    const old = this.#rows.get(agent.id);
    const row = { link: old?.link ?? h("a.agent", { href }), agent, since: age(agent.active_at) };
    row.link.ariaCurrent = isChosen ? "page" : null;
    if (old?.agent === agent && old.since === row.since) return row;
    row.link.classList.toggle("urgent", needsPerson(agent));
    fill(
      row.link,
      h("strong.name", agent.name),
      badge(agent),
      h("span.doing", doing(agent)),
      h("span.facts", joined(agent.engine, project(agent), progress(agent), cost(agent.usage))),
      h("span.since", row.since),
    );
    return row;
  }
}
