"""The plug-in that follows OpenCode's interface. It appends these signals, by `event`:

    refused       {"detail"}                          the launch cannot be what was asked for
    conversation  {"id"}                              null on the home screen
    state         {"sight", "approval"}               the first says that it has started
    prompt        {"text"}                            null for a command, whose text is a template
    text          {"text"}
    tool          {"call", "tool", "input"}
    result        {"call", "ok", "output"}
    end           {"finish", "error", "wasAborted"}

It is a plug-in of the interface and not of the server. Only that kind knows which conversation is
on show, and the other kind holds up the start until an npm install has ended.
"""

import json

from trio_swarm.engines.base import GATEWAY_KEY, Setup
from trio_swarm.engines.guards import MAY_EDIT_JS

CANCEL_KEY = "C-S-F12"

_SOURCE = r"""
import { appendFileSync, closeSync, constants, openSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";

const LOOK_MILLISECONDS = 100;
const SHORTEST_SECRET = 12;
const MOST_EMPTY_STEPS = 10;
const KEY = process.env[SETUP.keyVariable] ?? "";

// It never throws, since that would break the interface.
function signal(event, fields) {
  try {
    let line = JSON.stringify({ event, ...fields, trio_swarm_time: Date.now() / 1000 });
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

function onChange(event) {
  let last;
  return (fields) => {
    if (JSON.stringify(fields) !== last) signal(event, fields);
    last = JSON.stringify(fields);
  };
}

function isEditInFolder({ permission, metadata }) {
  if (permission !== "edit") return false;
  const patched = metadata?.files?.flatMap((file) => [file.filePath, file.movePath]);
  const edited = patched?.filter(Boolean) ?? [metadata?.filepath];
  return edited.length > 0 && edited.every((path) => mayEdit(path, SETUP.cwd));
}

// Returns the requests that need no person.
function grantPermissions(api) {
  const granted = new Set();
  api.event.on("permission.asked", ({ properties: request }) => {
    const isFree = SETUP.permissions === "edits" && isEditInFolder(request);
    if (!isFree && SETUP.permissions !== "all") return;
    granted.add(request.id);
    api.client.permission
      .reply({ requestID: request.id, reply: "once" }, { throwOnError: true })
      .catch(() => granted.delete(request.id));
  });
  return granted;
}

// The interface falls back from a model that it does not know, and in a resumed conversation it
// goes back to the last prompt's. So it is given a last prompt that no model and no person sees.
async function holdToModel(api) {
  const [providerID, ...rest] = SETUP.model.split("/");
  const modelID = rest.join("/");
  const strictly = { throwOnError: true };
  const { providers } = (await api.client.config.providers({}, strictly)).data;
  if (!providers.find(({ id }) => id === providerID)?.models[modelID])
    throw new Error("OpenCode has no such model. See `opencode models`.");
  const sessionID = SETUP.conversation;
  if (!sessionID) return;
  const messages = (await api.client.session.messages({ sessionID, limit: 100 }, strictly)).data;
  const last = messages.findLast(({ info }) => info.role === "user")?.info;
  if (!last || (last.model.providerID === providerID && last.model.modelID === modelID)) return;
  const parts = [{ type: "text", text: "The model was changed.", synthetic: true, ignored: true }];
  const note = { sessionID, agent: last.agent, model: { providerID, modelID }, parts };
  await api.client.session.prompt({ ...note, noReply: true }, strictly);
}

// Seconds can pass between Enter and the first event, with an empty input on show.
function watchCalls(api, names) {
  const pending = Object.fromEntries(names.map((name) => [name, 0]));
  const session = api.client.session;
  for (const name of names) {
    const call = session[name].bind(session);
    session[name] = (...given) => {
      pending[name] += 1;
      return call(...given).finally(() => (pending[name] -= 1));
    };
  }
  return pending;
}

function follow(api) {
  const granted = grantPermissions(api);
  const pending = watchCalls(api, ["create", "prompt", "command", "shell", "summarize", "abort"]);
  const [tellConversation, tellState] = ["conversation", "state"].map(onChange);
  const askers = new Set(); // A subagent asks in a conversation of its own.
  api.event.on("permission.asked", ({ properties }) => askers.add(properties.sessionID));
  let turn = null, unreadPrompt = null, shown, hasStarted = false;

  // One conversation's turn is followed at a time, and never a subagent's.
  function turnIn(session) {
    if (!turn && !api.state.session.get(session)?.parentID)
      turn = { session, told: new Set(), reply: null, error: null, emptySteps: 0 };
    return turn?.session === session ? turn : null;
  }
  const isNews = (name) => !turn.told.has(name) && turn.told.add(name);

  function tellText(part) {
    const isReply = part.messageID === turn.reply?.id && !turn.reply.summary;
    if (isReply && part.type === "text" && part.text && isNews(part.id))
      signal("text", { text: part.text });
  }

  function tellTool({ id, callID: call, tool, state: { status, input, output, error } }) {
    turn.emptySteps = 0;
    if (status !== "pending" && isNews(id)) signal("tool", { call, tool, input });
    if (["completed", "error"].includes(status) && isNews(`${id} result`))
      signal("result", { call, ok: status === "completed", output: output ?? error });
  }

  function tellPrompt(part) {
    const isTyped = part.type === "text" && !part.synthetic;
    const isCommand = part.type === "subtask" || (part.type === "compaction" && !part.auto);
    if (!(isTyped || isCommand) || !turnIn(part.sessionID)) return;
    unreadPrompt = null;
    tellConversation({ id: part.sessionID });
    signal("prompt", { text: isCommand || pending.command ? null : part.text });
    look();
  }

  // After a reply with no finish reason it asks again, at once and without end.
  function breakLoop() {
    const message = `The model's reply was cut off ${MOST_EMPTY_STEPS - 1} times in a row.`;
    turn.loop = { name: "Loop", data: { message } };
    api.client.session.abort({ sessionID: turn.session }).catch(() => {});
  }

  api.event.on("message.updated", ({ properties: { info } }) => {
    if (info.role === "user") unreadPrompt = info.summary ? unreadPrompt : info.id;
    else if (info.sessionID === turn?.session && info.id >= (turn.reply?.id ?? "")) {
      // It goes on after some errors, such as a full context.
      if (info.id !== turn.reply?.id) {
        turn.error = null;
        if (++turn.emptySteps === MOST_EMPTY_STEPS) breakLoop();
      }
      turn.reply = info;
    }
  });
  api.event.on("message.part.updated", ({ properties: { part } }) => {
    if (part.messageID === unreadPrompt) tellPrompt(part);
    else if (part.messageID !== turn?.reply?.id) return;
    else if (part.type === "tool") tellTool(part);
    else if (part.time?.end) tellText(part);
  });
  api.event.on("session.error", ({ properties: { sessionID, error } }) => {
    if (turn && sessionID === turn.session) turn.error ??= error;
  });
  api.event.on("session.status", ({ properties: { sessionID, status } }) => {
    if (status.type !== "idle") turnIn(sessionID);
    else if (sessionID === turn?.session) {
      if (turn.reply) api.state.part(turn.reply.id).forEach(tellText);
      const { name, data } = turn.loop ?? turn.error ?? turn.reply?.error ?? {};
      const error = name && { name, message: data?.message, status: data?.statusCode };
      // A person's `!command` asks no model.
      const finish = pending.shell && !pending.abort ? "stop" : turn.reply?.finish;
      signal("end", { finish, error, wasAborted: pending.abort > 0 });
      turn = null;
    }
    look();
  });

  // At an approval Esc only rejects, and the turn goes on.
  api.renderer.keyInput.prependListener("keypress", ({ name, ctrl, shift }) => {
    if (turn && name === "f12" && ctrl && shift)
      api.client.session.abort({ sessionID: turn.session }).catch(() => {});
  });

  function look() {
    const { name, params } = api.route.current;
    const session = name === "session" ? params.sessionID : null;
    const isInPrompt = api.renderer.currentFocusedRenderable?.traits?.role === "prompt";
    hasStarted ||= api.state.ready && isInPrompt && session === SETUP.conversation;
    if (!hasStarted) return;
    const isAside = session ? api.state.session.get(session)?.parentID : name !== "home";
    if (!isAside && session !== shown) tellConversation({ id: (shown = session) });

    const requests = [...askers].flatMap((asker) => api.state.session.permission(asker));
    const request = requests.find(({ id }) => !granted.has(id));
    const hasQuestion = session && api.state.session.question(session).length > 0;
    let sight = "idle";
    if (request || hasQuestion || api.ui.dialog.open) sight = "blocked";
    else if (turn) sight = "busy";
    else if (isAside) sight = "blocked";
    else if (!isInPrompt || Object.values(pending).some(Boolean)) sight = "drafting";
    tellState({ sight, approval: request && [request.permission, request.patterns.join(", ")] });
  }
  const timer = setInterval(look, LOOK_MILLISECONDS);
  api.lifecycle.onDispose(() => clearInterval(timer));
}

export default {
  id: "trio-swarm",
  async tui(api) {
    try {
      if (SETUP.model) await holdToModel(api);
    } catch (error) {
      const detail = `The model ${SETUP.model} cannot be used. ${error?.message ?? ""}`;
      return signal("refused", { detail });
    }
    follow(api);
  },
};
"""


def source(setup: Setup, model: str | None) -> str:
    facts = {
        "signals": setup.signals,
        "cwd": setup.cwd,
        "permissions": setup.permissions,
        "conversation": setup.conversation,
        "model": model,
        "keyVariable": GATEWAY_KEY,
    }
    return f"const SETUP = {json.dumps(facts)};\n{MAY_EDIT_JS}{_SOURCE}"
