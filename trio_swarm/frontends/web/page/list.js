// The agents, with those who need a person first.

import { arrange, fill, h, withStatus } from "./dom.js";
import {
  age,
  cost,
  doing,
  isBusy,
  joined,
  lines,
  needsPerson,
  project,
  standing,
} from "./wording.js";

// An agent is in the first group that will have it.
const GROUPS = {
  "Needs you": needsPerson,
  Waiting: (agent) => ["queued", "held", "waiting"].includes(standing(agent)),
  Working: (agent) => isBusy(agent) || agent.state === "starting",
  Resting: (agent) => agent.state !== "stopped",
  Stopped: () => true,
};
const ORDER = ["Needs you", "Working", "Waiting", "Resting", "Stopped"];

/** Open requests first, the longest wait on top. Others by their latest news. */
const byUrgency = (one, other) =>
  other.asks - one.asks || (one.time - other.time) * (one.asks ? 1 : -1);

export const badge = (agent) => withStatus(h("span.badge", standing(agent)), standing(agent));

function workOf({ work }) {
  const isOpen = ["unmerged", "conflicting"].includes(work?.status);
  return isOpen && h(`span.work.${work.status}`, `${work.status} ${lines(work)}`);
}

export class AgentList {
  #element;
  #note;
  #headings = new Map(ORDER.map((title) => [title, h("h2", title)]));
  #rows = new Map();

  constructor(element, note) {
    this.#element = element;
    this.#note = note;
  }

  /** An agent is shown if its row has every word of `filter`. */
  show(agents, chosen, filter) {
    const words = filter.toLowerCase().split(/\s+/);
    this.#rows = new Map(agents.map((agent) => [agent.id, this.#row(agent, agent === chosen)]));
    const rows = [...this.#rows.values()].filter(({ text }) =>
      words.every((it) => text.includes(it)),
    );
    rows.sort(byUrgency);
    const children = [...this.#headings].flatMap(([title, heading]) => {
      const members = rows.filter(({ group }) => group === title);
      return members.length ? [heading, ...members.map(({ link }) => link)] : [];
    });
    arrange(this.#element, children);
    const why = agents.length ? "No agent matches." : "No agents yet. “New task” starts one.";
    fill(this.#note, !rows.length && why);
  }

  focus(id) {
    this.#rows.get(id)?.link.focus();
  }

  #row(agent, isChosen) {
    const old = this.#rows.get(agent.id);
    const row = old?.agent === agent ? old : this.#draw(agent, old?.link);
    const [current, since] = [isChosen ? "page" : null, age(row.time)];
    if (row.link.ariaCurrent !== current) row.link.ariaCurrent = current;
    if (row.since.textContent !== since) row.since.textContent = since;
    return row;
  }

  #draw(agent, link = h("a.agent", { href: `#agent=${encodeURIComponent(agent.id)}` })) {
    const { goal, work } = agent;
    const group = Object.keys(GROUPS).find((title) => GROUPS[title](agent));
    const since = h("span.since");
    const facts = joined(
      goal?.attempt > 1 && `try ${goal.attempt}/${goal.tries}`,
      work?.status === "landed" && goal?.stage !== "landed" && "landed",
      agent.queued && `${agent.queued} queued`,
      agent.engine,
      project(agent),
      cost(agent.usage),
    );
    const parts = [
      h("strong.name", agent.name),
      badge(agent),
      h("span.doing", doing(agent)),
      h("span.facts", workOf(agent), facts),
    ];
    link.classList.toggle("urgent", needsPerson(agent));
    fill(link, parts, since);
    const said = [...parts.map((part) => part.textContent), group, agent.task, agent.scope];
    const [text, time] = [said.join(" ").toLowerCase(), Date.parse(agent.active_at)];
    return { agent, link, since, group, text, time, asks: agent.requests.length > 0 };
  }
}
