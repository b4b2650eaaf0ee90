// How each kind of entry in a transcript looks.

import { exact, h } from "./dom.js";
import { cost, duration, joined } from "./wording.js";

const FENCED = /^```[^\n`]*\n(.*?)(?:^```[ \t]*$\n?|(?!.))/ms;
const MARKED = /(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,6} .+$)/m;

/** Code, bold and headings, which is most of a model's Markdown. Links and images stay text. */
function prose(text) {
  return text.split(FENCED).map((part, index) => {
    if (index % 2) return h("pre", part.trimEnd());
    return part.trim() && h("p", part.replace(/^\n+/, "").trimEnd().split(MARKED).map(marked));
  });
}

function marked(part, index) {
  if (index % 2 === 0) return part;
  if (part.startsWith("`")) return h("code", part.slice(1, -1));
  return h("strong", part.startsWith("#") ? part.replace(/^#+ /, "") : part.slice(2, -2));
}

function fields(input) {
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  if (input?.constructor !== Object) return shown(input ?? "");
  return Object.entries(input)
    .map(([name, value]) => `${name}: ${shown(value)}`)
    .join("\n");
}

function withStatus(element, status) {
  element.dataset.status = status;
  return element;
}

const LOOKS = {
  prompt: ({ text, source, isQueued }) =>
    text.trim()
      ? h(
          isQueued ? "div.prompt.queued" : "div.prompt",
          h("small", joined(isQueued && "queued", source !== "client" && source)),
          h("p", text.trim()),
        )
      : h("p.remark", "The engine went on by itself."),

  text: ({ text }, { engine }) =>
    engine === "shell" ? h("pre.reply", text) : h("div.reply", prose(text)),

  thought: ({ text }) => h("details.thought", h("summary", "Thinking"), h("p", text.trim())),

  tool: ({ title, input, output, status }) =>
    h(
      "details.tool",
      h("summary", withStatus(h("span.mark", { role: "img", ariaLabel: status }), status), title),
      [fields(input), output.trimEnd()].map((text) => text && h("pre", text)),
    ),

  answer: ({ request, asked, outcome, text }) =>
    h(
      "details.answer",
      h("summary", withStatus(h("b", outcome), outcome), joined(asked?.title ?? request, text)),
      h("pre", exact([asked?.detail || asked?.title, text].filter(Boolean).join("\n\n"))),
    ),

  outcome: ({ status, error, usage, started_at, time }) =>
    h(
      "div.outcome",
      h(
        "p",
        { title: new Date(time).toLocaleString() },
        withStatus(h("b", status), status),
        joined(started_at && duration(started_at, time), cost(usage)),
      ),
      error && h("pre", error.detail),
    ),

  notice: ({ text }) => h("p.notice", text),

  remark: ({ text }) => h("p.remark", text),
};

export const drawEntry = (entry, agent) => LOOKS[entry.kind](entry, agent);
