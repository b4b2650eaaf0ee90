// A true picture of every agent, from one subscription.

const PROBLEMS_MS = 30_000;

/** Fires "change". */
export class Roster extends EventTarget {
  agents = new Map();
  isKnown = false;
  host = "swarm";
  problems = [];
  #link;

  constructor(link) {
    super();
    this.#link = link;
    link.addEventListener("up", () => this.#follow());
    // Only a destination's problems come and go with an event.
    setInterval(() => document.hidden || this.#readProblems(), PROBLEMS_MS);
  }

  find(word) {
    return this.agents.get(word) ?? [...this.agents.values()].find(({ name }) => name === word);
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

  #hear({ type, agent, changes }) {
    if (type.startsWith("relay.")) this.#readProblems();
    if (type === "agent.removed") this.agents.delete(agent);
    else if (type === "agent.updated") {
      this.agents.set(agent, { ...this.agents.get(agent), ...changes });
    } else return;
    this.dispatchEvent(new Event("change"));
  }
}
