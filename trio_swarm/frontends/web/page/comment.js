// A comment on a line of the change, which goes to the agent as a prompt.

import { closeButton, closeWhenSettled, open } from "./dialog.js";
import { drawDiff } from "./diff.js";
import { exact, h } from "./dom.js";
import { PromptBox } from "./prompt-box.js";

const QUOTED_CHARACTERS = 300;

/** `rows` end with the line that the comment is about. */
export function comment(link, outbox, agent, path, rows) {
  const { kind, number } = rows.at(-1);
  const place = kind === "removed" ? `the removed line ${number}` : `line ${number}`;
  const quoted = rows
    .filter((row) => row.number)
    .map((row) => ({ ...row, text: row.text.slice(0, QUOTED_CHARACTERS) }));
  const quotation = quoted.map(({ text }) => `> ${text}`).join("\n");
  const preface = `A comment on ${place} of ${path}:\n\n${quotation}\n\n`;

  const slot = `${agent.id} ${place} ${path}`;
  const box = new PromptBox(outbox, slot, "Comment");
  const send = h("button.primary");
  const onsubmit = (event) => {
    event.preventDefault();
    outbox.send(slot, "agent.send", { agent: agent.id }, preface);
  };
  const buttons = h("div.buttons", closeButton("Not now"), send);
  const form = h("form", { onsubmit }, box.field, box.photos, box.problem, buttons);
  Object.assign(box.text, { autofocus: true, placeholder: `A comment for ${agent.name}` });
  const dialog = open(`${exact(path)}, ${place}`, drawDiff(quoted, { atFirst: 3 }), form);

  const listening = new AbortController();
  const { signal } = listening;
  const update = () => box.update(send, "Send", link.isUp);
  outbox.addEventListener("change", update, { signal });
  for (const type of ["up", "down"]) link.addEventListener(type, update, { signal });
  const onSent = ({ detail }) => detail.slot === slot && closeWhenSettled(dialog);
  outbox.addEventListener("sent", onSent, { signal });
  dialog.addEventListener("close", () => listening.abort());
  update();
}
