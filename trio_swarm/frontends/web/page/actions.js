// What can be done to an agent, and what is asked first. The daemon refuses whatever does not
// apply, so `applies` only keeps a button from being offered in vain.

import { ask } from "./dialog.js";
import { newKey } from "./link.js";
import { firstLine, isBusy, project, size } from "./wording.js";

/** Make calls about an agent as the person saw it. */
function callsFor(link, shown) {
  const call = (method, params) => link.call(method, { agent: shown.id, ...params });
  const ifUnchanged = async (method, params) => {
    const { turn, undone } = await call("agent.get");
    if (turn === shown.turn && `${undone}` === `${shown.undone}`) return call(method, params);
    throw new Error(`${shown.name} has had another turn or an undo since, so nothing was done.`);
  };
  return { call, ifUnchanged };
}

/** Work that was cut short is refused at first, and the person is then asked again. */
async function orAnyway(verb, land) {
  try {
    return await land({});
  } catch (error) {
    if (error.code !== "WORK_INCOMPLETE") throw error;
    const effect = error.message.split("\n")[0];
    return {
      title: `${verb} anyway?`,
      effect,
      verb,
      isGrave: true,
      run: () => land({ force: true }),
    };
  }
}

function afterUndo(call, { undone, restored, back, warnings }) {
  if (restored.length)
    return { title: `Restored ${restored.join(", ")}`, effect: warnings.join("\n") };
  const key = newKey();
  return {
    title: `Undid ${undone.join(", ")}`,
    effect: warnings.join("\n"),
    verb: "Redo",
    leave: "Close",
    run: async () => afterUndo(call, await call("agent.undo", { to: back, key })),
  };
}

const canLand = (agent) => Boolean(agent.branch) && !isBusy(agent);
const ofGoal = ({ goal }) =>
  goal?.outcome === "failed" ? `Its goal failed. ${firstLine(goal.reason.detail)}\n\n` : "";

/** Each `question` is what `ask` takes. One that `lands` needs the change that is on the screen. */
export const ACTIONS = {
  cancel: {
    label: "Cancel turn",
    applies: isBusy,
    question: (agent, { call, ifUnchanged }) => ({
      title: `Cancel the turn of ${agent.name}?`,
      effect: "What it has done so far stays, and so does its conversation.",
      isGrave: true,
      // It ends the turn that was shown, whatever has begun since. Background work has no name.
      run: async () => {
        if (agent.current_turn) await call("agent.cancel", { turn: agent.current_turn });
        else await ifUnchanged("agent.cancel");
      },
    }),
  },

  merge: {
    label: "Merge",
    applies: canLand,
    lands: true,
    question: (agent, { call }, change) => ({
      title: `Merge ${agent.name}?`,
      effect:
        `${ofGoal(agent)}Its change (${size(change)}) ` +
        `goes into ${change.into ?? "its base"}, in ${project(agent)}. ` +
        "A conflict or a failed check is handed back to the agent.",
      // It is queued, and so goes on when the phone is put away.
      run: () =>
        orAnyway("Merge", async (more) => {
          const { queued, into } = await call("agent.merge", {
            detach: true,
            tree: change.tree,
            ...more,
          });
          return !queued && { title: "Nothing to merge", effect: `${into} has all of it already.` };
        }),
    }),
  },

  pr: {
    label: "Pull request",
    applies: canLand,
    lands: true,
    question: (agent, { call }, change) => ({
      title: `Open a pull request for ${agent.name}?`,
      effect: `${ofGoal(agent)}Its change (${size(change)}) is pushed, and the request's text quotes your prompts.`,
      verb: "Push and open",
      run: () =>
        orAnyway("Push", async (more) => {
          const { goal } = await call("agent.pr", { tree: change.tree, ...more });
          return { title: "The pull request is open", effect: goal.url };
        }),
    }),
  },

  retry: {
    label: "Retry",
    applies: ({ goal }) => ["failed", "cancelled"].includes(goal?.outcome),
    question: (agent, { call }) => ({
      title: `Retry the goal of ${agent.name}?`,
      effect: `It gets all its tries again${agent.goal.land ? ", and lands if it passes" : ""}.`,
      run: async () => void (await call("agent.retry")),
    }),
  },

  undo: {
    label: "Undo",
    applies: (agent) => Boolean(agent.turn) && !isBusy(agent),
    question: (agent, { call, ifUnchanged }) => {
      const key = newKey();
      return {
        title: `Undo the last turn of ${agent.name}?`,
        effect: agent.branch
          ? "The model forgets it, and the files go back to what they were before it."
          : "The model forgets it. It has no worktree, so no file is touched.",
        run: async () => afterUndo(call, await ifUnchanged("agent.undo", { key })),
      };
    },
  },

  stop: {
    label: "Stop",
    applies: ({ state }) => state !== "stopped",
    question: (agent, { call }) => ({
      title: `Stop ${agent.name}?`,
      effect: "Its unfinished turns are cancelled, and all that it started is ended.",
      isGrave: true,
      run: async () => void (await call("agent.stop")),
    }),
  },

  archive: {
    label: "Archive",
    applies: () => true,
    question: (agent, { call }) => ({
      title: `Archive ${agent.name}?`,
      effect: [
        "It leaves the list and takes no more prompts. Its transcript is kept.",
        isBusy(agent) && "It has unfinished work, which is cancelled.",
        agent.branch && "Its worktree goes, once unmerged work is saved.",
      ]
        .filter(Boolean)
        .join(" "),
      isGrave: true,
      run: async () => {
        const { saved, kept = [] } = await call("agent.archive", { force: isBusy(agent) });
        const left = kept.map(({ path, detail }) => `Kept ${path}: ${detail}`);
        if (saved) left.unshift(`Its unmerged work is saved. To bring it back:\n${saved.command}`);
        return left.length > 0 && { title: `Archived ${agent.name}`, effect: left.join("\n\n") };
      },
    }),
  },
};

export const applies = (name, agent) => !agent.archived && ACTIONS[name].applies(agent);

export function perform(name, link, agent, change) {
  const { label, question } = ACTIONS[name];
  ask({ verb: label, ...question(agent, callsFor(link, agent), change) });
}

/** Put a prompt into the running turn with `run`. Where that cancels the turn, ask first. */
export function steer(presentAgent, run) {
  const agent = presentAgent();
  if (agent.can_steer) return run();
  ask({
    title: "Cancel the running turn?",
    effect: `${agent.name} cannot take a prompt during a turn, so that ends and this goes first.`,
    verb: "Cancel it and send",
    isGrave: true,
    run: async () => {
      if (presentAgent().current_turn === agent.current_turn) return void (await run());
      throw new Error("That turn has ended meanwhile, so nothing was done.");
    },
  });
}
