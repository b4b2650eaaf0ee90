import { h } from "./dom.js";

/** Resolves to whether it worked. */
export async function copy(text) {
  if (navigator.clipboard) {
    return navigator.clipboard.writeText(text).then(
      () => true,
      () => false,
    );
  }
  // On plain HTTP, as over a private network, there is only the older way.
  const focused = document.activeElement;
  const holder = h("textarea.unseen", { value: text, readOnly: true });
  (document.querySelector("dialog[open]") ?? document.body).append(holder);
  holder.select();
  const isCopied = document.execCommand("copy");
  holder.remove();
  focused?.focus({ preventScroll: true });
  return isCopied;
}
