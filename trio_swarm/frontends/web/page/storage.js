// What outlives a reload. Where the browser forbids storage, or it is full, memory stands in.

class Store {
  #area;
  #unstored = new Map();

  constructor(area) {
    this.#area = area;
  }

  get(name) {
    if (this.#unstored.has(name)) return this.#unstored.get(name);
    try {
      return JSON.parse(window[this.#area].getItem(`trio-swarm.1.${name}`));
    } catch {
      return null;
    }
  }

  set(name, value) {
    this.#unstored.delete(name);
    try {
      // Removed first, so that a value that does not fit leaves no stale one behind.
      window[this.#area].removeItem(`trio-swarm.1.${name}`);
      if (value) window[this.#area].setItem(`trio-swarm.1.${name}`, JSON.stringify(value));
    } catch {
      this.#unstored.set(name, value);
    }
  }
}

export const browserStore = new Store("localStorage");
export const tabStore = new Store("sessionStorage");
