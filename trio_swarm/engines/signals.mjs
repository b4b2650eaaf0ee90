// In a pane: tell the daemon something by appending a line to the pane's file of signals.

import { appendFileSync, closeSync, constants, openSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { SETUP } from "./setup.mjs";

const SHORTEST_SECRET = 12;
const KEY = process.env[SETUP.keyVariable] ?? "";

// It never throws, since that would break the engine's interface.
export function appendSignal(signal) {
  try {
    let line = JSON.stringify({ ...signal, trio_swarm_time: Date.now() / 1000 });
    if (KEY.length >= SHORTEST_SECRET) line = line.replaceAll(KEY, "[redacted]");
    appendFileSync(SETUP.signals, `${line}\n`);
    const nudge = join(dirname(SETUP.signals), "nudge");
    const fifo = openSync(nudge, constants.O_WRONLY | constants.O_NONBLOCK);
    try {
      writeSync(fifo, ".");
    } finally {
      closeSync(fifo);
    }
  } catch {}
}
