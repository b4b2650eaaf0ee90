// How the extension speaks to the daemon when pi is headless: through pi's dialogs, in JSON.
//
//   status  {"event": "loaded", "version", "session", "stored"}   at each session's start
//           {"event": "unloaded"}                                 at its end
//           {"event": "unblocked"}                                no dialog is waiting any more
//           {"event": "input"}                                    our prompt is no command
//           {"event": "blind", "model"}                           it is not shown a prompt's image
//   input   {"tool", "input", "isBuiltIn", "paths", "cwd"},
//           answered by {"allow", "always", "reason"}

import { existsSync } from "node:fs";
import { SETUP } from "../setup.mjs";

export async function askApproval(ctx, call) {
  const reply = await ctx.ui.input(SETUP.channel, JSON.stringify(call), { signal: ctx.signal });
  return JSON.parse(reply ?? "{}");
}

export function hasUsersImage({ role, content }) {
  return role === "user" && Array.isArray(content) && content.some(({ type }) => type === "image");
}

export function reportEvents(pi, { VERSION: version, SettingsManager }) {
  const tell = (ctx, news) => ctx.ui.setStatus(SETUP.channel, JSON.stringify(news));
  pi.on("session_start", (_, ctx) => {
    const session = ctx.sessionManager.getSessionId();
    const stored = existsSync(ctx.sessionManager.getSessionFile() ?? "");
    tell(ctx, { event: "loaded", version, session, stored });
  });
  pi.on("session_shutdown", (_, ctx) => tell(ctx, { event: "unloaded" }));
  pi.on("input", ({ source }, ctx) => void (source === "rpc" && tell(ctx, { event: "input" })));
  let hasNewImage = false;
  pi.on("message_end", ({ message }) => {
    hasNewImage ||= hasUsersImage(message);
  });
  pi.on("context", (_, ctx) => {
    if (!hasNewImage) return;
    hasNewImage = false;
    const { provider, id, input } = ctx.model;
    if (!input.includes("image") || SettingsManager.create(ctx.cwd).getBlockImages()) {
      tell(ctx, { event: "blind", model: `${provider}/${id}` });
    }
  });
  pi.on("ui_prompt_end", (_, ctx) => tell(ctx, { event: "unblocked" }));
}
