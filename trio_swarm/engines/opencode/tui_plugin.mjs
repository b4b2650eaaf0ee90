// The plug-in that follows OpenCode's interface. It appends these signals, by `event`:
//
//   refused       {"detail"}                          the launch cannot be what was asked for
//   conversation  {"id"}                              null on the home screen
//   state         {"sight", "approval", "asked"}      the first says that it has started
//   prompt        {"text"}                            null for a command, whose text is a template
//   text          {"text"}
//   tool          {"call", "tool", "input"}
//   result        {"call", "ok", "output"}
//   end           {"finish", "error", "wasAborted"}
//   unsent        {"text"}                            a command that would have run shell text
//   reply, retry                                      as from the server's plug-in
//
// It is a plug-in of the interface, since only that kind knows which conversation is on show. It
// also puts the questions of the server's plug-in to the person.

import { mayEdit } from "../guards.mjs";
import { SETUP } from "../setup.mjs";
import { appendSignal } from "../signals.mjs";
import { visible } from "../visible.mjs";
import { CHANNEL, describeError, explainCrash, GATE_RULE, watchReplies } from "./shared.mjs";

const LOOK_MILLISECONDS = 100;
const DIALOG_COLUMNS = 50;

const signal = (event, fields) => appendSignal({ event, ...fields });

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

// A dialog cannot scroll, so long arguments take several, each of which must be confirmed.
async function confirmCall(api, { tool, input }, isWanted) {
  const shown = visible(JSON.stringify(input ?? {}, null, 2));
  const rows = shown.match(new RegExp(`.{1,${DIALOG_COLUMNS}}`, "gu"));
  const room = Math.max(2, Math.floor(api.renderer.height / 2) - 4);
  const pages = Math.ceil(rows.length / room);
  for (let page = 0; page < pages; page++) {
    const title = `Allow ${tool}?${pages > 1 ? ` (${page + 1} of ${pages})` : ""}`;
    const message = rows.slice(page * room, (page + 1) * room).join("\n");
    if (!isWanted()) return false;
    const isConfirmed = await new Promise((resolve) => {
      const dialog = () => api.ui.DialogConfirm({ title, message, onConfirm: () => resolve(true) });
      api.ui.dialog.replace(dialog, () => resolve(false));
    });
    if (!isConfirmed) return false;
  }
  return true;
}

// Returns the calls that the server's plug-in is waiting about. The first is on show.
function askForServer(api) {
  const [channel, calls] = [new BroadcastChannel(CHANNEL), new Set()];
  let latest = Promise.resolve();
  channel.onmessage = ({ data: call }) => {
    calls.add(call);
    latest = latest.then(async () => {
      const isAllowed = await confirmCall(api, call, () => calls.has(call)).catch(() => false);
      calls.delete(call);
      channel.postMessage({ id: call.id, isAllowed });
    });
  };
  api.event.on("session.idle", ({ properties: { sessionID } }) => {
    const [shown] = calls;
    for (const call of calls) if (call.session === sessionID) calls.delete(call);
    if (shown?.session === sessionID) api.ui.dialog.clear();
  });
  api.lifecycle.onDispose(() => channel.close());
  return calls;
}

async function hasServerPlugin(api) {
  const { data: config } = await api.client.config.get({}, { throwOnError: true });
  return Boolean(config.permission?.[GATE_RULE]);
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
function watchCalls(api, names, onAnswer) {
  const pending = Object.fromEntries(names.map((name) => [name, 0]));
  const session = api.client.session;
  for (const name of names) {
    const call = session[name].bind(session);
    session[name] = (...given) => {
      pending[name] += 1;
      const answer = call(...given);
      answer
        .then(({ data, error }) => data ?? error, (error) => error?.cause?.body ?? error)
        .then((body) => onAnswer(name, given[0], body))
        .catch(() => {})
        .finally(() => (pending[name] -= 1));
      return answer;
    };
  }
  return pending;
}

function follow(api) {
  const granted = grantPermissions(api);
  const calls = askForServer(api);
  const watched = ["create", "prompt", "command", "shell", "summarize", "abort"];
  const pending = watchCalls(api, watched, hearAnswer);
  const [tellConversation, tellState] = ["conversation", "state"].map(onChange);
  const askers = new Set(); // A subagent asks in a conversation of its own.
  api.event.on("permission.asked", ({ properties }) => askers.add(properties.sessionID));
  let turn = null, unreadPrompt = null, shown, hasStarted = false;

  // OpenCode would run shell text in a command's arguments, unasked.
  const runCommand = api.client.session.command;
  api.client.session.command = async (given, options) => {
    const runsShell = new RegExp(SETUP.shellText).test(given.arguments);
    if (!runsShell || SETUP.permissions === "all") return runCommand(given, options);
    api.ui.toast({ message: SETUP.runsShell, variant: "error" });
    if (!turn) signal("unsent", { text: `/${given.command} ${given.arguments}` });
    return {};
  };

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
    const message = `The model's reply was cut off ${SETUP.mostEmptySteps - 1} times in a row.`;
    turn.loop = { name: "Loop", data: { message } };
    api.client.session.abort({ sessionID: turn.session }).catch(() => {});
  }

  function endTurn(crash) {
    if (turn.reply) api.state.part(turn.reply.id).forEach(tellText);
    const reported = turn.loop ?? turn.error ?? turn.reply?.error;
    const error = crash ?? describeError(reported, turn.reply?.providerID);
    // A person's `!command` asks no model.
    const finish = pending.shell && !pending.abort ? "stop" : turn.reply?.finish;
    signal("end", { finish, error, wasAborted: pending.abort > 0 });
    turn = null;
  }

  // A prompt that a plug-in throws on causes no event, or a turn that ends with no reason.
  async function hearAnswer(name, { sessionID, parts, command, arguments: words }, body) {
    if (name !== "prompt" && name !== "command") return;
    const crash = await explainCrash(body);
    if (crash) await Bun.sleep(LOOK_MILLISECONDS); // Events come in batches, behind the answer.
    if (turn?.session === sessionID && turn.awaitsAnswer) return endTurn(crash);
    if (turn?.session === sessionID) turn.crash ??= crash;
    if (!crash || turn) return;
    const typed = parts?.find((part) => part.type === "text" && !part.synthetic)?.text;
    signal("prompt", { text: command ? `/${command} ${words}` : (typed ?? null) });
    signal("end", { error: crash });
  }

  // It retries every 429, also one that says that the credit is gone.
  function stopIfOutOfCredit({ provider, message }) {
    const [noCredit, fromGoogle] = SETUP.creditPatterns.map((pattern) => new RegExp(pattern, "i"));
    if (!turn || !noCredit.test(message) || fromGoogle.test(provider + message)) return;
    turn.loop = { name: "APIError", data: { message, statusCode: 429 } };
    api.client.session.abort({ sessionID: turn.session }).catch(() => {});
  }

  const watch = watchReplies((event, fields) => {
    signal(event, fields);
    if (event === "retry") stopIfOutOfCredit(fields);
  });
  for (const type of ["message.updated", "session.status"]) api.event.on(type, watch);
  api.event.on("message.updated", ({ properties: { info } }) => {
    if (info.role === "user") unreadPrompt = info.summary ? unreadPrompt : info.id;
    else if (info.sessionID === turn?.session && info.id >= (turn.reply?.id ?? "")) {
      // It goes on after some errors, such as a full context.
      if (info.id !== turn.reply?.id) {
        turn.error = null;
        if (++turn.emptySteps === SETUP.mostEmptySteps) breakLoop();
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
      const error = turn.loop ?? turn.error ?? turn.reply?.error;
      const isUnexplained = error ? error.name === "UnknownError" : !turn.reply?.finish;
      const crash = isUnexplained && !pending.abort ? turn.crash : undefined;
      const isAnswerDue = pending.prompt + pending.command > 0 && !pending.abort;
      turn.awaitsAnswer = isUnexplained && !crash && isAnswerDue;
      if (!turn.awaitsAnswer) endTurn(crash);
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
    if (!isAside && session !== shown) {
      shown = session;
      tellConversation({ id: session });
    }

    const requests = [...askers].flatMap((asker) => api.state.session.permission(asker));
    const request = requests.find(({ id }) => !granted.has(id));
    const hasQuestion = session && api.state.session.question(session).length > 0;
    const [call] = calls;
    const approval = request && [request.permission, request.patterns.join(", ")];
    if (turn?.awaitsAnswer && pending.prompt + pending.command === 0) endTurn();
    let sight = "idle";
    if (call || request || hasQuestion || api.ui.dialog.open) sight = "blocked";
    else if (turn) sight = "busy";
    else if (isAside) sight = "blocked";
    else if (!isInPrompt || Object.values(pending).some(Boolean)) sight = "drafting";
    const own = request && { permission: request.permission, metadata: request.metadata };
    const asked = call ? { tool: call.tool } : own;
    tellState({ sight, approval: call ? [call.tool, JSON.stringify(call.input)] : approval, asked });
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
    if (await hasServerPlugin(api)) return follow(api);
    signal("refused", { detail: SETUP.noPlugin });
  },
};
