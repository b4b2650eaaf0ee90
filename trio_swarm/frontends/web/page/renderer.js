// Has the server parse the text of entries, and keeps the results while those entries are shown.

const MOST_TEXTS = 500;
const MOST_CHARACTERS = 1_000_000;

export class Renderer {
  #link;
  #results = new Map();

  constructor(link) {
    this.#link = link;
  }

  /**
   * `wanted` has a `[form, text]` for each entry's key.
   * What cannot be rendered now is shown as plain text, and is asked for again the next time.
   */
  async render(wanted) {
    const due = [];
    for (const key of this.#results.keys()) if (!wanted.has(key)) this.#results.delete(key);
    for (const [key, [, text]] of wanted) {
      if (this.#results.get(key)?.text !== text) due.push(key);
    }
    while (due.length) {
      let room = MOST_CHARACTERS;
      const isOver = (key, index) => {
        room -= wanted.get(key)[1].length;
        return index === MOST_TEXTS || (index > 0 && room < 0);
      };
      const end = due.findIndex(isOver);
      const keys = due.splice(0, end < 0 ? due.length : end);
      const texts = keys.map((key) => wanted.get(key));
      const trees = await this.#link.call("page.render", { texts }).catch(() => null);
      for (const [index, key] of keys.entries()) {
        if (trees) this.#results.set(key, { text: texts[index][1], nodes: trees[index] });
        else this.#results.delete(key);
      }
    }
  }

  nodesOf(key) {
    return this.#results.get(key)?.nodes;
  }
}
