// The values of this launch, which scripts.py writes beside these files.

import { readFileSync } from "node:fs";

export const SETUP = JSON.parse(readFileSync(new URL("setup.json", import.meta.url), "utf8"));
