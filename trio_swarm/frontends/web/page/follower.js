// A box that scrolls. It sticks to its end until the person scrolls up, and then holds still.

import { h } from "./dom.js";

const NEAR_END_PX = 40;
const NEAR_START_PX = 300;

export class Follower {
  isFollowing = true;
  #box;
  #latest = h("button.latest", { hidden: true, onclick: () => this.follow() }, "↓ Latest");
  #last = { scrollTop: 0, scrollHeight: 0, clientHeight: 0 };
  #sizes = new ResizeObserver(() => this.isFollowing && this.follow());

  constructor(content, onScroll) {
    this.#box = h("div.scrolls", { tabIndex: 0 }, content);
    this.elements = [this.#box, this.#latest];
    this.#box.onscroll = () => {
      this.#look();
      onScroll();
    };
    // Whoever opens a tool call wants to read it, and not to be carried past it.
    this.#box.onclick = ({ target }) => {
      if (target.closest("details:not([open]) > summary"))
        requestAnimationFrame(() => this.#letGo());
    };
    this.#sizes.observe(this.#box);
  }

  get isNearStart() {
    return this.#box.clientHeight > 0 && this.#box.scrollTop < NEAR_START_PX;
  }

  close() {
    this.#sizes.disconnect();
  }

  follow() {
    this.isFollowing = this.#latest.hidden = true;
    this.#box.scrollTop = this.#box.scrollHeight;
    this.#note();
  }

  /** Alter the content. `isAtStart` says that it grows or shrinks above what is being read. */
  change(isAtStart, alter) {
    this.#look(); // The event for a scroll that has just happened is yet to come.
    const fromEnd = this.#box.scrollHeight - this.#box.scrollTop;
    alter();
    if (this.isFollowing) return this.follow();
    if (isAtStart) this.#box.scrollTop = this.#box.scrollHeight - fromEnd;
    this.#note();
  }

  get #isNearEnd() {
    return this.#box.scrollHeight - this.#box.scrollTop - this.#box.clientHeight < NEAR_END_PX;
  }

  #letGo() {
    this.isFollowing = this.#latest.hidden = this.#isNearEnd;
  }

  #look() {
    const [now, last] = [this.#box, this.#last];
    // A box that grows, or content that shrinks, pulls the top up as well. That is not the person.
    const pulled =
      Math.max(now.clientHeight - last.clientHeight, 0) +
      Math.max(last.scrollHeight - now.scrollHeight, 0);
    if (this.#isNearEnd || now.scrollTop < last.scrollTop - pulled - 1) this.#letGo();
    this.#note();
  }

  #note() {
    const { scrollTop, scrollHeight, clientHeight } = this.#box;
    this.#last = { scrollTop, scrollHeight, clientHeight };
  }
}
