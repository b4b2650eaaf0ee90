// `may_edit` of guards.py, for the gates that decide inside an engine and so need no daemon.

import * as fs from "node:fs";
import * as paths from "node:path";
import { SETUP } from "./setup.mjs";

// The file need not exist yet. A link that leads nowhere throws.
function realPath(path) {
  if (fs.lstatSync(path, { throwIfNoEntry: false })) return fs.realpathSync.native(path);
  return paths.join(realPath(paths.dirname(path)), paths.basename(path));
}

export function mayEdit(path, folder) {
  const steps = (start, end) => paths.relative(start, end).split("/");
  const isGuarded = (name) => SETUP.guarded.includes(name.toUpperCase().toLowerCase());
  try {
    if (!paths.isAbsolute(path) || path.split("/").includes("..")) return false;
    const real = realPath(path);
    const isIn = (place) => steps(realPath(place), real)[0] !== "..";
    if ([...steps(folder, path), ...steps(realPath(folder), real)].some(isGuarded)) return false;
    const guarded = SETUP.guarded.map((name) => paths.join(folder, name)).filter(fs.existsSync);
    return isIn(folder) && !guarded.some(isIn);
  } catch {
    return false;
  }
}
