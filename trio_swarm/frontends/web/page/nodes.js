// Elements from the trees that the server makes of Markdown and of a terminal's output (nodes.py).
// Only these tags are built, and no property is passed on unchecked.

import { copy } from "./clipboard.js";
import { fill, h } from "./dom.js";

const TAGS = new Set(
  "p h2 h3 h4 h5 h6 ul li blockquote hr strong em s code span thead tbody tr th td".split(" "),
);
const COPIED_MS = 1500;

/** A link, if it is to the web. It opens elsewhere, and its target learns nothing of this page. */
export function webLink(href, ...words) {
  if (!/^https?:\/\//i.test(href)) return h("span", words.flat());
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, words.flat());
}

const textOf = (node) => (typeof node === "string" ? node : node.slice(2).map(textOf).join(""));

function codeBlock(language, children, text) {
  const onclick = async () => {
    fill(button, (await copy(text.replace(/\n$/, ""))) ? "Copied" : "Refused");
    setTimeout(() => fill(button, "Copy"), COPIED_MS);
  };
  const button = h("button.quiet", { onclick, ariaLive: "polite" }, "Copy");
  const caption = h("div.caption", h("span", language), button);
  return h("div.code", caption, h("pre", { tabIndex: 0 }, children));
}

export function build(node) {
  if (typeof node === "string") return node;
  const [selector, { href, language, start }, ...rest] = node;
  const children = rest.map(build);
  if (selector === "a") return webLink(href, children);
  if (selector === "pre") return codeBlock(language, children, textOf(node));
  if (selector === "ol") return h("ol", { start: Number(start ?? 1) }, children);
  if (selector === "table") return h("div.table", { tabIndex: 0 }, h("table", children));
  return h(TAGS.has(selector.split(".")[0]) ? selector : "span", children);
}
