// One agent: who it is, its transcript with any open request, its change, and its queue.

import { ACTIONS, applies, perform } from "./actions.js";
import { ChangesPanel } from "./changes.js";
import { Composer } from "./composer.js";
import { ask, offer } from "./dialog.js";
import { fill, h } from "./dom.js";
import { Header } from "./header.js";
import { badge } from "./list.js";
import { QueuePanel } from "./queue.js";
import { RequestCard } from "./request.js";
import { Transcript } from "./transcript.js";
import { asking, cost, hindrance, joined, lines, project, standing } from "./wording.js";

const RESUMABLE = ["stopped", "failed", "held", "detached"];

export class AgentView {
  #link;
  #agent;
  #header;
  #transcript;
  #composer;
  #changes;
  #queue;
  #chat;
  #tabs;
  #card = null;
  #cancel = h("button", { ariaLabel: "Cancel turn", onclick: () => this.#do("cancel") }, "Cancel");
  #resume = h("button", { onclick: () => this.#tryToResume() }, "Resume");
  #more = h("button.icon", { ariaLabel: "More", onclick: () => this.#offerActions() }, "⋯");
  #facts = h("p.facts");
  #news = h("p.unseen", { role: "status" });
  #reason = h("p.notice");

  constructor(link, outbox, agent) {
    this.#link = link;
    this.#agent = agent;
    this.#changes = new ChangesPanel(link, outbox);
    this.#queue = new QueuePanel(link);
    this.#transcript = new Transcript(link, agent, {
      onSteps: (steps) => this.#changes.showSteps(steps),
      onQueueChange: () => this.#queue.outdate(),
    });
    this.#composer = new Composer(outbox, agent, () => this.#transcript.follow());
    this.#header = new Header(agent.name, this.#cancel, this.#resume, this.#more);
    this.#header.title.append(this.#facts);
    this.#chat = h("div.chat", this.#transcript.element, this.#reason, this.#composer.element);
    const place = `#agent=${encodeURIComponent(agent.id)}`;
    this.#tabs = {
      chat: { link: h("a", { href: place }), panel: this.#chat },
      changes: { link: h("a", { href: `${place}&tab=changes` }), panel: this.#changes.element },
      queue: { link: h("a", { href: `${place}&tab=queue` }), panel: this.#queue.element },
    };
    const tabs = Object.values(this.#tabs);
    this.element = h(
      "article.of-agent",
      this.#header.element,
      h(
        "nav.tabs",
        { ariaLabel: "Parts" },
        tabs.map(({ link }) => link),
      ),
      h(
        "div.panels",
        tabs.map(({ panel }) => panel),
      ),
      this.#news,
    );
  }

  update({ agent, tab, othersWaiting }) {
    const shown = Object.hasOwn(this.#tabs, tab) ? tab : "chat";
    const [request] = agent.requests;
    this.#agent = agent;
    this.#header.update(othersWaiting);
    fill(this.#header.heading, agent.name);
    const facts = joined(agent.engine, project(agent), agent.model, cost(agent.usage));
    fill(this.#facts, badge(agent), h("span", { title: agent.cwd }, facts));
    fill(this.#news, request ? `${asking(request)}: ${request.title}` : standing(agent));
    fill(this.#reason, hindrance(agent));
    this.#resume.hidden = agent.archived || !RESUMABLE.includes(agent.state);
    this.#cancel.hidden = !applies("cancel", agent) || !this.#resume.hidden;
    this.#more.hidden = agent.archived;
    this.#cancel.disabled = this.#resume.disabled = this.#more.disabled = !this.#link.isUp;
    this.#showTabs(agent, shown);
    this.#showRequest(agent, shown === "chat" ? request : null);
    this.#composer.update(agent, this.#link.isUp);
    // The verdicts on that tab come from the transcript, which must not be left behind.
    if (shown === "changes") this.#transcript.catchUp();
    this.#changes.update(agent, shown === "changes");
    this.#queue.update(agent, shown === "queue");
  }

  close() {
    this.#transcript.close();
    this.#card?.close();
  }

  #showTabs(agent, shown) {
    const { chat, changes, queue } = this.#tabs;
    fill(chat.link, agent.requests.length && shown !== "chat" ? "Chat · needs you" : "Chat");
    chat.link.classList.toggle("urgent", agent.requests.length > 0 && shown !== "chat");
    const hasChange = agent.work?.files_changed > 0;
    fill(changes.link, agent.branch ? "Changes" : "Goal", hasChange && ` ${lines(agent.work)}`);
    fill(queue.link, `Queue ${agent.queued}`);
    changes.link.hidden = !(agent.branch || agent.goal || shown === "changes");
    queue.link.hidden = !(agent.queued || shown === "queue");
    chat.link.parentElement.hidden = changes.link.hidden && queue.link.hidden;
    for (const [name, { link, panel }] of Object.entries(this.#tabs)) {
      link.ariaCurrent = name === shown ? "page" : null;
      panel.inert = name !== shown;
    }
  }

  #showRequest(agent, request) {
    if (this.#card && !this.#card.shows(request)) {
      if (this.#card.hadFocus) this.#header.heading.focus();
      this.#card.close();
      this.#card.element.remove();
      this.#card = null;
    }
    if (request && !this.#card) {
      this.#card = new RequestCard(this.#link, agent, request);
      this.#composer.element.before(this.#card.element);
    }
    this.#chat.classList.toggle("asking", Boolean(request));
    this.#card?.update(agent.requests.length);
  }

  #do(action) {
    perform(action, this.#link, this.#agent);
  }

  #offerActions() {
    const names = Object.keys(ACTIONS).filter(
      (name) => !ACTIONS[name].lands && applies(name, this.#agent),
    );
    offer(
      this.#agent.name,
      names.map((name) => [ACTIONS[name].label, () => this.#do(name)]),
    );
  }

  async #tryToResume() {
    try {
      await this.#link.call("agent.resume", { agent: this.#agent.id });
    } catch (error) {
      ask({ title: "It was not resumed", effect: error.message });
    }
  }
}
