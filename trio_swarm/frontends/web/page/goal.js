// An agent's goal: what was asked, how far it has come, and what its check and its reviewer said.

import { arrange, fill, h, withStatus } from "./dom.js";
import { webLink } from "./nodes.js";
import { firstLine, joined, stage, withoutColours } from "./wording.js";

const LANDINGS = { merge: "merge it", pr: "open a pull request" };

export class GoalCard {
  #summary = h("div");
  #steps = h("div.entries");
  #reason = h("p.notice");
  #shown = null;
  #goal = null;
  element = h("section.goal", { ariaLabel: "Goal" }, this.#summary, this.#reason, this.#steps);

  update({ goal }) {
    this.#goal = goal;
    // After an undo or a cancel, the verdicts are about other files.
    this.#steps.hidden = goal?.stage === "cancelled";
    this.#showReason();
    if (this.#shown === JSON.stringify(goal)) return;
    this.#shown = JSON.stringify(goal);
    fill(this.#summary, goal && drawSummary(goal));
  }

  /** `steps` are the elements of the checks and reviews since the latest turn. */
  showSteps(steps) {
    arrange(this.#steps, steps);
    this.#showReason();
  }

  #showReason() {
    const { code, detail = "" } = this.#goal?.reason ?? {};
    const isBelow =
      ["CHECK_FAILED", "NO_PROGRESS"].includes(code) && this.#steps.querySelector(".failed");
    fill(this.#reason, withoutColours(isBelow ? firstLine(detail) : detail));
  }
}

function drawSummary(goal) {
  const { check, review, land, commit, url, outcome } = goal;
  const status = withStatus(h("b", stage(goal)), outcome ?? "working");
  const terms = joined(check && `check ${check}`, review && `review by ${review}`, LANDINGS[land]);
  return [
    h("p", status, commit && [" as ", h("code", commit.slice(0, 10))]),
    url && h("p", webLink(url, url)),
    h("p.faint", terms),
  ];
}
