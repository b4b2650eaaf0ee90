// A true picture of every agent, from one subscription.

const PROBLEMS_MS = 30_000;

/** Fires "change". */
export class Roster extends EventTarget {
  agents = new Map();
  isKnown = false;
  host = "swarm";
  problems = [];
  #link;
  /** The ids that names were found under, so that a screen outlasts a change of name. */
  #ids = new Map();
  /** By the word that was looked up: an archived agent, null for none, or undefined until known. */
  #elsewhere = new Map();

  constructor(link) {
    super();
    this.#link = link;
    link.addEventListener("up", () => this.#follow());
    // Only a destination's problems come and go with an event.
    setInterval(() => document.hidden || this.#readProblems(), PROBLEMS_MS);
  }

  /** By its id or name. If it is not in the list, the archive is asked, and "change" follows. */
  find(word) {
    const named = () => [...this.agents.values()].find(({ name }) => name === word);
    const agent = this.agents.get(word) ?? named() ?? this.agents.get(this.#ids.get(word));
    if (agent) this.#ids.set(word, agent.id);
    else if (this.isKnown && this.#link.isUp && !this.#elsewhere.has(word)) this.#lookUp(word);
    return agent ?? this.#elsewhere.get(word);
  }

  lacks(word) {
    return this.#elsewhere.get(word) === null;
  }

  async #lookUp(word) {
    this.#elsewhere.set(word, undefined);
    try {
      this.#elsewhere.set(word, await this.#link.call("agent.get", { agent: word }));
    } catch (error) {
      if (error.isLost) this.#elsewhere.delete(word);
      else this.#elsewhere.set(word, null);
    }
    this.dispatchEvent(new Event("change"));
  }

  async #follow() {
    try {
      const types = ["agent.updated", "agent.removed", "relay.updated", "relay.removed"];
      const { agents } = await this.#link.subscribe({ types }, (event) => this.#hear(event));
      this.agents = new Map(agents.map((agent) => [agent.id, agent]));
      this.isKnown = true;
      this.dispatchEvent(new Event("change"));
      await this.#readProblems();
    } catch (error) {
      this.#fail(error);
    }
  }

  async #readProblems() {
    try {
      ({ host: this.host, problems: this.problems } = await this.#link.call("daemon.info"));
      this.dispatchEvent(new Event("change"));
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error) {
    if (!error.isLost) this.problems = [{ detail: error.message }];
    this.dispatchEvent(new Event("change"));
  }

  #hear({ type, agent, changes, archived }) {
    if (type.startsWith("relay.")) this.#readProblems();
    if (type === "agent.removed") {
      const last = this.agents.get(agent);
      this.agents.delete(agent);
      this.#elsewhere.clear();
      // Its screen stays, as that of an archived agent.
      if (archived && last) this.#elsewhere.set(agent, { ...last, archived });
    } else if (type === "agent.updated") {
      this.agents.set(agent, { ...this.agents.get(agent), ...changes });
    } else return;
    this.dispatchEvent(new Event("change"));
  }
}
