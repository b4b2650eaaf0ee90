// Fold events into the entries of a transcript. It touches no element. The events may begin
// anywhere in a log, so an end may come without its start.
//
// frontends/shared/transcript.py is the same fold in Python, and one file of events in the tests
// holds the two to the same result.

const STATES = { held: "is held", stopped: "was stopped", failed: "failed to start" };
const ENDS_A_MESSAGE = ["turn.started", "tool.started", "request.opened", "request.closed"];
const WAITING = "Waiting for another task, a set time or a place under limits.max_working.";

export class Fold {
  entries = [];
  /** Prompts that wait for their turn, by turn, in the order in which they will run. */
  queued = new Map();
  #tools = new Map();
  #requests = new Map();
  #saidOfState = null;
  #longestText;
  /**
   * The message that a chunk would go on with: null for none, and undefined until that is known.
   * A notice or a withdrawn prompt does not end it, or its Markdown would be cut in two.
   */
  #speech;

  /**
   * A longer text is cut at a line's end, and each of its entries is marked `isCut`.
   * One that `isFirst` may have begun before these events.
   */
  constructor(longestText = Infinity) {
    this.#longestText = longestText;
  }

  add(event) {
    const { type, seq, turn } = event;
    if (ENDS_A_MESSAGE.includes(type)) this.#speech = null;
    switch (type) {
      case "text":
      case "thought":
        return this.#addText(event);
      case "turn.queued":
        return this.#queue(event);
      case "turn.moved":
        return this.queued.has(turn) && this.#place(turn, this.queued.get(turn), event.position);
      case "turn.started":
        return this.#begin(turn);
      case "turn.ended":
        return this.#end(event);
      case "tool.started": {
        const { name, title, input, diff } = event;
        this.#tools.delete(event.call);
        return Object.assign(this.#tool(event), { name, title, input, diff });
      }
      case "tool.output":
      case "tool.ended":
        return this.#addOutput(event);
      case "request.opened":
        return this.#requests.set(event.request.id, event.request);
      case "request.closed":
        return this.#push({ ...event, kind: "answer", asked: this.#requests.get(event.request) });
      case "notice":
        return this.#push({ kind: "notice", seq, text: event.text });
      case "background": {
        const tasks = event.tasks.join("; ") || "nothing any more";
        return this.#push({ kind: "remark", seq, text: `In the background: ${tasks}` });
      }
      case "wakeups": {
        const wakeups = event.wakeups.join("; ") || "not any more";
        return this.#push({ kind: "remark", seq, text: `Will wake itself: ${wakeups}` });
      }
      case "agent.removed": {
        const text = `The agent was ${event.archived ? "archived" : "removed"}.`;
        return this.#push({ kind: "remark", seq, text });
      }
      case "agent.state":
        return this.#addState(event);
    }
  }

  /** A hold is logged again when its engine ends, at each retry and by each daemon. */
  #addState({ seq, state, reason }) {
    if (state === "starting") return;
    let text = STATES[state] && `The agent ${STATES[state]}${reason ? `: ${reason.detail}` : "."}`;
    if (state === "asleep" && this.queued.size) text = WAITING;
    if (text && text !== this.#saidOfState) this.#push({ kind: "remark", seq, text });
    this.#saidOfState = text;
  }

  #addText({ type, seq, turn, text }) {
    const last = this.#speech;
    const begin = (fields) => (this.#speech = this.#push({ kind: type, seq, turn, ...fields }));
    if (last?.kind !== type || last.turn !== turn)
      return begin({ text, isFirst: last === undefined });
    const cut = last.text.length > this.#longestText && text.indexOf("\n") + 1;
    if (!cut) return Object.assign(last, { text: last.text + text });
    Object.assign(last, { text: last.text + text.slice(0, cut), isCut: true });
    begin({ text: text.slice(cut), isCut: true });
  }

  #queue({ seq, turn, prompt, source, position, images }) {
    const shown = images?.length ? ` [${images.length} image${images.length > 1 ? "s" : ""}]` : "";
    const text = prompt.trimEnd() + shown;
    this.#place(turn, { kind: "prompt", seq, text, source, isQueued: true }, position);
  }

  #place(turn, entry, position) {
    this.queued.delete(turn);
    if (position <= this.queued.size) {
      const inOrder = [...this.queued];
      inOrder.splice(position - 1, 0, [turn, entry]);
      this.queued = new Map(inOrder);
    } else this.queued.set(turn, entry);
  }

  #begin(turn) {
    const entry = this.queued.get(turn);
    if (this.queued.delete(turn)) this.#push(Object.assign(entry, { isQueued: false }));
  }

  #end(event) {
    this.#begin(event.turn);
    for (const tool of this.#tools.values()) {
      if (tool.turn === event.turn) Object.assign(tool, { status: "unfinished" });
    }
    this.#push({ ...event, kind: "outcome" });
  }

  #tool({ seq, turn, call }) {
    if (!this.#tools.has(call)) {
      const entry = { kind: "tool", seq, turn, title: "A tool", output: "", status: "working" };
      this.#tools.set(call, this.#push(entry));
    }
    return this.#tools.get(call);
  }

  #addOutput(event) {
    const tool = this.#tool(event);
    Object.assign(tool, { output: tool.output + event.output });
    if (event.type !== "tool.ended") return;
    Object.assign(tool, { status: event.ok ? "done" : "failed", diff: event.diff ?? tool.diff });
    this.#tools.delete(event.call);
  }

  #push(entry) {
    this.entries.push(entry);
    return entry;
  }
}
