// What the server's plug-in and the interface's have in common.

import { homedir } from "node:os";

export const CHANNEL = "trio-swarm";
// A rule for no tool. The interface looks for it, to know that the server's plug-in is loaded.
export const GATE_RULE = "trio-swarm-gate";
const LOG_BYTES = 1 << 20;
const LOG_WAIT_MILLISECONDS = 5000;

export function describeError(error, provider) {
  if (!error) return undefined;
  const { message, statusCode: status } = error.data ?? {};
  return { name: error.name, message, status, provider };
}

// Returns a listener for OpenCode's events.
export function watchReplies(tell) {
  // A fork copies finished replies, which cost nothing.
  const unfinished = new Map();
  return ({ type, properties: { info, sessionID, status } }) => {
    if (type === "session.status" && status.type === "retry") {
      const { attempt, message } = status;
      const reply = [...unfinished.values()].findLast((reply) => reply.sessionID === sessionID);
      tell("retry", { provider: reply?.providerID, attempt, message });
    }
    if (type !== "message.updated" || info.role !== "assistant") return;
    if (!info.time.completed) return void unfinished.set(info.id, info);
    if (!unfinished.delete(info.id)) return;
    const { sessionID: session, providerID, modelID, tokens, cost, finish } = info;
    const error = describeError(info.error, providerID);
    tell("reply", { session, model: `${providerID}/${modelID}`, tokens, cost, finish, error });
  };
}

// Takes the body of the server's answer to a prompt. For an exception, as from a plug-in, that has
// only a reference to the log, which is written about once a second.
export async function explainCrash(body) {
  const isUnknown = body?.info?.error?.name === "UnknownError";
  const reference = isUnknown ? `messageID=${body.info.id}` : body?.data?.ref;
  if (!reference) return undefined;
  const data = process.env.XDG_DATA_HOME || `${homedir()}/.local/share`;
  for (const end = Date.now() + LOG_WAIT_MILLISECONDS; Date.now() < end; await Bun.sleep(100)) {
    const log = Bun.file(`${data}/opencode/log/opencode.log`);
    const text = await log.slice(Math.max(0, log.size - LOG_BYTES)).text().catch(() => "");
    const lines = text.split("\n").slice(0, -1);
    const line = lines.findLast((line) => line.includes(reference) && line.includes("=ERROR "));
    const [, quoted, bare] = line?.match(/ error=(?:("(?:[^"\\]|\\.)*")|(\S+))/) ?? [];
    if (!line) continue;
    const message = (quoted ? JSON.parse(quoted) : bare)?.replace(/^Error: /, "");
    const isFromPlugin = /at (async )?(Plugin\.trigger|(experimental\.)?chat\.)/.test(line);
    return isUnknown && !isFromPlugin ? undefined : { name: "UnknownError", message, isFromPlugin };
  }
  return undefined;
}
