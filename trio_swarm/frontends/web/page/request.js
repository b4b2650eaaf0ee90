// One open request. A card shows one request for life and its answers carry that id, so a request
// that replaces it gets a new card, which takes no answer until it could have been seen.

import { ask } from "./dialog.js";
import { drawDiff, rowsOfEdit, within } from "./diff.js";
import { exact, fill, h } from "./dom.js";
import { whenSettled } from "./settling.js";
import { asking, command } from "./wording.js";

const SETTLE_MS = 800;

/** What has been typed or ticked for each request, so that it is there after a look elsewhere. */
const begun = new Map();

export class RequestCard {
  hadFocus = false;
  #link;
  #agent;
  #request;
  #begun;
  #isSettled = false;
  #isAnswering = false;
  #callOffSettling;
  #count = h("span");
  #problem = h("p.problem", { role: "alert" });
  #controls = h("fieldset");
  #options = h("fieldset.options");
  #detail = h("div.scrolls", { tabIndex: 0, onscroll: () => this.#showWhetherMore() });
  #more = h("p.more", "↓ Scroll for the rest");
  #sizes = new ResizeObserver(() => this.#showWhetherMore());

  constructor(link, agent, request) {
    this.#link = link;
    this.#agent = agent;
    this.#request = request;
    const name = `${agent.id} ${request.id}`;
    this.#begun = (!request.secret && begun.get(name)) || { words: "", choices: new Set() };
    if (!request.secret) begun.set(name, this.#begun);
    const isQuestion = request.kind === "question";
    fill(this.#detail, isQuestion ? this.#question() : this.#approval());
    fill(this.#controls, isQuestion ? this.#answers() : this.#verdicts());
    const attach = h("code", command(`attach ${agent.name}`));
    const elsewhere = h("p", "Answer in its terminal: ", attach);
    this.element = h(
      `section.request.${isQuestion ? "question" : "approval"}`,
      { ariaLabel: "Request" },
      h("header", asking(request), this.#count),
      this.#detail,
      this.#more,
      this.#problem,
      agent.terminal ? elsewhere : this.#controls,
    );
    this.#options.inert = agent.terminal;
    this.#sizes.observe(this.#detail);
    this.#callOffSettling = whenSettled(SETTLE_MS, () => {
      this.#isSettled = true;
      this.#enable();
    });
  }

  shows(request) {
    return JSON.stringify(request) === JSON.stringify(this.#request);
  }

  update(openCount) {
    fill(this.#count, openCount > 1 && `1 of ${openCount}`);
    this.#enable();
  }

  close() {
    this.#callOffSettling();
    this.#sizes.disconnect();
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

  /** All that would be allowed, once. A title that only repeats the detail is cut to its tool. */
  #approval() {
    const { title, detail, action } = this.#request;
    const [, tool, subject] = title.match(/^(.*?): (.*?)(?: …)?$/s) ?? [];
    const whole = h("pre", exact(detail));
    if (!action?.diff)
      return [h("h2", exact(subject && detail.includes(subject) ? tool : title)), whole];
    const { cwd } = this.#agent;
    const rows = rowsOfEdit(action.diff, cwd);
    const named = rows
      .filter(({ kind }) => kind === "path")
      .flatMap(({ text }) => text.split(" → "));
    const others = action.paths.map((it) => within(it, cwd)).filter((it) => !named.includes(it));
    return [
      h("h2", exact(tool ?? title)),
      others.length && h("p.notice", exact(`It may also write to ${others.join(", ")}`)),
      drawDiff(rows, { atFirst: rows.length }),
      h("details", h("summary", "As the engine put it"), whole),
    ];
  }

  /** A question's detail describes its options, a line each. Whatever else it says is shown too. */
  #question() {
    const { title, detail, options, multiple } = this.#request;
    const lines = detail.split("\n");
    const choices = options.map((option) => {
      const index = lines.findIndex((line) => line.startsWith(`${option}: `));
      const about = index < 0 ? "" : lines.splice(index, 1)[0].slice(option.length + 2);
      const words = [h("b", option), about !== "null" && h("span", about)];
      if (!multiple) return h("button", { onclick: () => this.#answer({ text: option }) }, words);
      const { choices } = this.#begun;
      const onchange = ({ target }) =>
        target.checked ? choices.add(option) : choices.delete(option);
      const box = h("input", { type: "checkbox", checked: choices.has(option), onchange });
      return h("label.tick", box, h("div", words));
    });
    const rest = exact(lines.join("\n"));
    return [h("h2", exact(title)), h("pre", rest), choices.length && fill(this.#options, choices)];
  }

  #field(placeholder, ariaLabel = placeholder) {
    const field = h("input", { placeholder, ariaLabel, value: this.#begun.words });
    field.addEventListener("input", () => (this.#begun.words = field.value));
    return field;
  }

  #button(look, label, given) {
    return h(look, { type: "button", onclick: () => this.#answer(given()) }, label);
  }

  #answers() {
    const { options, multiple, secret } = this.#request;
    const words = this.#field(options.length ? "Or in your own words" : "Your answer");
    if (secret) Object.assign(words, { type: "password", autocomplete: "off" });
    const onsubmit = (event) => {
      event.preventDefault();
      const choices = options.filter((option) => this.#begun.choices.has(option));
      if (choices.length) this.#answer({ choices, text: words.value });
      else if (words.value.trim()) this.#answer({ text: words.value, verbatim: true });
      else fill(this.#problem, options.length ? "Choose, or write an answer." : "Write an answer.");
    };
    const decline = this.#button("button", "Decline", () => ({ allow: false }));
    const send = h("button.primary", { ariaLabel: multiple ? "Send the answer" : null });
    return h("form", { onsubmit }, words, decline, fill(send, multiple ? "Send" : "Answer"));
  }

  #verdicts() {
    const why = this.#field("Why not? (optional)", "Reason to deny");
    const denial = () => ({ allow: false, text: why.value.trim() || null });
    const allowing = [
      h("button", { type: "button", onclick: () => this.#offerAlways() }, "Always…"),
      this.#button("button.primary", "Approve", () => ({ allow: true })),
    ];
    // Words beside an approval would be a condition that the engine never sees.
    why.oninput = () => {
      for (const one of allowing) one.disabled = why.value.trim() !== "";
    };
    why.oninput();
    why.onkeydown = ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing && why.value.trim()) this.#answer(denial());
    };
    return h("div", why, this.#button("button.danger", "Deny", denial), allowing);
  }

  #offerAlways() {
    const { rules = [] } = this.#request;
    const always = rules.length ? rules : true;
    const kept = rules.map((rule) => ["\n", h("code", exact(rule))]);
    ask({
      title: "Approve, and do not ask again?",
      effect: rules.length
        ? [`From now on, ${this.#agent.name} is allowed:`, kept]
        : `From now on, ${this.#agent.name} is allowed exactly this request.`,
      verb: "Always allow",
      run: async () => void (await this.#send({ allow: true, always })),
    });
  }

  #send(given) {
    const shown = { agent: this.#agent.id, request: this.#request.id };
    return this.#link.call("agent.answer", { ...shown, ...given });
  }

  async #answer(given) {
    this.hadFocus = this.element.contains(document.activeElement);
    this.#isAnswering = true;
    this.#enable();
    fill(this.#problem);
    try {
      await this.#send(given);
    } catch (error) {
      const again = error.isLost && " If this request is still here afterwards, answer it again.";
      fill(this.#problem, error.message, again);
      this.#isAnswering = false;
      this.#enable();
    }
  }
}
