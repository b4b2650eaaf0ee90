// Watch a headless Gemini CLI. Signals go on its own stdout, so that each comes before the end of
// the turn that it is about.

import { watchGemini } from "./watch.mjs";

const write = process.stdout.write.bind(process.stdout);
const method = "_trio_swarm/watched";

await watchGemini((params) => write(`${JSON.stringify({ method, params })}\n`));
