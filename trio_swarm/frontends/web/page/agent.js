// One agent: who it is, its transcript, its oldest open request, and the composer.

import { Composer } from "./composer.js";
import { fill, h } from "./dom.js";
import { badge } from "./list.js";
import { RequestCard } from "./request.js";
import { Transcript } from "./transcript.js";
import { cost, hindrance, joined, project } from "./wording.js";

const CONFIRM_MS = 4000;

export class AgentView {
  #link;
  #agent;
  #transcript;
  #composer;
  #card = null;
  #confirming = null;
  #title = h("div.title");
  #back = h("a.back", { href: "#", ariaLabel: "All agents" });
  #cancel = h("button", { onclick: () => this.#cancelOnSecondPress() }, "Cancel turn");
  #resume = h("button", { onclick: () => this.#try(() => this.#call("agent.resume")) }, "Resume");
  #reason = h("p.notice");
  #problem = h("p.problem", { role: "alert" });

  constructor(link, outbox, agent) {
    this.id = agent.id;
    this.#link = link;
    this.#agent = agent;
    this.#transcript = new Transcript(link, agent);
    this.#composer = new Composer(outbox, agent, () => this.#transcript.follow());
    this.element = h(
      "article",
      h("header", this.#back, this.#title, this.#cancel, this.#resume),
      this.#problem,
      this.#transcript.element,
      this.#reason,
      this.#composer.element,
    );
  }

  update(agent, othersWaiting) {
    // A press that was meant for one turn does not confirm the end of the next.
    if (agent.active_at !== this.#agent.active_at) this.#stopConfirming();
    this.#agent = agent;
    const queued = agent.queued && `${agent.queued} queued`;
    const facts = joined(queued, agent.engine, project(agent), agent.model, cost(agent.usage));
    fill(this.#title, h("h2", agent.name), badge(agent), h("p", { title: agent.cwd }, facts));
    fill(this.#back, othersWaiting && h("span", String(othersWaiting)));
    fill(this.#reason, hindrance(agent));
    this.#cancel.hidden = !["working", "blocked", "queued"].includes(agent.phase);
    this.#resume.hidden = !["stopped", "failed", "held", "detached"].includes(agent.state);
    this.#cancel.disabled = this.#resume.disabled = !this.#link.isUp;
    this.#showRequest(agent);
    this.#composer.update(agent, this.#link.isUp);
  }

  close() {
    this.#transcript.close();
    this.#card?.close();
  }

  #showRequest(agent) {
    const [request] = agent.requests;
    if (this.#card && !this.#card.shows(request)) {
      this.#card.close();
      this.#card.element.remove();
      this.#card = null;
    }
    if (request && !this.#card) {
      this.#card = new RequestCard(this.#link, agent, request);
      this.#composer.element.before(this.#card.element);
    }
    this.#card?.update(agent.requests.length);
  }

  #cancelOnSecondPress() {
    if (this.#confirming) {
      this.#stopConfirming();
      this.#try(() => this.#cancelAsOf(this.#agent));
    } else {
      this.#confirming = setTimeout(() => this.#stopConfirming(), CONFIRM_MS);
      fill(this.#cancel, "Really cancel?").classList.add("danger");
    }
  }

  #stopConfirming() {
    clearTimeout(this.#confirming);
    this.#confirming = null;
    fill(this.#cancel, "Cancel turn").classList.remove("danger");
  }

  /** Cancel the turn that this record shows as current, whatever has begun since. */
  async #cancelAsOf({ current_turn, turn }) {
    if (current_turn) await this.#call("agent.cancel", { turn: current_turn });
    // Otherwise it was background work, which has no name to cancel it by.
    else if ((await this.#call("agent.get")).turn === turn) await this.#call("agent.cancel");
  }

  #call(method, params) {
    return this.#link.call(method, { agent: this.id, ...params });
  }

  async #try(deed) {
    fill(this.#problem);
    try {
      await deed();
    } catch (error) {
      fill(this.#problem, error.message, error.isLost && " That may not have been done.");
    }
  }
}
