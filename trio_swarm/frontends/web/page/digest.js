// What happened while the person was away, in the sections that `swarm digest` has.

import { fill, h, inParts } from "./dom.js";
import { Header } from "./header.js";
import { withoutColours } from "./wording.js";

const PERIODS = { 1: "Last hour", 12: "Last 12 hours", 24: "Last day", 168: "Last week" };
const ITEMS_AT_FIRST = 50;

export class DigestView {
  #link;
  #isOutdated = true;
  #period = h("select", { ariaLabel: "Period", onchange: () => this.#read() });
  #header = new Header("Digest", this.#period);
  #totals = h("p.totals", { role: "status" });
  #sections = h("div");
  #page = h("div.scrolls.page.digest", { tabIndex: 0 }, this.#totals, this.#sections);
  element = h("article", this.#header.element, this.#page);

  constructor(link) {
    this.#link = link;
    fill(
      this.#period,
      Object.entries(PERIODS).map(([value, words]) => h("option", { value }, words)),
    );
    this.#period.value = "24";
  }

  update({ othersWaiting }) {
    this.#header.update(othersWaiting);
    if (this.#isOutdated && this.#link.isUp) this.#read();
  }

  close() {}

  async #read() {
    const hours = this.#period.value;
    const since = new Date(Date.now() - hours * 3_600_000).toISOString();
    this.#isOutdated = false;
    fill(this.#totals, "Loading…");
    fill(this.#sections);
    try {
      const { totals, remarks, sections } = await this.#link.call("page.digest", { since });
      if (hours !== this.#period.value) return;
      fill(this.#totals, totals[0].toUpperCase() + totals.slice(1));
      fill(
        this.#sections,
        sections.map(drawSection),
        remarks.map((it) => h("p.notice", it)),
      );
    } catch (error) {
      this.#isOutdated = error.isLost;
      fill(this.#totals, error.message);
    }
  }
}

function drawSection({ title, tone, items }) {
  const section = h("section", h(`h2.${tone}`, title));
  inParts(section, items, drawItem, ITEMS_AT_FIRST, "entries");
  return section;
}

function drawItem({ agent, who, facts, about }) {
  const parts = [h("strong", who), h("span.faint", facts), h("span.about", withoutColours(about))];
  const href = `#agent=${encodeURIComponent(agent)}`;
  return agent ? h("a.item", { href }, parts) : h("div.item", parts);
}
