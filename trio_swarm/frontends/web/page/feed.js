// A stretch of one agent's log with no gap and no repeat. It starts as the tail, grows back a page
// at a time, and grows forward by a subscription that goes on from the last `seq`.
//
// A browser queues whatever a socket brings, so a flood of output would leave an approval minutes
// behind. The subscription is then ended, and the feed only looks at the log's end now and again.

const PAGE = 400;
const KEPT_WEIGHT = 200_000;
const FLOOD = { ms: 1000, events: 400, weight: 100_000 };
const GLANCE = { ms: 1500, events: 100, weight: 100_000 };
const MOST_QUEUED = 50;

/** Roughly what it costs to show, in characters. */
function weight({ type, text, prompt, output, diff, input }) {
  const isChunk = type === "text" || type === "thought";
  const shown = [text, prompt, output, diff ?? JSON.stringify(input)];
  return shown.reduce((sum, part) => sum + (part?.length ?? 0), isChunk ? 2 : 200);
}

/** Where the last events begin that fill a page. The one that overflows it is among them. */
function tailStart(events) {
  let [start, room] = [events.length, KEPT_WEIGHT];
  while (start > 0 && room > 0) room -= weight(events[--start]);
  return start;
}

const leavesQueue = ({ type }) => type === "turn.started" || type === "turn.ended";

/** Fires "change". */
export class Feed extends EventTarget {
  events = [];
  /** The `turn.queued` of each prompt that was still waiting where `events` begins. */
  queuedEarlier = [];
  hasEarlier = false;
  isLoaded = false;
  isBehind = false;
  problem = "";
  #link;
  #agent;
  #isReading = false;
  /** How many events to ask for. It follows their size, so that few are read twice. */
  #pageCount = PAGE;
  #newsWeight = 0;
  #isFollowed;
  #lately = { since: 0, events: 0, weight: 0 };
  #unsubscribe = () => {};
  #glancing;
  #closing = new AbortController();

  /** `isFollowed` says whether the person is at the end. Otherwise nothing is let go. */
  constructor(link, agent, isFollowed) {
    super();
    this.#isFollowed = isFollowed;
    this.#link = link;
    this.#agent = agent;
    link.addEventListener("up", () => this.#follow(), { signal: this.#closing.signal });
    this.#follow();
  }

  close() {
    this.#closing.abort();
    this.#unsubscribe();
    clearTimeout(this.#glancing);
  }

  async readEarlier() {
    if (this.#isReading || !this.hasEarlier) return;
    this.#isReading = true;
    try {
      await this.#readBefore(this.events[0].seq);
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#isReading = false;
    }
  }

  /** For a page that is left open for days. What is let go can be read again. */
  #trim() {
    // Only news counts, or reading back and trimming could undo each other for ever.
    if (this.#isReading || this.#newsWeight < 2 * KEPT_WEIGHT) return;
    this.#newsWeight = KEPT_WEIGHT;
    const start = tailStart(this.events);
    const dropped = [...this.queuedEarlier, ...this.events.slice(0, start)];
    const begun = new Set(dropped.filter(leavesQueue).map(({ turn }) => turn));
    this.queuedEarlier = dropped.filter(
      ({ type, turn }) => type === "turn.queued" && !begun.has(turn),
    );
    this.events = this.events.slice(start);
    this.hasEarlier ||= start > 0;
  }

  async #follow() {
    this.isBehind = false;
    clearTimeout(this.#glancing);
    try {
      if (!this.isLoaded) await this.#readBefore(Number.MAX_SAFE_INTEGER);
      const from = { agent: this.#agent, after: this.events.at(-1)?.seq ?? 0 };
      const { end } = await this.#link.subscribe(from, (event) => this.#hear(event));
      if (this.#closing.signal.aborted) end();
      else this.#unsubscribe = end;
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Follow again if little has been missed. Otherwise the feed starts afresh from the log's end. */
  async #glance(limit) {
    try {
      const agent = this.#agent;
      const { last_seq } = await this.#link.call("agent.get", { agent });
      const missed = last_seq - this.events.at(-1).seq;
      if (missed <= (this.#isFollowed() ? limit : PAGE)) return this.#follow();
      if (this.#isFollowed() && !this.#isReading) {
        this.#isReading = true;
        await this.#readBefore(last_seq + 1, limit, []).finally(() => (this.#isReading = false));
        this.#newsWeight = 0;
      }
      if (!this.#closing.signal.aborted)
        this.#glancing = setTimeout(() => this.#glance(limit), GLANCE.ms);
    } catch (error) {
      this.#fail(error);
    }
  }

  #watchForFlood(event) {
    const now = performance.now();
    if (now - this.#lately.since > FLOOD.ms) this.#lately = { since: now, events: 0, weight: 0 };
    const lately = this.#lately;
    lately.events += 1;
    lately.weight += weight(event);
    if (lately.events < FLOOD.events && lately.weight < FLOOD.weight) return;
    this.#unsubscribe();
    this.isBehind = true;
    this.#lately = { since: now, events: 0, weight: 0 };
    const limit = Math.min(
      GLANCE.events,
      Math.ceil((GLANCE.weight * lately.events) / lately.weight) + 10,
    );
    this.#glancing = setTimeout(() => this.#glance(limit), GLANCE.ms);
  }

  async #readBefore(before, limit = this.#pageCount, later = null) {
    const page = await this.#link.call("events.read", { agent: this.#agent, before, limit });
    // The limit counts events, and large ones add up to more text than a phone can draw.
    const events = page.events.slice(tailStart(page.events));
    const isCut = events.length < page.events.length;
    const hasEarlier = isCut || page.more;
    this.#pageCount = Math.min(PAGE, 2 * (isCut ? events.length : this.#pageCount));
    this.queuedEarlier = hasEarlier ? await this.#queuedAt(events[0]) : [];
    this.events = [...events, ...(later ?? this.events)];
    this.hasEarlier = hasEarlier;
    this.isLoaded = true;
    this.problem = "";
    this.dispatchEvent(new Event("change"));
  }

  async #queuedAt({ seq, time }) {
    const asked = { agent: this.#agent, unfinished_at: time, limit: MOST_QUEUED };
    const { turns } = await this.#link.call("turn.list", asked);
    const wasWaiting = (turn) => {
      const left = turn.started_at ?? turn.ended_at;
      return turn.first_seq < seq && (!left || new Date(left) > new Date(time));
    };
    // One with no position has left the queue since, so it was ahead of those that are still in it.
    const inOrder = turns.sort((one, other) => (one.position ?? 0) - (other.position ?? 0));
    return inOrder.filter(wasWaiting).map(({ id, first_seq, prompt, source, images }) => {
      return { type: "turn.queued", seq: first_seq, turn: id, prompt, source, images };
    });
  }

  #hear(event) {
    if (!event.seq) return;
    this.events.push(event);
    this.#newsWeight += weight(event);
    if (this.#isFollowed()) this.#trim();
    this.#watchForFlood(event);
    this.dispatchEvent(new Event("change"));
  }

  #fail(error) {
    if (error.isLost) return;
    this.problem = error.message;
    this.dispatchEvent(new Event("change"));
  }
}
