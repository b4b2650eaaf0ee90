// The plug-in of OpenCode's server. It asks where OpenCode would not, and says what ACP does not.
//
// Headless, it writes among OpenCode's ACP lines: requests for permission, and notifications of the
// method SETUP.news. By `event`, these are:
//
//   loaded   {"steers"}
//   listening {}                          it reads the daemon's lines from now on
//   steering {"id"}                       it has begun to add that steer to the history
//   steered  {"id", "isAdded"}
//   blind    {"model"}                    the model is told of an image, and not shown it
//   reply    {"session", "model", "tokens", "cost", "finish", "error"}   one call of the model
//   retry    {"provider", "attempt", "message"}
//   crash    {"error"}                    why the prompt failed, which only OpenCode's log says
//
// An error is {"name", "message", "status", "provider", "isFromPlugin"}. In a pane it only
// asks, through the plug-in of the interface, which sends the same news as signals.

import { denialOf, isDenied, listenForReasons } from "../denials.mjs";
import { SETUP } from "../setup.mjs";
import { CHANNEL, explainCrash, GATE_RULE, watchReplies } from "./shared.mjs";
import { addSteers, hasSteers, notePrompt, whenAdded } from "./steering.mjs";

const OURS = process.env[SETUP.marker]?.split(" ");
delete process.env[SETUP.marker];

// Its own tools: those that change nothing, and those that ask.
const READING = [
  ...["read", "glob", "grep", "lsp", "skill", "todowrite", "question", "invalid", "plan_exit"],
  ...["list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"],
];
const ASKING = ["bash", "edit", "write", "apply_patch", "webfetch", "websearch", "task"];
const NOT_ASKED_ABOUT = [
  ...["cd", "chdir", "popd", "pushd", "push-location", "set-location"],
  ...["if", "for", "while", "until", "case", "select", "function", "time", "coproc"],
  ...["export", "declare", "typeset", "readonly", "local", "unset", "unsetenv"],
];
const DENIED = "The user rejected permission to use this specific tool call.";

// Neither a blanket `allow` nor switching a tool on is a decision to run it unasked.
function tightenRules(config) {
  for (const holder of [config, ...Object.values(config.agent ?? {})]) {
    const rules = holder?.permission ?? {};
    if (rules["*"] === "allow") delete rules["*"];
    if (rules["*"]?.["*"] === "allow") delete rules["*"]["*"];
    for (const [tool, isOn] of Object.entries(holder?.tools ?? {})) {
      const name = ["write", "patch"].includes(tool) ? "edit" : tool;
      if (isOn && rules[name] === "allow" && !READING.includes(name)) {
        rules[name] = name === "task" ? "deny" : "ask";
      } else if (!isOn && rules[name] === "deny" && ASKING.includes(name)) {
        delete rules[name]; // The last rule wins, and ours came after it.
        rules[name] = "deny";
      }
    }
  }
}

// What the person's settings allow, the daemon's deny rules must see all the same.
function askAboutAllWork(config) {
  for (const rules of [config, ...Object.values(config.agent ?? {})].map((it) => it?.permission)) {
    for (const [name, rule] of Object.entries(rules ?? {})) {
      if (!["bash", "edit"].some((tool) => matches(tool, name))) continue;
      if (rule === "allow") rules[name] = "ask";
      for (const pattern of typeof rule === "object" ? Object.keys(rule) : []) {
        if (rule[pattern] === "allow") rule[pattern] = "ask";
      }
    }
  }
}

// OpenCode asks about each simple command of a script but `cd`. So a script with none, such as
// `> file`, would run unasked.
function hasCommandToAskAbout(script) {
  const preamble = /^\s*(cd +[\w./~@+-]+ *(&&|;)\s*|\w+=[\w./:,@+-]* +)*/;
  const word = script.trim().replace(preamble, "").match(/^([a-z./][\w./+-]*)($| +[^ (])/)?.[1];
  return word !== undefined && !NOT_ASKED_ABOUT.includes(word);
}

function matches(name, pattern) {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll("*", ".*").replaceAll("?", ".")}$`, "s").test(name);
}

// OpenCode allows an MCP tool that no rule names, and consults no rule for a tool from a file or a
// plug-in, even one that takes the name of its own.
async function needsOurApproval(client, tool, agentName) {
  const ids = (await client.tool.ids({ throwOnError: true })).data;
  const definitions = ids.filter((id) => id === tool).length;
  if (definitions < 2 && [...READING, ...ASKING].includes(tool)) return false;
  const agents = (await client.app.agents({ throwOnError: true })).data;
  const rules = agents.find(({ name }) => name === agentName)?.permission ?? [];
  const rule = rules.findLast((rule) => rule.pattern === "*" && matches(tool, rule.permission));
  if (!rule || (rule.permission === "*" && rule.action === "allow")) return true;
  return definitions > 0 && rule.action !== "allow";
}

function write(message) {
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
}

function tell(event, fields) {
  if (SETUP.isHeadless) write({ method: SETUP.news, params: { event, ...fields } });
}

const waiting = new Map();

function settle(id, isAllowed) {
  waiting.get(id)?.resolve(isAllowed);
  waiting.delete(id);
}

// Each of these returns the function that sends a request.
function connectToDaemon() {
  let rest = "";
  const hear = (bytes) => {
    const lines = (rest + bytes).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      const id = [...waiting.keys()].find((id) => line.includes(id));
      if (id) settle(id, JSON.parse(line).result?.outcome?.optionId === "allow_once");
    }
  };
  const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, kind }));
  return ({ id, session, call, tool, input }) => {
    // Not sooner, or it would take the first lines from OpenCode, which listens after we load.
    process.stdin.off("data", hear).on("data", hear);
    const toolCall = { toolCallId: call, title: tool, kind: "other", rawInput: input };
    const params = { sessionId: session, toolCall, options };
    write({ id, method: "session/request_permission", params });
  };
}

function connectToInterface() {
  const channel = new BroadcastChannel(CHANNEL);
  channel.onmessage = ({ data }) => settle(data.id, data.isAllowed === true);
  channel.unref?.();
  return (request) => channel.postMessage(request);
}

// OpenCode's ACP side calls its server with `fetch`, and drops what an error says.
function explainCrashes() {
  const plain = globalThis.fetch;
  const explaining = async (request, options) => {
    const response = await plain(request, options);
    const prompts = /^http:\/\/127\.0\.0\.1:\d+\/session\/\w+\/(message|command|summarize)($|\?)/;
    if (request.method === "POST" && prompts.test(request.url)) {
      const error = await response.clone().json().then(explainCrash).catch(() => undefined);
      if (error) tell("crash", { error });
    }
    return response;
  };
  globalThis.fetch = Object.assign(explaining, plain);
}

const send = OURS && (SETUP.isHeadless ? connectToDaemon() : connectToInterface());
if (OURS && SETUP.isHeadless) explainCrashes();

function askPerson(request) {
  const id = `${CHANNEL}-${crypto.randomUUID()}`;
  return new Promise((resolve) => {
    waiting.set(id, { session: request.session, resolve });
    send({ id, ...request });
  });
}

function isImage(part) {
  return part.type === "file" && part.mime.startsWith("image/");
}

async function server({ client }) {
  if (!OURS) return {}; // A command of the agent's has started OpenCode, with our settings.
  const watch = watchReplies(tell);
  const agents = new Map();
  const [withNewImage, withUsersImage] = [new Set(), new Set()];
  return {
    async config(config) {
      if (SETUP.mustAsk) tightenRules(config);
      if (SETUP.deniesWork) askAboutAllWork(config);
      config.permission[GATE_RULE] = "allow";
      tell("loaded", { steers: true });
    },
    async event({ event }) {
      watch(event);
      // No hook follows a tool that has failed or was denied.
      const { part } = event.properties;
      if (part?.type === "tool" && part.state.status === "error") {
        await addSteers(client, part.sessionID, tell);
      }
      if (event.type !== "session.idle") return;
      for (const [id, { session }] of waiting) {
        if (session === event.properties.sessionID) settle(id, false);
      }
    },
    // Other plug-ins have had the prompt by now.
    async "chat.message"(_, { message, parts }) {
      if (parts.every((part) => part.type === "text" && !part.text?.trim()))
        throw new Error("Nothing was left of it.");
      if (SETUP.isHeadless) notePrompt(message, tell);
      if (parts.some(isImage)) withNewImage.add(message.sessionID);
    },
    // Not sooner, since OpenCode runs npm more than once as it starts.
    async "shell.env"() {
      for (const name of OURS) delete process.env[name];
    },
    async "chat.params"({ sessionID, agent, model }) {
      if (agent === "title") return;
      agents.set(sessionID, agent);
      // Nothing is known of a gateway's model, so the person who sends it an image is believed.
      if (model.providerID === SETUP.ownProvider && withUsersImage.has(sessionID)) {
        model.capabilities.input.image = true;
      }
      if (withNewImage.delete(sessionID) && !model.capabilities.input.image) {
        tell("blind", { model: `${model.providerID}/${model.id}` });
      }
    },
    async "experimental.chat.messages.transform"(_, { messages }) {
      await whenAdded(); // So that OpenCode finds a steer before it can end the turn.
      const imaged = messages.find(({ info, parts }) => info.role === "user" && parts.some(isImage));
      if (imaged) withUsersImage.add(imaged.info.sessionID);
      for (const { callID, state } of messages.flatMap(({ parts }) => parts)) {
        if (state?.status === "error") state.error = denialOf(callID) ?? state.error;
      }
    },
    // Only while it is needed. Waiting for any such hook, OpenCode forgets that a subtask was
    // cancelled, and runs it again with the next prompt.
    get "tool.execute.after"() {
      return hasSteers() ? ({ sessionID }) => addSteers(client, sessionID, tell) : undefined;
    },
    async "tool.execute.before"({ tool, sessionID: session, callID: call }, { args: input }) {
      if (!SETUP.mustAsk) return;
      if (SETUP.isHeadless) listenForReasons();
      if (isDenied(tool) || (await needsOurApproval(client, tool, agents.get(session)))) {
        if (!(await askPerson({ session, call, tool, input }))) throw new Error(DENIED);
      } else if (tool === "bash" && !hasCommandToAskAbout(String(input.command))) {
        input.command = `true; ${input.command}`;
      }
    },
  };
}

export default { id: "trio-swarm-server", server };
