// The token: where it comes from, where it is kept, and signing every tab out.

import { copy } from "./clipboard.js";
import { ask, offer } from "./dialog.js";
import { fill } from "./dom.js";
import { store } from "./storage.js";

const TOKEN = /(?:^|token=)([\w-]{32,})(?:&|$)/;

const $ = (selector) => document.querySelector(selector);

/** The token leaves the address bar, where it would be seen, shared and bookmarked. */
function takeTokenFromAddress() {
  const rest = new URLSearchParams(location.hash.slice(1));
  const offered = rest.get("token");
  if (offered === null) return null;
  rest.delete("token");
  history.replaceState(null, "", location.pathname + `#${rest}`.replace(/#$/, ""));
  return offered;
}

export class SignIn {
  #link;
  #onChange;
  #token = null;
  /** How often this browser had been signed out when the tab last looked. */
  #signOuts = store.get("sign-outs");

  constructor(link, onChange) {
    this.#link = link;
    this.#onChange = onChange;
    link.addEventListener("up", () => {
      // Only now, so that a wrong link cannot sign anyone out.
      if (!this.#leaveIfSignedOut()) store.set("token", this.#token);
    });
    link.addEventListener("refused", () => {
      if (store.get("token") === this.#token) store.set("token", null);
      this.#use(store.get("token"), "That token is wrong, or has been replaced.");
    });
    // A tab that the browser has put to sleep hears of no change in the storage.
    for (const type of ["storage", "pageshow", "visibilitychange"]) {
      window.addEventListener(type, () => this.#leaveIfSignedOut());
    }
    window.addEventListener("hashchange", () => {
      const offered = takeTokenFromAddress();
      if (offered?.match(TOKEN)) this.#use(offered);
    });
    $("#sign-in").onsubmit = (event) => {
      event.preventDefault();
      this.#use($("#pasted").value.trim());
      $("#pasted").value = "";
    };
    $("#account").onclick = () =>
      offer("This browser", [
        ["Copy the sign-in link", () => this.#copyLink()],
        ["Sign out", () => this.#askToSignOut()],
      ]);
    const offered = takeTokenFromAddress();
    this.#use(offered?.match(TOKEN) ? offered : (store.get("token") ?? offered));
  }

  get hasToken() {
    return this.#token !== null;
  }

  #use(offered, problem = "") {
    this.#token = offered?.match(TOKEN)?.[1] ?? null;
    const isWrong = offered && !this.#token;
    fill($("#sign-in-problem"), isWrong ? "That is not a whole link or token." : problem);
    this.#link.use(this.#token);
    this.#onChange();
  }

  /** On an iPhone, a page on the home screen has storage of its own, and must be signed in. */
  async #copyLink() {
    const isCopied = await copy(`${new URL(".", location.href)}#token=${this.#token}`);
    const effect = "Whoever has it can run commands as you.";
    ask(isCopied ? { title: "The link is copied", effect } : { title: "The browser refused" });
  }

  #askToSignOut() {
    ask({
      title: "Sign out?",
      effect:
        "Every tab is signed out, and drafts are erased. You will need the link to come back.",
      verb: "Sign out",
      run: () => {
        store.clear();
        store.set("sign-outs", this.#signOuts + 1);
        this.#leaveIfSignedOut();
      },
    });
  }

  #leaveIfSignedOut() {
    if (store.get("sign-outs") === this.#signOuts) return false;
    this.#use(null);
    location.reload();
    return true;
  }
}
