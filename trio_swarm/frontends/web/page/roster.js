// A true picture of every agent, from one subscription.

/** Fires "change". */
export class Roster extends EventTarget {
  agents = new Map();
  isKnown = false;
  host = "swarm";
  problems = [];

  constructor(link) {
    super();
    link.addEventListener("up", () => this.#follow(link));
  }

  find(word) {
    return this.agents.get(word) ?? [...this.agents.values()].find(({ name }) => name === word);
  }

  async #follow(link) {
    try {
      const types = ["agent.updated", "agent.removed"];
      const { agents } = await link.subscribe({ types }, (event) => this.#hear(event));
      this.agents = new Map(agents.map((agent) => [agent.id, agent]));
      this.isKnown = true;
      this.dispatchEvent(new Event("change"));
      ({ host: this.host, problems: this.problems } = await link.call("daemon.info"));
    } catch (error) {
      if (!error.isLost) this.problems = [{ detail: error.message }];
    }
    this.dispatchEvent(new Event("change"));
  }

  #hear({ type, agent, changes }) {
    if (type === "agent.removed") this.agents.delete(agent);
    else if (type === "agent.updated") {
      this.agents.set(agent, { ...this.agents.get(agent), ...changes });
    } else return;
    this.dispatchEvent(new Event("change"));
  }
}
