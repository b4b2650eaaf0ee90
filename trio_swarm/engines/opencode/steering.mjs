// Steers for a headless OpenCode. They come among the daemon's ACP lines, and are held until a tool
// has ended, which is the one moment at which another call of the model is sure to follow. What is
// still held when the turn ends is dropped, and the daemon sends it as a prompt.

import { SETUP } from "../setup.mjs";

let held = [];
let isCancelled = false;
let adding = Promise.resolve();
let unfinished = [];
const latest = new Map();

function hear(bytes) {
  const pieces = Buffer.from(bytes).toString("latin1").split("\n");
  const rest = pieces.pop();
  for (const piece of pieces) {
    const line = Buffer.from([...unfinished, piece].join(""), "latin1").toString();
    unfinished = [];
    try {
      read(JSON.parse(line));
    } catch {} // The first line may have begun before this listened.
  }
  unfinished.push(rest);
}

function read({ method, params }) {
  if (method === SETUP.steer && !isCancelled) held.push(params);
  if (method === "session/prompt" || method === "session/cancel") {
    held = [];
    isCancelled = method === "session/cancel";
  }
}

// Takes each message of the user's. A steer must keep the agent and the model of the one before it.
export function notePrompt({ sessionID, agent, model }, tell) {
  if (latest.size === 0) {
    // Not sooner, or it would take the first lines from OpenCode.
    process.stdin.on("data", hear);
    tell("listening");
  }
  latest.set(sessionID, { agent, model, variant: model?.variant });
}

export function hasSteers() {
  return held.length > 0;
}

export function addSteers(client, session, tell) {
  const due = held.filter((steer) => steer.session === session);
  held = held.filter((steer) => !due.includes(steer));
  for (const { id, parts } of due) {
    tell("steering", { id });
    const body = { ...latest.get(session), noReply: true, parts };
    adding = adding
      .then(() => client.session.prompt({ path: { id: session }, body, throwOnError: true }))
      .then(
        () => tell("steered", { id, isAdded: true }),
        () => tell("steered", { id, isAdded: false }),
      );
  }
  return adding;
}

export function whenAdded() {
  return adding;
}
