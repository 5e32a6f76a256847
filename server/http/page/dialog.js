// The dialog in which every change is confirmed, and what to say when one fails.

import { Unavailable } from "./client/index.js";
import { button, element } from "./dom.js";

export function explain(error) {
  if (!(error instanceof Unavailable && error.idempotencyKey)) return error.message;
  return "The cluster did not answer, so this may or may not have happened. Trying again is safe: it takes effect once.";
}

export class Dialog {
  /** Takes `{idempotencyKey}`, and makes the change. Null while there is none to make. */
  #act = null;
  #idempotencyKey;
  #isActing = false;
  #verdict = Object.assign(element("div.verdict"), { role: "status" });

  /** `onDone` follows the change, and `onCancel` the button of that name. Escape only closes. */
  constructor({ title, verb, body, fields = [], isDangerous = false, onDone, onCancel, onError }) {
    Object.assign(this, { onDone, onError });
    const cancel = button("button", () => (onCancel?.(), this.root.close()), "Cancel");
    this.confirm = element(`button.primary.${isDangerous ? "bad" : ""}`, verb);
    const footer = element("footer", fields, cancel, this.confirm);
    const form = element("form", element("h2", element("bdi", title)), body, this.#verdict, footer);
    form.onsubmit = (event) => (event.preventDefault(), this.#submit());
    form.onkeydown = ({ key, ctrlKey, metaKey }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
    };
    // A key belongs to one request.
    form.oninput = () => void (this.#idempotencyKey = undefined);
    this.root = Object.assign(element("dialog", form), { ariaLabel: title });
    this.root.addEventListener("close", () => this.root.remove());
    this.offer(null);
    document.body.append(this.root);
    this.root.showModal();
  }

  /** The button is never `disabled`, which would drop the focus. */
  offer(act, tone = "", ...words) {
    this.#act = act;
    this.confirm.ariaDisabled = String(!act);
    this.say(tone, ...words);
  }

  say(tone, ...words) {
    this.#verdict.className = `verdict ${tone}`;
    this.#verdict.replaceChildren(...element("p", ...words).childNodes);
  }

  async #submit() {
    if (!this.#act || this.#isActing) return;
    const inputs = this.root.querySelectorAll("input, textarea");
    const freeze = (isActing) => {
      this.#isActing = isActing;
      for (const input of inputs) input.readOnly = isActing;
    };
    freeze(true);
    this.say("", "Sending…");
    try {
      await this.#act({ idempotencyKey: this.#idempotencyKey });
      this.root.close();
      this.onDone?.();
    } catch (error) {
      this.#idempotencyKey = error.idempotencyKey;
      if (!this.root.open) {
        // It was closed meanwhile, and the failure must not go unseen.
        document.body.append(this.root);
        this.root.showModal();
      }
      this.say("bad", explain(error));
      this.onError?.(error);
    }
    freeze(false);
  }
}

export function confirmThen({ title, verb, words, onDone }, act) {
  new Dialog({ title, verb, body: element("p", words), isDangerous: true, onDone }).offer(act);
}
