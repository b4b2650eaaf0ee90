// A feed on the screen, with its text rendered.

import { arrange, fill, h, paced } from "./dom.js";
import { drawEntry, isStep, toRender } from "./entries.js";
import { Feed } from "./feed.js";
import { Fold } from "./fold.js";
import { Follower } from "./follower.js";
import { Renderer } from "./renderer.js";

// A longer entry would be slow to draw again for each chunk. Markdown that is cut is shown plain.
const LONGEST_OUTPUT = 32 * 1024;
const LONGEST_MARKDOWN = 128 * 1024;

export class Transcript {
  #agent;
  #feed;
  #renderer;
  #listeners;
  #fold;
  #told = { events: null, count: 0 };
  /** The `element` and the `version` of each entry, by the `seq` at which it begins. */
  #elements = new Map();
  #steps = new Map();
  #closing = new AbortController();
  #earlier = h("button.quiet.earlier", { onclick: () => this.#feed.readEarlier() }, "Show earlier");
  #entries = h("div.entries");
  #note = h("p.empty", "Loading…");
  #follower = new Follower([this.#earlier, this.#entries, this.#note], () => this.#readOn());
  element = h("section.transcript", { ariaLabel: "Transcript" }, this.#follower.elements);

  /** `onSteps` gets an element for each check and review since the latest turn. */
  constructor(link, agent, { onSteps, onQueueChange }) {
    this.#agent = agent;
    this.#listeners = { onSteps, onQueueChange };
    this.#feed = new Feed(link, agent.id, () => this.#follower.isFollowing);
    this.#renderer = new Renderer(link);
    this.#earlier.hidden = true;
    const drawSoon = paced(() => this.#draw());
    link.addEventListener("up", drawSoon, { signal: this.#closing.signal });
    this.#feed.addEventListener("change", drawSoon);
  }

  close() {
    this.#closing.abort();
    this.#feed.close();
    this.#follower.close();
  }

  follow() {
    this.#follower.follow();
  }

  /** Go to the end, if a flood has left the feed behind. */
  catchUp() {
    if (this.#feed.isBehind) this.follow();
  }

  #readOn() {
    if (this.#follower.isNearStart && !this.#feed.problem) this.#feed.readEarlier();
  }

  async #draw() {
    const { events, hasEarlier, isLoaded, problem } = this.#feed;
    const hasStartMoved = this.#foldNews();
    const fold = this.#fold;
    const shown = [...fold.entries, ...fold.queued.values()];
    // The end of a message could be taken for Markdown that it is not, so it waits for its start.
    // If there is nothing else to show meanwhile, it is shown plain.
    const isFragment = (entry) =>
      hasEarlier && entry.isFirst && !entry.isCut && entry.kind === "text";
    const fragment = this.#agent.engine !== "shell" && shown.find(isFragment);
    if (fragment && fragment !== fold.entries.at(-1)) shown.splice(shown.indexOf(fragment), 1);

    const wanted = shown.map((entry) => [
      entry.seq,
      entry !== fragment && toRender(entry, this.#agent),
    ]);
    await this.#renderer.render(new Map(wanted.filter(([, it]) => it)));
    this.#follower.change(hasStartMoved, () => {
      this.#elements = this.#revised(this.#elements, shown);
      arrange(this.#entries, elementsOf(this.#elements));
      this.#earlier.hidden = !hasEarlier;
      const isEmpty = isLoaded && !hasEarlier && "Nothing yet.";
      fill(this.#note, problem || (!shown.length && (isEmpty || "Loading…")));
    });
    this.#showSteps();
    if (events === this.#feed.events) this.#readOn();
  }

  /** Returns whether the feed's start has moved. That can change how all the rest reads. */
  #foldNews() {
    const { events, queuedEarlier } = this.#feed;
    const hasStartMoved = events !== this.#told.events;
    if (hasStartMoved) {
      this.#fold = new Fold(this.#agent.engine === "shell" ? LONGEST_OUTPUT : LONGEST_MARKDOWN);
      for (const event of queuedEarlier) this.#fold.add(event);
      this.#told = { events, count: 0 };
    }
    const news = events.slice(this.#told.count);
    this.#told.count = events.length;
    for (const event of news) this.#fold.add(event);
    if (hasStartMoved || news.some(({ type }) => type.startsWith("turn.")))
      this.#listeners.onQueueChange();
    return hasStartMoved;
  }

  #showSteps() {
    const { entries } = this.#fold;
    // A prompt that was withdrawn has changed nothing, so the verdicts before it still hold.
    const hasRun = ({ kind, turn, started_at }) => (kind === "outcome" ? started_at : turn);
    const since = entries.slice(entries.findLastIndex(hasRun) + 1).filter(isStep);
    const latest = [...new Map(since.map((step) => [step.title, step])).values()];
    const known = this.#steps;
    this.#steps = this.#revised(known, latest);
    for (const [seq, { element }] of this.#steps) if (!known.has(seq)) element.open = true;
    this.#listeners.onSteps(elementsOf(this.#steps));
  }

  /** Draw again only what has changed. Text only grows, so its length tells whether it has. */
  #revised(drawn, entries) {
    const revise = (entry) => {
      const { seq, text, output, status, title, isQueued, asked } = entry;
      const [old, nodes] = [drawn.get(seq), this.#renderer.nodesOf(seq)];
      const version = [
        text?.length,
        output?.length,
        status,
        title,
        isQueued,
        !asked,
        !nodes,
      ].join();
      if (old?.version === version) return old;
      const element = drawEntry(entry, this.#agent, nodes);
      const isKept = old?.element.matches("details, div.reply");
      return { version, element: isKept ? updated(old.element, element) : element };
    };
    return new Map(entries.map((entry) => [entry.seq, revise(entry)]));
  }
}

const elementsOf = (drawn) => [...drawn.values()].map(({ element }) => element);

/** The parts that are the same stay, so that text can be opened or selected while it streams. */
function updated(old, element) {
  if (old.tagName !== element.tagName) return element;
  if (old.className !== element.className) old.open ||= element.open;
  old.className = element.className;
  const kept = (part, index) =>
    part.isEqualNode(old.children[index]) ? old.children[index] : part;
  arrange(old, [...element.children].map(kept));
  return old;
}
