// Where a prompt is written, with its photos. It stays here, locked, until the daemon has it.

import { fill, h } from "./dom.js";
import { readPhoto } from "./photos.js";

const UNSURE = "This may not have been sent. If it was, sending it unchanged does not repeat it.";

export class PromptBox {
  text = h("textarea", { rows: 1 });
  problem = h("p.problem", { role: "alert" });
  photos = h("div.photos");
  #picker = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true });
  addPhoto = h("button.icon", { type: "button", ariaLabel: "Add a photo" }, "+");
  // The wrapper holds an unseen copy of the text, and so grows with it. Measuring the text instead
  // would move the transcript for a moment, which looks to it like a person scrolling.
  field = h("div.grows", this.text, this.#picker);
  #outbox;
  #slot;
  #shownPhotos;
  #photosBeingRead = 0;

  constructor(outbox, slot, label) {
    this.#outbox = outbox;
    this.#slot = slot;
    this.text.ariaLabel = label;
    this.text.oninput = () => outbox.write(slot, this.text.value);
    this.text.onkeydown = (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.text.form.querySelector("button.primary").click();
    };
    this.text.onpaste = ({ clipboardData }) => {
      if (!clipboardData.types.includes("text/plain")) this.#add([...clipboardData.files]);
    };
    this.addPhoto.onclick = () => this.#picker.click();
    this.#picker.onchange = () => {
      this.#add([...this.#picker.files]);
      this.#picker.value = "";
    };
  }

  /** Bring it up to date, with the button that sends it. */
  update(button, label, isOnline) {
    const { prompt, photos, key, isSending, problem } = this.#outbox.draft(this.#slot);
    if (this.text.value !== prompt) this.text.value = prompt;
    this.field.dataset.text = prompt.slice(0, 5000);
    this.text.readOnly = this.addPhoto.disabled = this.photos.inert = isSending;
    button.disabled = isSending || !isOnline || !prompt.trim() || this.#photosBeingRead > 0;
    fill(button, isSending ? "Sending…" : label);
    fill(this.problem, problem?.message ?? (key && !isSending && UNSURE));
    if (photos === this.#shownPhotos) return;
    this.#shownPhotos = photos;
    fill(
      this.photos,
      photos.map((url, index) => this.#drawPhoto(url, index)),
    );
  }

  #drawPhoto(src, index) {
    const onclick = () => this.#outbox.setPhotos(this.#slot, this.#shownPhotos.toSpliced(index, 1));
    const ariaLabel = `Remove photo ${index + 1}`;
    return h("button", { type: "button", ariaLabel, onclick }, h("img", { src, alt: "" }));
  }

  async #add(files) {
    if (this.text.readOnly) return;
    let problem = null;
    this.#photosBeingRead += 1;
    this.#outbox.report(this.#slot, null);
    for (const file of files) {
      try {
        const photo = await readPhoto(file);
        this.#outbox.setPhotos(this.#slot, [...this.#outbox.draft(this.#slot).photos, photo]);
      } catch (error) {
        problem = error;
      }
    }
    this.#photosBeingRead -= 1;
    this.#outbox.report(this.#slot, problem);
  }
}
