// What outlives a tab, and is shared by all of them. Where the browser forbids storage, or it is
// full, memory stands in.

import { hostName } from "./place.js";

const PREFIX = "trio-swarm.1.";

/** For a name whose value is about one machine's agents. */
export const ofHost = (name) => `${hostName ?? ""}/${name}`;

class Store {
  #unstored = new Map();

  get(name) {
    if (this.#unstored.has(name)) return this.#unstored.get(name);
    try {
      return JSON.parse(localStorage.getItem(PREFIX + name));
    } catch {
      return null;
    }
  }

  set(name, value) {
    this.#unstored.delete(name);
    if (this.setIfItFits(name, value)) return;
    this.setIfItFits(name, null); // Or a stale value would come back.
    this.#unstored.set(name, value);
  }

  /** Returns whether the value was stored, and so will outlive the tab. */
  setIfItFits(name, value) {
    try {
      if (value) localStorage.setItem(PREFIX + name, JSON.stringify(value));
      else localStorage.removeItem(PREFIX + name);
      return true;
    } catch {
      return false;
    }
  }

  /** What follows `start` in each name that begins with it. */
  namesAfter(start) {
    const names = new Set(this.#unstored.keys());
    try {
      for (const key of Object.keys(localStorage)) {
        if (key.startsWith(PREFIX)) names.add(key.slice(PREFIX.length));
      }
    } catch {}
    return [...names].filter((it) => it.startsWith(start)).map((it) => it.slice(start.length));
  }

  clear() {
    for (const name of this.namesAfter("")) this.set(name, null);
  }
}

export const store = new Store();
