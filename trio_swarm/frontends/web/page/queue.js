// The prompts that wait, each of which can be moved, sent into the running turn or withdrawn.

import { steer } from "./actions.js";
import { ask } from "./dialog.js";
import { arrange, fill, h, paced } from "./dom.js";
import { whenSettled } from "./settling.js";
import { counted, isWorking, joined } from "./wording.js";

const END_OF_TIME = "9999-01-01T00:00:00Z";
const SETTLE_MS = 400;
const MOST_SHOWN = 200;
const SHOWN_CHARACTERS = 600;

export class QueuePanel {
  #link;
  #agent;
  #isShown = false;
  #callOffSettling;
  #isOutdated = true;
  #rows = new Map();
  #list = h("ol.queue");
  #note = h("p.empty");
  #problem = h("p.problem", { role: "alert" });
  #readSoon = paced(() => this.#read());
  element = h(
    "section.scrolls.page",
    { ariaLabel: "Queue" },
    this.#problem,
    this.#list,
    this.#note,
  );

  constructor(link) {
    this.#link = link;
  }

  update(agent, isShown) {
    this.#isOutdated ||= agent.queued !== this.#agent?.queued;
    this.#agent = agent;
    this.#isShown = isShown;
    this.#list.inert = !this.#link.isUp;
    this.#list.classList.toggle("working", isWorking(agent));
    if (isShown && this.#isOutdated && this.#link.isUp) this.#readSoon();
  }

  outdate() {
    this.#isOutdated = true;
    if (this.#isShown) this.#readSoon();
  }

  async #read() {
    this.#isOutdated = false;
    try {
      const turns = [];
      for (let more = true; more; ) {
        const after = turns.at(-1)?.id;
        const page = await this.#call("turn.list", { unfinished_at: END_OF_TIME, after });
        turns.push(...page.turns);
        more = page.more;
      }
      const queued = turns.filter(({ status }) => status === "queued");
      this.#show(queued.sort((one, other) => one.position - other.position));
    } catch (error) {
      this.#isOutdated = error.isLost;
      if (!error.isLost) fill(this.#problem, error.message);
    }
  }

  #show(queued) {
    const [focused, order] = [document.activeElement, `${[...this.#rows.keys()]}`];
    const shown = queued.slice(0, MOST_SHOWN);
    this.#rows = new Map(
      shown.map((turn) => [turn.id, this.#rows.get(turn.id) ?? this.#row(turn)]),
    );
    for (const { id, position } of shown) {
      const row = this.#rows.get(id);
      row.position = position;
      row.up.ariaDisabled = String(position === 1);
      row.down.ariaDisabled = String(position === queued.length);
    }
    if (`${[...this.#rows.keys()]}` !== order) this.#ignoreTaps();
    arrange(
      this.#list,
      [...this.#rows.values()].map(({ element }) => element),
    );
    if (this.#list.contains(focused)) focused.focus();
    const rest = queued.length - shown.length;
    fill(this.#note, rest ? `And ${rest} more.` : !queued.length && "Nothing is queued.");
  }

  #row({ id: turn, prompt, source, images, if_done }) {
    const button = (look, label, ariaLabel, deed) => {
      const onclick = ({ target }) => target.ariaDisabled !== "true" && this.#try(deed);
      return h(look, { ariaLabel: `${ariaLabel} ${turn}`, onclick }, label);
    };
    const move = (params) => this.#call("turn.move", { turn, ...params });
    const row = {
      up: button("button.icon", "↑", "Move up", () => move({ position: row.position - 1 })),
      down: button("button.icon", "↓", "Move down", () => move({ position: row.position + 1 })),
    };
    const start =
      prompt.length > SHOWN_CHARACTERS ? `${prompt.slice(0, SHOWN_CHARACTERS)}…` : prompt;
    const now = () =>
      steer(
        () => this.#agent,
        () => move({ now: true }),
      );
    const withdraw = () =>
      ask({
        title: `Withdraw ${turn}?`,
        effect: start,
        verb: "Withdraw",
        isGrave: true,
        run: async () => void (await this.#call("agent.cancel", { turn, if_queued: true })),
      });
    const photos = images?.length && counted(images.length, "image");
    row.element = h(
      "li",
      h("small", joined(turn, source !== "client" && source, if_done && "if done", photos)),
      h("p", start.trim()),
      h(
        "div.buttons",
        row.up,
        row.down,
        button("button.now", "Now", "Send now", now),
        button("button.danger", "Withdraw", "Withdraw", withdraw),
      ),
    );
    return row;
  }

  /** A second tap, or one that is on its way, would meet another prompt's button. */
  #ignoreTaps() {
    this.#callOffSettling?.();
    this.#list.classList.add("settling");
    this.#callOffSettling = whenSettled(SETTLE_MS, () => this.#list.classList.remove("settling"));
  }

  #call(method, params) {
    return this.#link.call(method, { agent: this.#agent.id, ...params });
  }

  async #try(deed) {
    this.#ignoreTaps();
    fill(this.#problem);
    try {
      await deed();
    } catch (error) {
      fill(this.#problem, error.message);
    }
  }
}
