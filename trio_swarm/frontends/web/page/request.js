// One open request. A card shows one request for life and its answers carry that id, so a request
// that replaces it gets a new card, which takes no answer until it could have been seen.

import { exact, fill, h } from "./dom.js";
import { asking, command } from "./wording.js";

const SETTLE_MS = 800;
const PRESSES = ["pointerdown", "pointerup", "pointercancel"];

// Known for the whole page, since a press may have begun before the card existed.
let isPressed = false;
for (const type of PRESSES) {
  window.addEventListener(type, () => (isPressed = type === "pointerdown"), { capture: true });
}

export class RequestCard {
  #link;
  #agent;
  #request;
  #isSettled = false;
  #isAnswering = false;
  #settling;
  #closing = new AbortController();
  #count = h("span");
  #problem = h("p.problem", { role: "alert" });
  #controls = h("fieldset");
  #options = h("fieldset.options");
  #detail = h("div.scrolls", { tabIndex: 0, onscroll: () => this.#showWhetherMore() });
  #more = h("p.more", "↓ Scroll for the rest");
  #sizes = new ResizeObserver(() => this.#showWhetherMore());

  constructor(link, agent, request) {
    this.#link = link;
    this.#agent = agent.id;
    this.#request = request;
    fill(this.#detail, h("h3", exact(request.title)), this.#particulars());
    fill(this.#controls, this.#choices());
    const attach = h("code", command(`attach ${agent.name}`));
    const elsewhere = h("p", "Answer in its terminal: ", attach);
    this.element = h(
      `section.request.${request.kind === "question" ? "question" : "approval"}`,
      { ariaLabel: "Request" },
      h("header", { role: "status" }, asking(request), this.#count),
      this.#detail,
      this.#more,
      this.#problem,
      agent.terminal ? elsewhere : this.#controls,
    );
    this.#options.inert = agent.terminal;
    this.#sizes.observe(this.#detail);
    this.#settle();
  }

  shows(request) {
    return JSON.stringify(request) === JSON.stringify(this.#request);
  }

  update(openCount) {
    fill(this.#count, openCount > 1 && `1 of ${openCount}`);
    this.#enable();
  }

  close() {
    clearTimeout(this.#settling);
    this.#closing.abort();
    this.#sizes.disconnect();
  }

  /** The wait starts again at each touch, so a press that was meant for something else is lost. */
  #settle() {
    const wait = () => {
      clearTimeout(this.#settling);
      if (isPressed || document.hidden) return;
      this.#settling = setTimeout(() => {
        this.#closing.abort();
        this.#isSettled = true;
        this.#enable();
      }, SETTLE_MS);
    };
    for (const type of [...PRESSES, "visibilitychange"]) {
      document.addEventListener(type, wait, { capture: true, signal: this.#closing.signal });
    }
    wait();
  }

  #enable() {
    const isReady = this.#isSettled && this.#link.isUp && !this.#isAnswering;
    this.#controls.disabled = this.#options.disabled = !isReady;
  }

  #showWhetherMore() {
    const { scrollHeight, scrollTop, clientHeight } = this.#detail;
    this.#more.hidden = scrollHeight - clientHeight < 4;
    this.#more.classList.toggle("read", scrollHeight - scrollTop - clientHeight < 4);
  }

  /** A question's detail describes its options, a line each. Whatever else it says is shown too. */
  #particulars() {
    const lines = this.#request.detail.split("\n");
    const options = this.#request.kind === "question" ? this.#request.options : [];
    const buttons = options.map((option) => {
      const index = lines.findIndex((line) => line.startsWith(`${option}: `));
      const about = index < 0 ? "" : lines.splice(index, 1)[0].slice(option.length + 2);
      const onclick = () => this.#answer({ text: option });
      return h("button", { onclick }, h("b", option), about !== "null" && h("span", about));
    });
    const rest = lines.join("\n");
    return [rest && h("pre", exact(rest)), buttons.length && fill(this.#options, buttons)];
  }

  #choices() {
    const button = (look, label, given) =>
      h(look, { type: "button", onclick: () => this.#answer(given()) }, label);
    if (this.#request.kind === "question") {
      const label = this.#request.options.length ? "Or in your own words" : "Your answer";
      const words = h("input", { placeholder: label, ariaLabel: label, required: true });
      if (this.#request.secret) Object.assign(words, { type: "password", autocomplete: "off" });
      const onsubmit = (event) => {
        event.preventDefault();
        this.#answer({ text: words.value, verbatim: true });
      };
      const decline = button("button", "Decline", () => ({ allow: false }));
      return h("form", { onsubmit }, words, decline, h("button.primary", "Answer"));
    }
    const why = h("input", { placeholder: "Why not? (optional)", ariaLabel: "Reason to deny" });
    const allowing = [
      button("button", "Always", () => ({ allow: true, always: true })),
      button("button.primary", "Approve", () => ({ allow: true })),
    ];
    allowing[0].title = "Approve, and do not ask about exactly this again";
    // Words beside an approval would be a condition that the engine never sees.
    why.oninput = () => {
      for (const one of allowing) one.disabled = why.value.trim() !== "";
    };
    const denial = () => ({ allow: false, text: why.value.trim() || null });
    return h("div", why, button("button.danger", "Deny", denial), allowing);
  }

  async #answer(given) {
    this.#isAnswering = true;
    this.#enable();
    fill(this.#problem);
    try {
      const shown = { agent: this.#agent, request: this.#request.id };
      await this.#link.call("agent.answer", { ...shown, ...given });
    } catch (error) {
      const again = error.isLost && " If this request is still here afterwards, answer it again.";
      fill(this.#problem, error.message, again);
      this.#isAnswering = false;
      this.#enable();
    }
  }
}
