// A diff in colour. A row has a `kind`, its `text` and, if that is known, its line `number`.

import { exact, fill, h, inParts } from "./dom.js";

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };
const UNTOLD = /^(index |--- |\+\+\+ |rename |similarity |new file mode 100644)/;
const LONGEST_LINE = 2000;
const STEPS = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" };

function numbered(lines) {
  let [before, after] = [null, null];
  return lines.map((text) => {
    const kind = KINDS[text[0]] ?? "same";
    if (text.startsWith("@")) [before, after] = text.match(HUNK)?.slice(1).map(Number) ?? [];
    if (kind === "hunk" || !Number.isInteger(before)) return { kind, text };
    const number = kind === "removed" ? before : after;
    if (kind !== "added") before += 1;
    if (kind !== "removed") after += 1;
    return { kind, text, number };
  });
}

const linesOf = (text) => text.replace(/\n$/, "").split("\n");

/** The rows of one file's part of a patch from git. */
export function rowsOfPatch(part) {
  const lines = linesOf(part).slice(1);
  const first = lines.findIndex((line) => line.startsWith("@@"));
  const head = lines.splice(0, first < 0 ? lines.length : first);
  const told = head.filter((line) => !UNTOLD.test(line)).map((text) => ({ kind: "hunk", text }));
  return [...told, ...numbered(lines)];
}

/** The rows of an engine's edit. Paths in the agent's `folder` are shown from there. */
export function rowsOfEdit(diff, folder) {
  const rows = numbered(linesOf(diff));
  const pathAt = (index, mark) => {
    const text = rows[index]?.text ?? "";
    return text.startsWith(mark) && within(text.slice(mark.length), folder);
  };
  return rows.flatMap((row, index) => {
    const namesFiles = (at) =>
      pathAt(at, "--- ") && pathAt(at + 1, "+++ ") && rows[at + 2]?.text.startsWith("@@");
    if (namesFiles(index - 1) || (namesFiles(index - 2) && row.text === "@@")) return [];
    if (!namesFiles(index))
      return { ...row, text: row.text.replace(/^@@( (?=[A-Z])|$)/, "") || "⋯" };
    const [from, to] = [pathAt(index, "--- "), pathAt(index + 1, "+++ ")];
    return { kind: "path", text: from === to ? to : `${from} → ${to}` };
  });
}

export const within = (path, folder) =>
  path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;

/** With `onComment`, a line can be pressed. It gets the rows that lead up to that one. */
export function drawDiff(rows, { atFirst, onComment }) {
  const box = h(rows.some((row) => row.number) ? "div.diff.numbered" : "div.diff");
  const draw = (row, index) => {
    const line = drawRow(row, Boolean(onComment));
    if (!(onComment && row.number)) return line;
    line.onclick = ({ target }) => {
      const isSelecting = target.tagName !== "BUTTON" && !getSelection().isCollapsed;
      if (!isSelecting) onComment(rows.slice(Math.max(index - 2, 0), index + 1));
    };
    return line;
  };
  inParts(box, rows, draw, atFirst, "lines");
  // The lines are one stop for Tab, and the arrow keys go from one to the next.
  box.querySelector("button.number")?.setAttribute("tabindex", "0");
  box.onkeydown = (event) => {
    let line = event.target.closest(".line");
    while (line && STEPS[event.key]) {
      line = line[STEPS[event.key]];
      const next = line?.querySelector("button.number");
      if (!next) continue;
      event.preventDefault();
      return next.focus();
    }
  };
  return box;
}

function drawRow({ kind, text, number }, isPressable) {
  const whole = () => exact(text.replace(/\r$/, "␍"));
  const code = h("code", text.length > LONGEST_LINE ? exact(text.slice(0, LONGEST_LINE)) : whole());
  if (text.length > LONGEST_LINE) {
    const onclick = (event) => {
      event.stopPropagation();
      fill(code, whole());
    };
    code.append(h("button.quiet", { onclick }, `… ${text.length - LONGEST_LINE} more characters`));
  }
  const ariaLabel = `Comment on ${kind === "removed" ? "removed " : ""}line ${number}`;
  const margin =
    number && isPressable
      ? h("button.number", { tabIndex: -1, ariaLabel }, String(number))
      : h("span.number", number && String(number));
  return h(`div.line.${kind}`, margin, code);
}
