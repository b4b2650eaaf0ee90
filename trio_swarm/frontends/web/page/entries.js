// How each kind of entry in a transcript looks.

import { drawDiff, rowsOfEdit } from "./diff.js";
import { exact, h, withStatus } from "./dom.js";
import { build } from "./nodes.js";
import { cost, duration, joined, lines } from "./wording.js";

const LONGEST_RENDERED = 256 * 1024;
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for.
const FOR_A_TERMINAL = /[\x1b\r]/;
const DIFF_AT_FIRST = 200;
const LONGEST_OPEN_DIFF = 30;

/** The daemon's own check or review, which is logged as a call that belongs to no turn. */
export const isStep = ({ kind, turn, name }) =>
  kind === "tool" && !turn && ["check", "review"].includes(name);

/** The `[form, text]` of the entry that the server is to parse, if any. */
export function toRender(entry, { engine }) {
  const isProse = entry.kind === "thought" || (entry.kind === "text" && engine !== "shell");
  const isVerdict = isStep(entry) && entry.name === "review";
  const isTyped = entry.kind === "prompt" && entry.source === "client";
  const text = entry.kind === "tool" ? entry.output : (entry.error?.detail ?? entry.text);
  if (!text || text.length > LONGEST_RENDERED || isTyped || entry.kind === "answer") return null;
  if (isProse || isVerdict) return entry.isCut ? null : ["markdown", text];
  return FOR_A_TERMINAL.test(text) ? ["terminal", text] : null;
}

function fields(input) {
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  if (input?.constructor !== Object) return shown(input ?? "");
  return Object.entries(input)
    .map(([name, value]) => `${name}: ${shown(value)}`)
    .join("\n");
}

const scrolling = (content) => content.length > 0 && h("pre", { tabIndex: 0 }, content);

function drawTool(entry, { cwd }, rendered) {
  const { name, input, output, status, diff } = entry;
  const mark = withStatus(h("span.mark", { role: "img", ariaLabel: status }), status);
  const title = h("span.subject", entry.title.replaceAll(`${cwd}/`, ""));
  const said =
    isStep(entry) && name === "review"
      ? h("div.prose", rendered ?? h("p", output))
      : scrolling(rendered ?? output.trimEnd());
  if (!diff)
    return h(`details.tool.${status}`, h("summary", mark, title), scrolling(fields(input)), said);
  const rows = rowsOfEdit(diff, cwd);
  const count = (kind) => rows.filter((row) => row.kind === kind).length;
  const counts = h(
    "span.counts",
    lines({ insertions: count("added"), deletions: count("removed") }),
  );
  return h(
    `details.tool.${status}`,
    // Not sooner, since an approval shows the same diff.
    { open: status === "done" && rows.length <= LONGEST_OPEN_DIFF },
    h("summary", mark, title, counts),
    drawDiff(rows, { atFirst: DIFF_AT_FIRST }),
    status !== "done" && said,
  );
}

// Each gets the entry, the agent and the elements for what `toRender` gave, if they have come.
const LOOKS = {
  prompt: ({ text, source, isQueued }, _, rendered) =>
    text.trim()
      ? h(
          isQueued ? "div.prompt.queued" : "div.prompt",
          h("small", joined(isQueued && "queued", source !== "client" && source)),
          h("p", rendered ?? text.trim()),
        )
      : h("p.remark", "The engine went on by itself."),

  text: ({ text }, { engine }, rendered) =>
    engine === "shell"
      ? h("pre.reply", rendered ?? text)
      : h("div.reply.prose", rendered ?? h("p", text)),

  thought: ({ text }, _, rendered) =>
    h("details.thought", h("summary", "Thinking"), h("div.prose", rendered ?? h("p", text))),

  tool: drawTool,

  answer: ({ request, asked, outcome, text }, { cwd }) =>
    h(
      "details.answer",
      h(
        "summary",
        withStatus(h("b", outcome), outcome),
        h("span.subject", joined(asked?.title.replaceAll(`${cwd}/`, "") ?? request, text)),
      ),
      scrolling(exact([asked?.detail || asked?.title, text].filter(Boolean).join("\n\n"))),
    ),

  outcome: ({ status, error, usage, started_at, time }, _, rendered) =>
    h(
      "div.outcome",
      h(
        "p",
        { title: new Date(time).toLocaleString() },
        withStatus(h("b", status), status),
        joined(started_at && duration(started_at, time), cost(usage)),
      ),
      error && h("pre", rendered ?? error.detail),
    ),

  notice: ({ text }, _, rendered) => h("p.notice", rendered ?? text),

  remark: ({ text }, _, rendered) => h("p.remark", rendered ?? text),
};

export const drawEntry = (entry, agent, nodes) =>
  LOOKS[entry.kind](entry, agent, nodes?.map(build));
