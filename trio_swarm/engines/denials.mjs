// What a script needs for the daemon's deny rules to hold, and for the model to hear of a denial.

import { SETUP } from "./setup.mjs";

// Whether a rule names the tool, so that it must be asked about whatever the engine would allow.
export function isDenied(tool) {
  return SETUP.deniedTools !== null && new RegExp(SETUP.deniedTools).test(tool);
}

const reasons = new Map();
let unfinished = "";

function hear(bytes) {
  const lines = (unfinished + Buffer.from(bytes).toString("latin1")).split("\n");
  unfinished = lines.pop();
  for (const line of lines.filter((it) => it.includes('"trio-swarm/denial"'))) {
    const message = JSON.parse(Buffer.from(line, "latin1").toString());
    const denial = message.result?._meta?.["trio-swarm/denial"];
    if (denial) reasons.set(denial.call, denial.reason);
  }
}

// ACP has no place for a denial's reason, so the daemon adds it to its answer. Call this only once
// the engine reads its input, or it would take the first lines from it.
export function listenForReasons() {
  process.stdin.off("data", hear).on("data", hear);
}

// The words for the model in place of the engine's own, if that call was denied with a reason.
export function denialOf(call) {
  return reasons.has(call) ? `The user denied this: ${reasons.get(call)}` : undefined;
}
