// A comment on a line of the change, which goes to the agent as a prompt.

import { closeButton, closeWhenSettled, open } from "./dialog.js";
import { drawDiff } from "./diff.js";
import { exact, h } from "./dom.js";
import { PromptBox } from "./prompt-box.js";

const QUOTED_CHARACTERS = 300;

/** The place of each comment that was begun or refused. */
export const unsentComments = (outbox, agent) => outbox.slotsAfter(`${agent.id} `);

/** `place` is in words, and `rows` end with the line that the comment is about. */
export function comment(link, outbox, agent, place, rows) {
  const quoted = rows
    .filter((row) => row.number)
    .map((row) => ({ ...row, text: row.text.slice(0, QUOTED_CHARACTERS) }));
  const quotation = quoted.map(({ text }) => `> ${text}\n`).join("");
  const preface = `A comment on ${place}:\n\n${quotation && `${quotation}\n`}`;

  const slot = `${agent.id} ${place}`;
  const box = new PromptBox(outbox, slot, "Comment");
  const send = h("button.primary");
  const onsubmit = (event) => {
    event.preventDefault();
    outbox.send(slot, "agent.send", { agent: agent.id }, preface);
  };
  const buttons = h("div.buttons", closeButton("Not now"), send);
  const form = h("form", { onsubmit }, box.field, box.photos, box.problem, buttons);
  Object.assign(box.text, { autofocus: true, placeholder: `A comment for ${agent.name}` });
  const dialog = open(
    `On ${exact(place)}`,
    quoted.length > 0 && drawDiff(quoted, { atFirst: 3 }),
    form,
  );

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
