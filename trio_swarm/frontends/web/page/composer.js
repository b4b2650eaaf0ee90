// Where a prompt is written. It stays here, locked, until the daemon has it on disk.

import { fill, h } from "./dom.js";

export class Composer {
  #outbox;
  #agent;
  #isOnline = false;
  #text = h("textarea", { rows: 1, ariaLabel: "Prompt" });
  #send = h("button.primary");
  #problem = h("p.problem", { role: "alert" });
  element = h("form.composer", this.#problem, this.#text, this.#send);

  constructor(outbox, agent, onSend) {
    this.#outbox = outbox;
    this.#agent = agent.id;
    if (agent.engine === "shell") {
      Object.assign(this.#text, { autocapitalize: "off", autocorrect: false, spellcheck: false });
    }
    this.#text.oninput = () => outbox.write(agent.id, this.#text.value);
    this.#text.onkeydown = (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      if (this.#isOnline) this.element.requestSubmit();
    };
    this.element.onsubmit = (event) => {
      event.preventDefault();
      outbox.send(agent.id);
      onSend();
    };
  }

  update(agent, isOnline) {
    const { prompt, key, problem } = this.#outbox.draft(this.#agent);
    const isBusy = ["working", "blocked", "queued"].includes(agent.phase);
    const text = this.#text;
    this.#isOnline = isOnline;
    if (text.value !== prompt) text.value = prompt;
    text.readOnly = Boolean(key);
    text.placeholder = isBusy ? "Queue a prompt" : "Send a prompt";
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight + 2}px`;
    this.#send.disabled = Boolean(key) || !isOnline || !prompt.trim();
    fill(this.#send, key ? "Sending…" : "Send");
    fill(this.#problem, problem);
  }
}
