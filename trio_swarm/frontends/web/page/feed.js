// A stretch of one agent's log with no gap and no repeat. It starts as the tail, grows back a page
// at a time, and grows forward by a subscription that goes on from the last `seq`.

const PAGE = 400;
const MOST = 25 * PAGE;

/** Fires "change". */
export class Feed extends EventTarget {
  events = [];
  hasEarlier = false;
  isLoaded = false;
  problem = "";
  #link;
  #agent;
  #isReading = false;
  #closing = new AbortController();

  constructor(link, agent) {
    super();
    this.#link = link;
    this.#agent = agent;
    link.addEventListener("up", () => this.#follow(), { signal: this.#closing.signal });
    this.#follow();
  }

  close() {
    this.#closing.abort();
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
  trim() {
    if (this.#isReading || this.events.length <= MOST) return;
    this.events = this.events.slice(-MOST / 2);
    this.hasEarlier = true;
  }

  async #follow() {
    try {
      if (!this.isLoaded) await this.#readBefore(Number.MAX_SAFE_INTEGER);
      const from = { agent: this.#agent, after: this.events.at(-1)?.seq ?? 0 };
      const { end } = await this.#link.subscribe(from, (event) => this.#hear(event));
      if (this.#closing.signal.aborted) end();
      else this.#closing.signal.onabort = end;
    } catch (error) {
      this.#fail(error);
    }
  }

  async #readBefore(before) {
    const page = await this.#link.call("events.read", { agent: this.#agent, before, limit: PAGE });
    this.events = [...page.events, ...this.events];
    this.hasEarlier = page.more;
    this.isLoaded = true;
    this.problem = "";
    this.dispatchEvent(new Event("change"));
  }

  #hear(event) {
    if (!event.seq) return;
    this.events.push(event);
    this.dispatchEvent(new Event("change"));
  }

  #fail(error) {
    if (error.isLost) return;
    this.problem = error.message;
    this.dispatchEvent(new Event("change"));
  }
}
