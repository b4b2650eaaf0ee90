// A feed on the screen. It sticks to the end until the person scrolls up, and then holds still.

import { arrange, fill, h, paced } from "./dom.js";
import { drawEntry } from "./entries.js";
import { Feed } from "./feed.js";
import { Fold } from "./fold.js";

const NEAR_END_PX = 40;
const NEAR_START_PX = 300;

export class Transcript {
  #agent;
  #feed;
  #fold = new Fold();
  #told = { events: null, count: 0 };
  /** By the `seq` at which the entry begins. */
  #elements = new Map();
  #isFollowing = true;
  #lastTop = 0;
  #earlier = h("button.quiet.earlier", { onclick: () => this.#feed.readEarlier() }, "Show earlier");
  #entries = h("div.entries");
  #note = h("p.empty");
  #latest = h("button.latest", { onclick: () => this.follow() }, "↓ Latest");
  #scroller = h("div.scrolls", { tabIndex: 0 }, this.#earlier, this.#entries, this.#note);
  #sizes = new ResizeObserver(() => this.#isFollowing && this.follow());
  element = h("section.transcript", { ariaLabel: "Transcript" }, this.#scroller, this.#latest);

  constructor(link, agent) {
    this.#agent = agent;
    this.#feed = new Feed(link, agent.id);
    const drawSoon = paced(() => this.#draw());
    this.#feed.addEventListener("change", () => {
      if (this.#isFollowing) this.#feed.trim();
      drawSoon();
    });
    this.#scroller.onscroll = () => this.#scrolled();
    this.#sizes.observe(this.#scroller);
    this.#draw();
  }

  close() {
    this.#feed.close();
    this.#sizes.disconnect();
  }

  follow() {
    this.#isFollowing = this.#latest.hidden = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#lastTop = this.#scroller.scrollTop;
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    // The end also moves away when the keyboard or a request takes room, which is not scrolling.
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) this.#isFollowing = true;
    else if (scrollTop < this.#lastTop) this.#isFollowing = false;
    this.#lastTop = scrollTop;
    this.#latest.hidden = this.#isFollowing;
    this.#readOnIfNearStart();
  }

  #readOnIfNearStart() {
    const isWanted = this.element.isConnected && this.#scroller.scrollTop < NEAR_START_PX;
    if (isWanted && !this.#feed.problem) this.#feed.readEarlier();
  }

  #draw() {
    const feed = this.#feed;
    const scroller = this.#scroller;
    if (feed.events !== this.#told.events) {
      // The start has moved. What came before can change how the rest reads, so all is retold.
      const fromEnd = scroller.scrollHeight - scroller.scrollTop;
      this.#fold = new Fold();
      for (const event of feed.queuedEarlier) this.#fold.add(event);
      this.#told = { events: feed.events, count: 0 };
      this.#tell();
      scroller.scrollTop = scroller.scrollHeight - fromEnd;
    } else this.#tell();
    if (this.#isFollowing) this.follow();
    this.#readOnIfNearStart();
  }

  #tell() {
    const { events, hasEarlier, isLoaded, problem } = this.#feed;
    const fold = this.#fold;
    while (this.#told.count < events.length) fold.add(events[this.#told.count++]);
    const shown = [...fold.entries, ...fold.queued.values()];
    this.#elements = new Map(shown.map((entry) => [entry.seq, this.#element(entry)]));
    fold.changed.clear();
    arrange(this.#entries, [...this.#elements.values()]);
    this.#earlier.hidden = !hasEarlier;
    fill(this.#note, problem || (!shown.length && (isLoaded ? "Nothing yet." : "Loading…")));
  }

  #element(entry) {
    const old = this.#elements.get(entry.seq);
    if (!this.#fold.changed.has(entry)) return old;
    const element = drawEntry(entry, this.#agent);
    if (!old?.matches("details, div.reply") || old.className !== element.className) return element;
    // The parts that are the same stay, so that text can be opened or selected while it streams.
    const kept = (part, index) =>
      part.isEqualNode(old.children[index]) ? old.children[index] : part;
    arrange(old, [...element.children].map(kept));
    return old;
  }
}
