// Watch Gemini CLI's interface: its replies, what it adds to its transcript, and its title.

import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { appendSignal } from "../signals.mjs";
import { after, watchGemini } from "./watch.mjs";

after(fs, "appendFileSync", (_, path, line) => {
  if (!/\/chats\/session-[^/]*\.jsonl$/.test(path)) return;
  const record = JSON.parse(line);
  const conversation = (record.$set ?? record).sessionId;
  // Resuming and compressing write old messages again.
  const isOld = /\.(updateMessagesFromHistory|doInitialize) \(/.test(new Error().stack);
  if (conversation) appendSignal({ conversation, isResumed: "$set" in record });
  else if (record.type && !isOld) appendSignal(record);
});
syncBuiltinESMExports();

after(process.stdout, "write", (_, text) => {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's title is set with them.
  const title = /^\x1b\]0;(.+?) *\x07/.exec(text)?.[1];
  if (title) appendSignal({ title });
});

await watchGemini(appendSignal);
