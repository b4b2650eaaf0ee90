// Drafts, and prompts that the daemon has not yet acknowledged. Such a prompt is sent again after
// a lost connection or a reload, always with the same key, so it runs once.

import { tabStore } from "./storage.js";

// `crypto.randomUUID` is missing on plain HTTP.
const newKey = () => `web-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

/** Fires "change". */
export class Outbox extends EventTarget {
  #link;
  #drafts = tabStore.get("drafts") ?? [];

  constructor(link) {
    super();
    this.#link = link;
    link.addEventListener("up", () => {
      for (const draft of this.#drafts) if (draft.key) this.#deliver(draft);
    });
  }

  /** Its `prompt`; a `key` while it is on its way; the `problem` if it was refused. */
  draft(agent) {
    return this.#drafts.find((draft) => draft.agent === agent) ?? { agent, prompt: "" };
  }

  write(agent, prompt) {
    this.#keep({ agent, prompt });
  }

  send(agent) {
    const { prompt, key } = this.draft(agent);
    if (key || !prompt.trim()) return;
    this.#keep({ agent, prompt, key: newKey() });
    this.#deliver(this.draft(agent));
  }

  async #deliver({ agent, prompt, key }) {
    try {
      await this.#link.call("agent.send", { agent, prompt, key });
      this.#keep({ agent, prompt: "" });
    } catch (error) {
      if (!error.isLost) this.#keep({ agent, prompt, problem: error.message });
    }
  }

  #keep(draft) {
    this.#drafts = this.#drafts.filter(({ agent }) => agent !== draft.agent);
    if (draft.prompt) this.#drafts.push(draft);
    tabStore.set("drafts", this.#drafts);
    this.dispatchEvent(new Event("change"));
  }
}
