// Building elements. Every string becomes a text node, so nothing is ever parsed as HTML.

// Controls, and the characters that reorder a line so that a command reads as another.
const UNSAFE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
const INVISIBLE = /[\r\p{Cf}\p{Default_Ignorable_Code_Point}]|(?! )\p{Z}/gu;
const LONGEST_REST_MS = 2000;
const LARGEST_PART = 4000;

const escaped = (character) => {
  const hex = character.codePointAt(0).toString(16);
  return hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`;
};

const plain = (text) => text.replaceAll("\r\n", "\n").replace(UNSAFE, escaped);

/** For what a person approves, where a character with no width, or a false space, matters. */
export const exact = (text) => text.replace(INVISIBLE, escaped);

/** `h("p.note", { title }, "words", child)`. Children that are empty or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter(Boolean);
  // A screen reader would say the same words again, and a selection would be lost.
  const isText = !element.firstElementChild && shown.every((child) => typeof child === "string");
  if (isText && element.textContent === shown.map(plain).join("")) return element;
  element.replaceChildren();
  for (const child of shown) element.append(typeof child === "string" ? plain(child) : child);
  return element;
}

/** The style sheet gives each status its colour. */
export function withStatus(element, status) {
  element.dataset.status = status;
  return element;
}

/** Draw so many `items` into `parent`, and then a button for as many again and so on. */
export function inParts(parent, items, draw, count, noun, from = 0) {
  const end = Math.min(from + count, items.length);
  parent.append(...items.slice(from, end).map((item, index) => draw(item, from + index)));
  if (end === items.length) return;
  const onclick = () => {
    const last = more.previousElementSibling;
    more.remove();
    inParts(parent, items, draw, Math.min(2 * count, LARGEST_PART), noun, end);
    last.nextElementSibling.querySelector("button, summary")?.focus({ preventScroll: true });
  };
  const more = h(
    "button.quiet.rest",
    { onclick },
    `Show more (${items.length - end} ${noun} left)`,
  );
  parent.append(more);
}

/** Give `parent` these children, moving as few as it can: a moved element loses the focus. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * A function that has `draw` run soon, however often it is called, and never twice at once. A slow
 * draw is followed by a longer rest, or under a flood of events the page would hardly read them.
 */
export function paced(draw) {
  let isDue = false;
  let isDrawing = false;
  let restsUntil = 0;
  const schedule = () =>
    setTimeout(() => requestAnimationFrame(run), restsUntil - performance.now());
  const run = async () => {
    const began = performance.now();
    [isDue, isDrawing] = [false, true];
    try {
      await draw();
    } finally {
      const ended = performance.now();
      restsUntil = ended + Math.min(3 * (ended - began), LONGEST_REST_MS);
      isDrawing = false;
      if (isDue) schedule();
    }
  };
  return () => {
    if (!(isDue || isDrawing)) schedule();
    isDue = true;
  };
}
