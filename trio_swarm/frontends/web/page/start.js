// The form for a new task. Each project's choices are remembered for the next task in it.

import { fill, h } from "./dom.js";
import { Header } from "./header.js";
import { PromptBox } from "./prompt-box.js";
import { ofHost, store } from "./storage.js";

const SLOT = "new task";
const REMEMBERED = ofHost("choices");
const UNSENT = ofHost("unsent choices");
const PROJECTS_REMEMBERED = 50;
const ELSEWHERE = "";
const AS_TYPED = {
  autocapitalize: "off",
  autocorrect: false,
  spellcheck: false,
  autocomplete: "off",
};
const LANDINGS = { "": "Leave it for me", merge: "Merge it", pr: "Open a pull request" };
const PERMISSIONS = {
  "": "As the settings say",
  ask: "Ask for everything",
  edits: "Edit without asking",
  all: "Never ask",
};

const options = (pairs) => pairs.map(([value, words]) => h("option", { value }, words));
const labelled = (words, control) => h("label", h("span", words), control);
const ticked = (box, words, why) => h("label.tick", box, h("span", words, h("small", why)));

/** A typed folder as the list of projects will spell it. A worktree tells only of its top. */
function asListed(typed, { cwd, repository }) {
  if (!repository) return cwd;
  const lastPart = (path) => path.split("/").filter(Boolean).at(-1);
  return lastPart(typed) === lastPart(repository) ? repository : typed;
}

function remember(choices) {
  const others = (store.get(REMEMBERED) ?? []).filter(({ cwd }) => cwd !== choices.cwd);
  store.set(REMEMBERED, [choices, ...others].slice(0, PROJECTS_REMEMBERED));
}

export class StartView {
  #link;
  #outbox;
  #box;
  #offered = null;
  #sent = null;
  #isAsking = false;
  /** What the person has set for this task, which a change of project leaves alone. */
  #touched = store.get(UNSENT)?.touched ?? {};
  #closing = new AbortController();
  #header = new Header("New task");
  #project = h("select");
  #folder = h("input", { ...AS_TYPED, placeholder: "Such as ~/shop", required: true });
  #folderLabel = labelled("Folder", this.#folder);
  #fields = {
    engine: h("select"),
    permissions: h("select", options(Object.entries(PERMISSIONS))),
    check: h("input", { ...AS_TYPED, placeholder: "Such as make test" }),
    review: h("select"),
    land: h("select", options(Object.entries(LANDINGS))),
    worktree: h("input", { type: "checkbox" }),
    sandbox: h("input", { type: "checkbox" }),
  };
  #choices = h("fieldset", { disabled: true });
  #problem = h("p.problem", { role: "alert" });
  #start = h("button.primary");

  constructor(link, outbox) {
    this.#link = link;
    this.#outbox = outbox;
    const box = new PromptBox(outbox, SLOT, "Task");
    const { engine, permissions, check, review, land, worktree, sandbox } = this.#fields;
    this.#box = box;
    box.text.placeholder = "What should it do?";
    fill(
      this.#choices,
      labelled("Project", this.#project),
      this.#folderLabel,
      h("div.pair", labelled("Engine", engine), labelled("Permissions", permissions)),
      labelled("Check that must pass", check),
      h("div.pair", labelled("Review by", review), labelled("When it passes", land)),
      ticked(worktree, "Worktree", "A branch of its own, whose change you can see and merge"),
      ticked(sandbox, "Sandbox", "It cannot reach your other files or the network"),
    );
    this.#folderLabel.hidden = true;
    this.#choices.onchange = ({ target }) => {
      const [name] = Object.entries(this.#fields).find(([, field]) => field === target) ?? [];
      if (name) this.#touched[name] = this.#chosen()[name] ?? "";
      if (target === this.#project || target === this.#folder) this.#recall();
      this.#keepWorktreeIfNeeded();
      store.set(UNSENT, { cwd: this.#cwd, touched: this.#touched });
    };
    // Enter in a field would start the task before the rest was filled in.
    this.#choices.onkeydown = (event) => {
      if (event.key === "Enter" && event.target.tagName === "INPUT") event.preventDefault();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      this.#send();
    };
    fill(box.addPhoto, "Add a photo").className = "";
    const page = h(
      "div.scrolls.page",
      box.field,
      h("div.row", box.addPhoto, box.photos),
      this.#choices,
    );
    const foot = h("div.bar", this.#problem, box.problem, this.#start);
    this.element = h("article", this.#header.element, h("form.start", { onsubmit }, page, foot));
    const onSent = ({ detail }) => {
      if (detail.slot !== SLOT) return;
      store.set(UNSENT, null);
      if (this.#sent) remember({ ...this.#sent, cwd: asListed(this.#sent.cwd, detail.result) });
      location.replace(`#agent=${encodeURIComponent(detail.result.id)}`);
    };
    outbox.addEventListener("sent", onSent, { signal: this.#closing.signal });
  }

  update({ othersWaiting }) {
    this.#header.update(othersWaiting);
    if (this.#link.isUp && !this.#isAsking) this.#askForOptions();
    this.#enable();
  }

  close() {
    this.#closing.abort();
  }

  #enable() {
    this.#choices.disabled = !this.#offered || this.#outbox.draft(SLOT).isSending;
    this.#box.update(this.#start, "Start", this.#link.isUp && Boolean(this.#offered));
  }

  async #askForOptions() {
    this.#isAsking = true;
    try {
      this.#offered = await this.#link.call("page.options");
    } catch (error) {
      this.#isAsking = !error.isLost;
      return fill(this.#problem, !error.isLost && error.message);
    }
    const { projects, engines } = this.#offered;
    const folders = projects.map(({ cwd }) => cwd);
    const named = (cwd) =>
      `${cwd.split("/").at(-1)} — ${cwd.slice(0, cwd.lastIndexOf("/")) || "/"}`;
    fill(
      this.#project,
      options([...folders.map((it) => [it, named(it)]), [ELSEWHERE, "Another folder"]]),
    );
    const pairs = engines.map((name) => [name, name]);
    fill(this.#fields.engine, options(pairs));
    fill(this.#fields.review, options([["", "Nobody"], ...pairs.filter(([it]) => it !== "shell")]));
    const cwd = store.get(UNSENT)?.cwd ?? store.get(REMEMBERED)?.[0].cwd ?? folders[0] ?? "";
    this.#project.value = folders.includes(cwd) ? cwd : ELSEWHERE;
    this.#folder.value = folders.includes(cwd) ? "" : cwd;
    this.#recall();
    this.#enable();
  }

  get #cwd() {
    return this.#project.value || this.#folder.value.trim();
  }

  /** Another project's check or permissions would be wrong here, so only its engine carries over. */
  #recall() {
    const earlier = store.get(REMEMBERED) ?? [];
    const project = this.#offered.projects.find(({ cwd }) => cwd === this.#cwd);
    const usual = earlier.find(({ cwd }) => cwd === this.#cwd) ?? {
      engine: earlier[0]?.engine,
      worktree: project?.is_repository ?? true,
      sandbox: this.#offered.sandbox || earlier[0]?.sandbox,
    };
    const choices = { ...usual, ...this.#touched };
    for (const [name, field] of Object.entries(this.#fields)) {
      if (field.type === "checkbox") field.checked = Boolean(choices[name]);
      else field.value = choices[name] ?? "";
      if (field.selectedIndex < 0) field.selectedIndex = 0; // That engine is gone.
    }
    this.#folderLabel.hidden = this.#folder.disabled = this.#project.value !== ELSEWHERE;
    this.#keepWorktreeIfNeeded();
  }

  #keepWorktreeIfNeeded() {
    const { land, review, worktree } = this.#fields;
    worktree.disabled = Boolean(land.value || review.value);
    worktree.checked ||= worktree.disabled;
  }

  #chosen() {
    const given = ([name, { type, checked, value }]) => [
      name,
      type === "checkbox" ? checked : value.trim() || undefined,
    ];
    return { cwd: this.#cwd, ...Object.fromEntries(Object.entries(this.#fields).map(given)) };
  }

  #send() {
    if (!this.#cwd) return fill(this.#problem, "Name the folder that it is to work in.");
    fill(this.#problem);
    this.#sent = this.#chosen();
    remember(this.#sent);
    this.#outbox.send(SLOT, "page.spawn", this.#sent);
  }
}
