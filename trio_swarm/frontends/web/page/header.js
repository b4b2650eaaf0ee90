// The top of every screen but the list, with the way back.

import { fill, h } from "./dom.js";

export class Header {
  heading = h("h1", { tabIndex: -1 });
  #count = h("span");
  #back = h("a.back", { href: "#" });

  constructor(title, ...more) {
    this.title = h("div.title", fill(this.heading, title));
    this.element = h("header", this.#back, this.title, more);
  }

  update(othersWaiting) {
    this.#back.ariaLabel = `All agents${othersWaiting ? `, ${othersWaiting} waiting for you` : ""}`;
    fill(this.#back, othersWaiting && fill(this.#count, String(othersWaiting)));
  }
}
