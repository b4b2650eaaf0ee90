// Print what the page's fold makes of the events on standard input.

import { readFileSync } from "node:fs";

// Node would take a .js file for CommonJS, unless a package.json said otherwise.
const source = readFileSync(process.argv[2], "utf8");
const { Fold } = await import(`data:text/javascript,${encodeURIComponent(source)}`);

const fold = new Fold();
for (const line of readFileSync(0, "utf8").trim().split("\n")) fold.add(JSON.parse(line));
console.log(JSON.stringify({ entries: fold.entries, queued: [...fold.queued.keys()] }));
