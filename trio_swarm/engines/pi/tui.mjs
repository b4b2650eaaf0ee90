// How the extension speaks in pi's interface: to a person in a dialog, to the daemon in signals.

import { execSync } from "node:child_process";
import { existsSync, writeSync } from "node:fs";
import { SETUP } from "../setup.mjs";
import { visible } from "../visible.mjs";

const PANE = SETUP.pane;
const [YES, ALWAYS, NO] = ["Yes", "Yes, and allow all edits in this folder", "No"];
const SHOW_ALL = "Show all of it";
const DIALOG_FRAME_ROWS = 20;

// It waits, so that signals are stored in order and before pi goes on.
function signal(type, fields) {
  execSync(PANE.hook, { input: JSON.stringify({ type, ...fields }), stdio: "pipe", cwd: "/" });
}

function describe(value) {
  if (value === null || typeof value !== "object") return String(value);
  const entries = Object.entries(value).map(([name, member]) => {
    const text = describe(member);
    const isBlock = text.includes("\n") || (member && typeof member === "object");
    return isBlock ? `${name}:\n  ${text.replaceAll("\n", "\n  ")}` : `${name}: ${text}`;
  });
  return entries.join("\n");
}

export async function askApproval(ctx, call, isEdit) {
  const detail = visible(describe(call.input));
  const width = Math.max(10, (process.stdout.columns ?? 80) - 4);
  const rows = detail.match(new RegExp(`.{1,${width}}|^$`, "gmu"));
  const room = Math.max(2, (process.stdout.rows ?? 24) - DIALOG_FRAME_ROWS);
  const isCut = rows.length > room;
  const rest = `… and ${rows.length - room} more lines`;
  const shown = isCut ? [...rows.slice(0, room), rest].join("\n") : detail;
  const question = `Allow ${visible(call.tool)}?\n\n${shown}`;
  const choices = [YES, ...(isEdit ? [ALWAYS] : []), NO, ...(isCut ? [SHOW_ALL] : [])];
  const choose = () => ctx.ui.select(question, choices, { signal: ctx.signal });

  signal("asking", call);
  try {
    let choice = await choose();
    while (choice === SHOW_ALL) {
      await ctx.ui.editor("The whole request. Changes made here have no effect.", detail);
      choice = await choose();
    }
    if (choice === undefined) ctx.abort(); // Esc stops the turn here as it does anywhere else.
    const allow = choice === YES || choice === ALWAYS;
    return { allow, always: choice === ALWAYS, reason: "The user denied this." };
  } finally {
    signal("answered");
  }
}

function exitForWantOfConversation() {
  const leaveAlternateScreen = "\x1b[?1049l";
  const lost = `pi has no conversation ${PANE.conversation} for this folder.`;
  process.on("exit", () => writeSync(2, `${leaveAlternateScreen}\r\n${lost}\r\n`));
  process.exit(1);
}

// pi has no event for a command, or for a prompt that another extension takes. Its session says so
// only to the caller of `prompt`.
function reportSubmissions(session) {
  const mark = Symbol.for("trio-swarm");
  if (!session?.prompt || session[mark]) return; // A reload runs this again.
  const { prompt } = session;
  session[mark] = prompt;
  let undecided = 0;
  session.prompt = function (text, options) {
    const isTyped = options?.source === undefined;
    const runner = this.extensionRunner;
    const isCommand = text.startsWith("/") && runner.getCommand(text.slice(1).split(" ")[0]);
    let problem, isDecided;
    const stopListening = runner.onError(({ event, error }) => {
      if (event === "command") problem = error;
    });
    const decide = (how) => {
      if (isDecided) return;
      isDecided = true;
      undecided -= 1;
      stopListening();
      // The extension may have started a run with words of its own.
      const isOver = how === "handled" && undecided === 0 && this.isIdle;
      if (isTyped) signal("decided", { isOver, problem });
    };
    undecided += 1;
    if (isTyped) signal("submitted", { command: isCommand ? text : null });
    const preflightResult = (how) => {
      decide(how);
      options?.preflightResult?.(how);
    };
    return prompt.call(this, text, { ...options, preflightResult }).finally(decide);
  };
}

// Extensions share one `ui`, and those that hear the same event one `ctx`. We hear it first.
function reportOtherExtensions(pi) {
  pi.on("session_start", (_, { ui }) => {
    ui.plainNotify ??= ui.notify;
    const notify = ui.plainNotify;
    ui.notify = (message, kind) => {
      signal("notify", { message, kind });
      return notify(message, kind);
    };
  });
  for (const type of ["before_agent_start", "agent_start", "turn_start", "context"]) {
    pi.on(type, (_, ctx) => {
      const { abort } = ctx;
      ctx.abort = () => {
        signal("extension_abort");
        return abort();
      };
    });
  }
}

export function reportEvents(pi, { VERSION: version, AgentSession }) {
  reportSubmissions(AgentSession?.prototype);
  reportOtherExtensions(pi);
  const forward = (type, pick = (event) => event) =>
    pi.on(type, (event) => signal(type, pick(event)));

  pi.on("session_start", ({ reason }, { sessionManager }) => {
    const session = sessionManager.getSessionId();
    const isFound = session === PANE.conversation && existsSync(sessionManager.getSessionFile());
    // pi would go on with an empty conversation under the same id.
    if (reason === "startup" && PANE.conversation && !isFound) exitForWantOfConversation();
    const isResumed = existsSync(sessionManager.getSessionFile() ?? "");
    signal("session_start", { version, session, isResumed });
  });

  pi.on("input", ({ text: typed, images, source }) => {
    if (source !== "interactive") return undefined;
    const text = typed.replaceAll(PANE.tab, "\t").replace(new RegExp(`^${PANE.shield}!`), "!");
    signal("input", { text });
    return text === typed ? undefined : { action: "transform", text, images };
  });

  // Other extensions may take long to prepare a run, and pi says nothing if that then fails.
  let watch;
  pi.on("before_agent_start", (_, ctx) => {
    signal("agent_start");
    clearInterval(watch);
    watch = setInterval(() => {
      if (!ctx.isIdle()) return;
      clearInterval(watch);
      signal("abandoned");
    }, 500);
  });
  for (const type of ["agent_start", "agent_settled", "session_shutdown"]) {
    pi.on(type, (event) => {
      clearInterval(watch);
      signal(type, event);
    });
  }

  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant") signal("message_end", { message });
    else if (message.usage) signal("used", { usage: message.usage }); // A tool asked a model.
  });
  pi.on("session_compact", ({ compactionEntry }) => {
    if (compactionEntry?.usage) signal("used", { usage: compactionEntry.usage });
  });
  forward("tool_execution_start");
  forward("tool_execution_end", ({ toolCallId, isError, result }) => {
    const content = result?.content?.map(({ type, text }) => ({ type, text }));
    return { toolCallId, isError, result: { content } };
  });
  forward("ui_prompt_start");
  forward("ui_prompt_end");
  for (const type of ["session_before_compact", "session_compact", "session_compact_failed"]) {
    forward(type, ({ reason, aborted, errorMessage }) => ({ reason, aborted, errorMessage }));
  }
}
