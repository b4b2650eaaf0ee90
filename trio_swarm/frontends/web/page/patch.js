// An agent's whole change, as of one moment. Its text is read a page at a time, as files are opened.

const START = "\ndiff --git ";
const MOST_PAGES = 20;

function changesKind(before, after) {
  const was = /^.*\ndeleted file mode (\d\d)/.exec(before);
  const is = /^.*\nnew file mode (\d\d)/.exec(after);
  return Boolean(was && is) && was[1] !== is[1];
}

export class Patch {
  #read;
  #text = "\n";
  #next;
  #pages = 0;
  #reading = null;
  /** For each file that has begun to come, the parts of the patch that are about it. */
  #parts = [];

  static async read(link, agent) {
    const patch = new Patch();
    patch.#read = (after) => link.call("agent.diff", { agent, after });
    patch.changes = await patch.#readPage();
    return patch;
  }

  /** The parts for one of `changes.files`, which are in the same order as the patch. */
  async partsOf(index) {
    while (this.#next && this.#parts.length <= index + 1) {
      if (this.#pages >= MOST_PAGES) throw new Error("The change is too large to show this far.");
      this.#reading ??= this.#readPage().finally(() => (this.#reading = null));
      await this.#reading;
    }
    return this.#parts[index] ?? [];
  }

  async #readPage() {
    const page = await this.#read(this.#next);
    this.#text += page.patch;
    this.#next = page.next;
    this.#pages += 1;
    this.#parts = [];
    let lastHeading = null;
    for (const part of this.#text.split(START).slice(1)) {
      const heading = part.slice(0, part.indexOf("\n"));
      // A file that has become a link is deleted in one part and made in the next. The heading
      // alone would not do, since two names that are not UTF-8 can read the same.
      const isRemade = heading === lastHeading && changesKind(this.#parts.at(-1)[0], part);
      if (isRemade) this.#parts.at(-1).push(part);
      else this.#parts.push([part]);
      lastHeading = heading;
    }
    return page;
  }
}
