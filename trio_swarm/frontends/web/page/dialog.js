// The one modal dialog: a question before a deed, a menu, or a small form.

import { fill, h } from "./dom.js";
import { whenSettled } from "./settling.js";

// Longer than the gap in a double tap.
const SETTLE_MS = 400;

let current = null;

/** Show these parts under a title, in place of any dialog that is open. */
export function open(title, ...parts) {
  current?.close();
  const dialog = h("dialog", { ariaLabel: title }, h("h2", title), parts.flat());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  current = dialog;
  return dialog;
}

export const closeButton = (label) =>
  h("button", { type: "button", onclick: ({ target }) => target.closest("dialog").close() }, label);

/** It stays until a second tap would be over, which might otherwise land on what is under it. */
export function closeWhenSettled(dialog) {
  whenSettled(SETTLE_MS, () => dialog.close());
}

/** `choices` are pairs of a label and a function. */
export function offer(title, choices) {
  const buttons = choices.map(([label, onclick]) => h("button", { onclick }, label));
  open(title, h("div.menu", buttons, closeButton("Close")));
}

/**
 * Ask before doing `run`, which may resolve to the next thing to ask. With no `verb` it only tells.
 */
export function ask({ title, effect, verb, run, isGrave, leave = verb ? "Not now" : "Close" }) {
  const problem = h("p.problem", { role: "alert" });
  const yes = verb && h(isGrave ? "button.grave" : "button.primary", { disabled: true }, verb);
  const dialog = open(title, h("p", effect), problem, h("div.buttons", closeButton(leave), yes));
  if (!yes) return;
  const enable = () => whenSettled(SETTLE_MS, () => (yes.disabled = false));
  enable();
  yes.onclick = async () => {
    yes.disabled = true;
    fill(problem);
    dialog.ariaBusy = "true";
    try {
      const next = await run();
      if (next) ask(next);
      else closeWhenSettled(dialog);
    } catch (error) {
      const said = error.message + (error.isLost ? " That may or may not have been done." : "");
      if (!dialog.open) return ask({ title: `${verb} failed`, effect: said });
      fill(problem, said);
      dialog.ariaBusy = null;
      enable();
    }
  };
}

window.addEventListener("hashchange", () => current?.close());
