// The foot of an agent's screen, from which it is sent a prompt.

import { steer } from "./actions.js";
import { h } from "./dom.js";
import { PromptBox } from "./prompt-box.js";
import { isBusy, isWorking } from "./wording.js";

export class Composer {
  #outbox;
  #agent;
  #box;
  #send = h("button.primary");
  #now = h("button", { type: "button", ariaLabel: "Send now" }, "Now");

  constructor(outbox, agent, onSend) {
    this.#outbox = outbox;
    this.#agent = agent;
    const box = new PromptBox(outbox, agent.id, "Prompt");
    this.#box = box;
    if (agent.engine === "shell") {
      Object.assign(box.text, { autocapitalize: "off", autocorrect: false, spellcheck: false });
      box.addPhoto.hidden = true;
    }
    const send = (more) => {
      outbox.send(agent.id, "agent.send", { agent: agent.id, ...more });
      onSend();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      send();
    };
    this.#now.onclick = () =>
      steer(
        () => this.#agent,
        () => send({ when: "now" }),
      );
    const row = h("div.row", box.addPhoto, box.field, h("div.buttons", this.#now, this.#send));
    this.element = h("form.composer", { onsubmit }, box.problem, box.photos, row);
  }

  update(agent, isOnline) {
    const wasRefused = this.#outbox.draft(agent.id).problem?.code === "AGENT_STOPPED";
    if (wasRefused && agent.state !== this.#agent.state) this.#outbox.report(agent.id, null);
    this.#agent = agent;
    this.element.hidden = agent.archived;
    this.#box.text.placeholder = isBusy(agent) ? "Queue a prompt" : "Send a prompt";
    this.#box.update(this.#send, "Send", isOnline);
    this.#now.hidden = !isWorking(agent) || this.#send.disabled;
  }
}
