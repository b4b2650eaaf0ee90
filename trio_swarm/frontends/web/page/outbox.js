// Drafts, and prompts that the daemon has not yet acknowledged. Such a prompt is sent again after
// a lost connection or a closed tab, always with the same key, so it runs once. Each box that a
// prompt can be written in has a slot of its own.

import { newKey } from "./link.js";
import { ofHost, store } from "./storage.js";

// After this long the person may have changed their mind, so it takes another press of Send.
const RESEND_MS = 10 * 60_000;
const KEPT_MS = 30 * 86_400_000;
const DRAFT = ofHost("draft.");
const PHOTOS = ofHost("photos.");

/** Fires "change", and "sent" with the `slot` and the `result`. */
export class Outbox extends EventTarget {
  #link;
  #problems = new Map();
  #photos = new Map();

  constructor(link) {
    super();
    this.#link = link;
    for (const slot of store.namesAfter(DRAFT)) {
      if (Date.now() - store.get(DRAFT + slot).time > KEPT_MS) this.#erase(slot);
    }
    link.addEventListener("up", () => {
      for (const slot of store.namesAfter(DRAFT))
        if (this.draft(slot).isSending) this.#deliver(slot);
    });
    window.addEventListener("storage", () => {
      this.#photos.clear();
      this.dispatchEvent(new Event("change"));
    });
  }

  /** With a `key` it may have been accepted. The `problem` is the Refusal that it last met. */
  draft(slot) {
    const { prompt = "", key, time } = store.get(DRAFT + slot) ?? {};
    const isSending = Boolean(key) && Date.now() - time < RESEND_MS;
    if (!this.#photos.has(slot)) this.#photos.set(slot, store.get(PHOTOS + slot) ?? []);
    const [photos, problem] = [this.#photos.get(slot), this.#problems.get(slot)];
    return { prompt, photos, key, isSending, problem };
  }

  /** What follows `start` in each slot that begins with it and has a draft. */
  slotsAfter(start) {
    return store.namesAfter(DRAFT + start);
  }

  write(slot, prompt) {
    if (prompt || this.draft(slot).photos.length) this.#keep(slot, { prompt });
    else this.#erase(slot);
  }

  /** Photos are stored or refused, so that a prompt is never sent again without them. */
  setPhotos(slot, photos) {
    if (!store.setIfItFits(PHOTOS + slot, photos.length > 0 && photos)) {
      throw new Error("This browser has no room to keep another photo.");
    }
    this.#photos.set(slot, photos);
    this.write(slot, this.draft(slot).prompt);
  }

  /** `preface` goes ahead of what was typed. */
  send(slot, method, params, preface = "") {
    const { prompt, isSending, key = newKey() } = this.draft(slot);
    if (isSending || !prompt.trim()) return;
    this.#keep(slot, { prompt, key, method, params, preface });
    this.#deliver(slot);
  }

  report(slot, problem) {
    this.#problems.set(slot, problem);
    this.dispatchEvent(new Event("change"));
  }

  async #deliver(slot) {
    const { prompt, key, method, params, preface } = store.get(DRAFT + slot);
    const image = this.draft(slot).photos.map((url) => ({ data: url.slice(url.indexOf(",") + 1) }));
    const whole = { ...params, prompt: preface + prompt, key, ...(image.length && { image }) };
    // Another tab may have had its answer first, and a new draft may have been begun since.
    const isUnchanged = () => this.draft(slot).key === key;
    try {
      const result = await this.#link.call(method, whole);
      if (isUnchanged()) this.#erase(slot);
      this.dispatchEvent(new CustomEvent("sent", { detail: { slot, result } }));
    } catch (error) {
      if (error.isLost || !isUnchanged()) return;
      this.#keep(slot, { prompt });
      this.report(slot, error);
    }
  }

  #keep(slot, draft) {
    store.set(DRAFT + slot, { ...draft, time: Date.now() });
    this.report(slot, null);
  }

  #erase(slot) {
    for (const name of [DRAFT, PHOTOS]) store.set(name + slot, null);
    this.#photos.delete(slot);
    this.report(slot, null);
  }
}
