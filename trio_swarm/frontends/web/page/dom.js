// Building elements. Every string becomes a text node, so nothing is ever parsed as HTML.

// Controls, and the characters that reorder a line so that a command reads as another.
const UNSAFE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
const INVISIBLE = /[\r\p{Cf}\p{Default_Ignorable_Code_Point}]|(?! )\p{Z}/gu;
const LONGEST_REST_MS = 2000;

const escaped = (character) => {
  const hex = character.codePointAt(0).toString(16);
  return hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`;
};

export const plain = (text) => text.replaceAll("\r\n", "\n").replace(UNSAFE, escaped);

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
  const shown = children.flat().filter(Boolean);
  // A screen reader would say the same words again, and a selection would be lost.
  const isText = !element.firstElementChild && shown.every((child) => typeof child === "string");
  if (isText && element.textContent === shown.map(plain).join("")) return element;
  element.replaceChildren();
  for (const child of shown) element.append(typeof child === "string" ? plain(child) : child);
  return element;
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
 * A function that has `draw` run soon, however often it is called. A slow draw is followed by a
 * longer rest, or under a flood of events the page would draw and hardly read.
 */
export function paced(draw) {
  let isDue = false;
  let restMs = 0;
  const run = () => {
    const began = performance.now();
    isDue = false;
    draw();
    restMs = Math.min(4 * (performance.now() - began), LONGEST_REST_MS);
  };
  return () => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => requestAnimationFrame(run), restMs);
  };
}
