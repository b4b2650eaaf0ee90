// Reviewing an agent's work: its goal, the files that it changed, and the buttons that land them.

import { ACTIONS, applies, perform } from "./actions.js";
import { comment, unsentComments } from "./comment.js";
import { drawDiff, rowsOfPatch } from "./diff.js";
import { exact, fill, h, inParts, paced } from "./dom.js";
import { GoalCard } from "./goal.js";
import { Patch } from "./patch.js";
import { isBusy, lines, size } from "./wording.js";

const FILES_AT_FIRST = 200;
const LINES_AT_FIRST = 1000;
// A change this small is shown with its files open.
const SMALL = { files: 20, lines: 400 };
const NO_WORKTREE = "It works in your own folder, so it has no change of its own to show or merge.";

export class ChangesPanel {
  #link;
  #outbox;
  #agent;
  #goal = new GoalCard();
  /** The change that is shown, if there is one and it is up to date. */
  #change = null;
  /** What the list of files was drawn from. Drawing it again would fold up what is being read. */
  #drawn = null;
  /** How the agent stood when its change was last read. */
  #readAt = null;
  #readSoon = paced(() => this.#read());
  #shownUnsent = "";
  #openedByHand = new Map();
  #size = h("span", { role: "status" });
  #refresh = h("button.quiet", { onclick: () => this.#readSoon() }, "Refresh");
  #note = h("p.notice");
  #unsent = h("div");
  #files = h("div.files");
  #buttons = { retry: h("button"), pr: h("button"), merge: h("button.primary") };
  #bar = h("div.buttons.bar", Object.values(this.#buttons));

  constructor(link, outbox) {
    this.#link = link;
    this.#outbox = outbox;
    for (const [name, button] of Object.entries(this.#buttons)) {
      fill(button, ACTIONS[name].label).onclick = () => {
        perform(name, link, this.#agent, this.#change);
        // If the files have changed unseen the daemon refuses, and the new ones are then shown.
        this.#readSoon();
      };
    }
    const heading = h("div.heading", this.#size, this.#refresh);
    const page = h(
      "div.scrolls.page",
      this.#goal.element,
      heading,
      this.#note,
      this.#unsent,
      this.#files,
    );
    this.element = h("section.changes", { ariaLabel: "Changes" }, page, this.#bar);
  }

  update(agent, isShown) {
    this.#agent = agent;
    this.#goal.update(agent);
    this.#refresh.hidden = !agent.branch;
    if (!agent.branch) fill(this.#size, NO_WORKTREE);
    const standing = JSON.stringify([agent.work, agent.turn, agent.undone, isBusy(agent)]);
    if (!isShown) this.#readAt = null;
    else if (agent.branch && this.#link.isUp && standing !== this.#readAt) {
      this.#readAt = standing;
      this.#change = null; // Nothing is landed until the change that would land is shown.
      this.#readSoon();
    }
    this.#showButtons();
    const unsent = unsentComments(this.#outbox, agent);
    if (`${unsent}` === this.#shownUnsent) return;
    this.#shownUnsent = `${unsent}`;
    const reopen = (place) => () => comment(this.#link, this.#outbox, agent, place, []);
    fill(
      this.#unsent,
      unsent.map((place) =>
        h(
          "button.quiet.rest",
          { onclick: reopen(place) },
          `Unsent: your comment on ${exact(place)}`,
        ),
      ),
    );
  }

  showSteps(steps) {
    this.#goal.showSteps(steps);
  }

  #showButtons() {
    for (const [name, button] of Object.entries(this.#buttons)) {
      button.hidden = !applies(name, this.#agent) || (ACTIONS[name].lands && !this.#change);
      button.disabled = !this.#link.isUp;
    }
    this.#bar.hidden = Object.values(this.#buttons).every(({ hidden }) => hidden);
  }

  async #read() {
    const readAt = this.#readAt;
    if (!this.#files.firstChild) fill(this.#size, "Loading…");
    try {
      this.#show(await Patch.read(this.#link, this.#agent.id));
      if (readAt !== this.#readAt) this.#change = null;
    } catch (error) {
      if (error.isLost) this.#readAt = null;
      this.#change = this.#drawn = null;
      fill(this.#size, error.message);
      fill(this.#files);
    }
    this.#showButtons();
  }

  #show(patch) {
    const { changes } = patch;
    const { files, files_changed, left_out = [], refused = [] } = changes;
    const isSmall =
      files.length <= SMALL.files && changes.insertions + changes.deletions <= SMALL.lines;
    this.#change = files_changed > 0 ? changes : null;
    fill(this.#size, files_changed ? size(changes) : "It has no change that its base lacks.");
    const omissions = [
      ...left_out.map((path) => `${path} is a repository of its own, and is left out.\n`),
      ...refused.map((path) => `${path} has a name that git refuses, and is left out.\n`),
    ];
    const unlisted = files_changed - files.length;
    fill(this.#note, omissions.slice(0, 20), unlisted && `${unlisted} more files are not listed.`);
    const drawn = [changes.tree, changes.base, this.#takesComments].join();
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    const draw = (file, index) => this.#drawFile(file, () => patch.partsOf(index), isSmall);
    inParts(fill(this.#files), files, draw, FILES_AT_FIRST, "files");
  }

  /** To a shell, a comment would be a command. */
  get #takesComments() {
    return this.#agent.engine !== "shell" && !this.#agent.archived;
  }

  #drawFile(file, readParts, isOpenAtFirst) {
    const { path, old_path } = file;
    const name = exact(old_path ? `${old_path} → ${path}` : path).replaceAll("\n", "\\n");
    const onclick = () => this.#openedByHand.set(path, !details.open);
    const counts = h("span.counts", file.insertions === null ? "binary" : lines(file));
    const body = h("div");
    const details = h(
      "details.file",
      h("summary", { onclick }, h("span.path", name), counts),
      body,
    );
    const onComment = (rows) => {
      const { kind, number } = rows.at(-1);
      const place = `${kind === "removed" ? "the removed " : ""}line ${number} of ${path}`;
      comment(this.#link, this.#outbox, this.#agent, place, rows);
    };
    const load = async () => {
      if (!details.open || body.querySelector(".diff")) return;
      fill(body, h("p.faint", "Loading…"));
      try {
        const rows = (await readParts()).flatMap(rowsOfPatch);
        fill(
          body,
          drawDiff(rows, { atFirst: LINES_AT_FIRST, onComment: this.#takesComments && onComment }),
        );
      } catch (error) {
        this.#drawn = null; // So that the next reading tries this file again.
        fill(body, h("p.problem", error.message));
      }
    };
    details.open = this.#openedByHand.get(path) ?? isOpenAtFirst;
    details.ontoggle = load;
    load(); // Before the next frame, so that a reader's place is kept when the change is read again.
    return details;
  }
}
