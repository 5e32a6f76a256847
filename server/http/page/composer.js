// Writes to a room, or answers one of its messages.

import { explain } from "./dialog.js";
import { button, draw, element } from "./dom.js";

export class Composer {
  #answering = null;
  #idempotencyKey;
  #about = element("div.line");
  #outcome = Object.assign(element("p.verdict.bad"), { role: "status" });
  #text = Object.assign(element("textarea"), { rows: 2, ariaLabel: "Message" });

  constructor({ client }, room, onSent) {
    Object.assign(this, { client, room, onSent });
    const send = element("button.primary", "Send");
    this.root = element("form.composer", this.#about, this.#text, send, this.#outcome);
    this.root.onsubmit = (event) => (event.preventDefault(), this.#send());
    this.#text.oninput = () => void (this.#idempotencyKey = undefined);
    this.#text.onkeydown = (event) => {
      if (event.isComposing) return;
      // What was typed for one reader must not be a key away from the whole room.
      if (event.key === "Escape" && !this.#text.value) this.answer(null);
      if (event.key !== "Enter" || event.shiftKey) return;
      event.preventDefault();
      this.root.requestSubmit();
    };
    this.#drawAbout();
  }

  answer(message) {
    [this.#answering, this.#idempotencyKey] = [message, undefined];
    this.#drawAbout();
    this.#text.focus();
  }

  /** The answer to a direct message is direct too. */
  get #to() {
    const message = this.#answering;
    return message?.to || message?.queue ? [message.from.agentId] : undefined;
  }

  #drawAbout() {
    const [seq, to] = [this.#answering?.seq, this.#to];
    const whom = to ? ["to ", element("bdi", to[0]), " alone"] : "to the whole room";
    draw(this.#about, [seq], () => [
      element("small", seq ? `Answering #${seq}, ` : "Writing ", whom),
      seq && button("button.small", () => this.answer(null), "Do not answer"),
    ]);
  }

  async #send() {
    const text = this.#text.value;
    if (!text.trim() || this.#text.readOnly) return;
    const answered = this.#answering;
    this.#text.readOnly = true;
    try {
      const options = {
        replyTo: this.#answering?.seq,
        to: this.#to,
        idempotencyKey: this.#idempotencyKey,
      };
      const { seq } = await this.client.send(this.room, { text }, options);
      if (!seq) throw new Error("Nobody else has joined this room, so the message was not kept.");
      this.#text.value = this.#outcome.textContent = "";
      this.answer(this.#answering === answered ? null : this.#answering); // One chosen meanwhile.
      this.onSent();
    } catch (error) {
      this.#idempotencyKey = error.idempotencyKey;
      this.#outcome.textContent = explain(error);
    }
    this.#text.readOnly = false;
  }
}
