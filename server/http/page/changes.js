// Editing, rolling back, promoting and deleting. Each shows its difference and its schema's verdict
// first, and is refused if the document has moved on from the version that was compared.

import { Conflict, Unavailable } from "./client/index.js";
import { Dialog } from "./dialog.js";
import { button, count, element, labelled } from "./dom.js";
import { contentFrom, rebased, textOf, writeBetween } from "./editing.js";
import { linkTo } from "./lists.js";
import { contentOf, drawDifference } from "./version.js";

const TYPING_MS = 300;
const MAX_EDITED_CHARS = 2_000_000;
const FORMATS = ["keys", "yaml", "json", "toml", "env", "properties", "raw"];

export function partsOf(name) {
  const slash = name.indexOf("/");
  return slash < 0 ? [name, ""] : [name.slice(0, slash), name.slice(slash + 1)];
}

async function newest({ client }, name, signal) {
  const snapshot = await client.get(...partsOf(name), { missingOk: true, signal });
  const { version, epoch, removed } = snapshot;
  return { ...contentOf(snapshot), name, version, epoch, removed };
}

async function writable(session, name, signal) {
  if (!partsOf(name).every(Boolean)) throw new Error("Name a document, as PROJECT/BRANCH.");
  if (!session.may("write", name)) throw new Error(`This token may not write to ${name}.`);
  return newest(session, name, signal);
}

/**
 * `plan(signal)` gives `{before, after, act}`, and runs again after each input. `act` takes a
 * write's options and its content. Without `after`, the change is a delete.
 */
class Review {
  #difference = Object.assign(element("div.preview"), {
    tabIndex: 0,
    ariaLabel: "Difference",
    role: "region",
  });
  #comment = element("input");
  #planning = new AbortController();
  #timer = 0;

  constructor(session, { inputs = [], editor, plan, onNewest, ...dialog }) {
    Object.assign(this, { session, plan, onNewest });
    const body = [element("div.inputs", inputs), element("div.panes", editor, this.#difference)];
    const onError = (error) => error instanceof Conflict && this.#refuse(error);
    this.dialog = new Dialog({
      ...dialog,
      body,
      fields: [labelled("Comment", this.#comment)],
      onError,
    });
    this.dialog.root.classList.add(editor ? "editor" : "review");
    this.dialog.root.addEventListener("close", () => this.#stop());
    for (const input of [...inputs, editor])
      input?.addEventListener("input", () => this.#review(TYPING_MS));
    this.#review(0);
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#planning.abort();
  }

  #review(delayMs, first) {
    this.#stop();
    const { signal } = (this.#planning = new AbortController());
    this.dialog.offer(null, "", "Checking…");
    this.#timer = setTimeout(async () => {
      try {
        await first?.(signal);
        await this.#offer(signal);
      } catch (error) {
        if (!signal.aborted) this.#refuse(error);
      }
    }, delayMs);
  }

  async #offer(signal) {
    const { before, after, act } = await this.plan(signal).catch((error) => {
      if (!signal.aborted) this.#difference.replaceChildren();
      throw error;
    });
    signal.throwIfAborted();
    this.#difference.replaceChildren(drawDifference(before, after ?? contentOf()));
    const write = after && writeBetween(before, after);
    if (after && !write) return this.dialog.offer(null, "", "Nothing would change.");
    const [[project, branch], { version: ifVersion, epoch }] = [partsOf(before.name), before];
    if (
      write &&
      this.session.isUpgraded &&
      (write.file || write.delete.length || Object.keys(write.set).length)
    ) {
      await this.session.client.check([{ project, branch, ifVersion, ...write }], { signal });
    }
    const guarded = (options) =>
      act({ ...options, ifVersion, epoch, comment: this.#comment.value }, write);
    const passed = after ? "It breaks no schema. " : "A rollback can undo it for 7 days. ";
    this.dialog.offer(
      guarded,
      after ? "good" : "",
      passed,
      `This makes version ${count(ifVersion + 1)}.`,
    );
  }

  #refuse(error) {
    const again = (label, first) =>
      button("button", () => (this.#difference.focus(), this.#review(0, first)), label);
    if (error instanceof Conflict) {
      const words = `Somebody else has changed it: ${error.message}. `;
      this.dialog.offer(null, "warning", words, again("Compare with the newest", this.onNewest));
    } else {
      this.dialog.offer(
        null,
        "bad",
        error.message,
        error instanceof Unavailable && again("Check again"),
      );
    }
  }
}

function editorFor(text) {
  const properties = {
    value: text,
    spellcheck: false,
    autocapitalize: "off",
    wrap: "off",
    ariaLabel: "Content",
  };
  const editor = Object.assign(element("textarea"), properties);
  editor.setSelectionRange(0, 0);
  return editor;
}

const publishing =
  ({ client }, name) =>
  (options, write) => {
    const [project, branch] = partsOf(name);
    return client.call("Publish", { project, branch, ...write, ...options });
  };

export function edit(session, name, onDone) {
  let base = session.drafts.get(name)?.base;
  const editor = editorFor(session.drafts.get(name)?.text ?? "");
  const keepDraft = () => session.drafts.set(name, { base, text: editor.value });
  const forget = () => session.drafts.delete(name);
  editor.readOnly = !base;
  editor.addEventListener("input", keepDraft);

  async function load(signal) {
    const loaded = await newest(session, name, signal);
    const text = textOf(loaded);
    if (text.length > MAX_EDITED_CHARS) throw new Error("This document is too large to edit here.");
    [base, editor.value, editor.readOnly] = [loaded, text, false];
    editor.setSelectionRange(0, 0);
  }

  async function plan(signal) {
    if (!base) await load(signal);
    return { before: base, after: contentFrom(editor.value, base), act: publishing(session, name) };
  }

  /** Edited keys are carried over. A file's text stays, and the difference shows what it undoes. */
  async function onNewest(signal) {
    const loaded = await newest(session, name, signal);
    if (!loaded.file !== !base.file) {
      throw new Error(
        `It ${loaded.file ? "now has a" : "no longer has its"} file. Copy your edit, and cancel.`,
      );
    }
    if (!base.file) editor.value = textOf(rebased(base, contentFrom(editor.value, base), loaded));
    base = loaded;
    keepDraft();
  }

  const ends = { onCancel: forget, onDone: () => (forget(), onDone()) };
  new Review(session, { title: `Edit ${name}`, verb: "Publish", editor, plan, onNewest, ...ends });
}

export function create(session) {
  const name = Object.assign(element("input"), { placeholder: "shop/prod", spellcheck: false });
  const format = element(
    "select",
    FORMATS.map((each) => element("option", each)),
  );
  const editor = Object.assign(editorFor(""), { placeholder: '{"db.pool": 20}' });
  format.onchange = () => (editor.placeholder = format.value === "keys" ? '{"db.pool": 20}' : "");

  // Its draft is kept under a name that no document has.
  const [fields, forget] = [[name, format, editor], () => session.drafts.delete("")];
  for (const [at, field] of fields.entries()) {
    field.value = session.drafts.get("")?.[at] ?? field.value;
    field.oninput = () =>
      session.drafts.set(
        "",
        fields.map(({ value }) => value),
      );
  }

  async function plan(signal) {
    const before = await writable(session, name.value, signal);
    if (before.version && !before.removed) throw new Error(`${name.value} exists already.`);
    const kind = format.value === "keys" ? before : { file: { text: "", format: format.value } };
    const after = contentFrom(editor.value || (kind.file ? "" : "{}"), kind);
    return { before, after, act: publishing(session, before.name) };
  }

  const inputs = [labelled("Name", name), labelled("Format", format)];
  const onDone = () => (forget(), (location.hash = linkTo("document", name.value)));
  new Review(session, {
    title: "New document",
    verb: "Publish",
    inputs,
    editor,
    plan,
    onDone,
    onCancel: forget,
  });
}

export function rollBack(session, name, version, after, onDone) {
  const act = (options) => session.client.rollback(...partsOf(name), version, options);
  const plan = async (signal) => ({ before: await newest(session, name, signal), after, act });
  new Review(session, {
    title: `Roll ${name} back to version ${count(version)}`,
    verb: "Roll back",
    plan,
    onDone,
  });
}

export function promote(session, name, version, after) {
  const target = Object.assign(element("input"), {
    value: `${partsOf(name)[0]}/`,
    spellcheck: false,
  });

  async function plan(signal) {
    if (target.value === name) throw new Error("Name another document.");
    const before = await writable(session, target.value, signal);
    const act = (options) =>
      session.client.promote(partsOf(name), partsOf(before.name), { ...options, version });
    return { before, after, act };
  }

  const title = `Promote version ${count(version)} of ${name}`;
  const onDone = () => (location.hash = linkTo("document", target.value));
  new Review(session, { title, verb: "Promote", inputs: [labelled("To", target)], plan, onDone });
  target.setSelectionRange(target.value.length, target.value.length);
}

export function remove(session, name, onDone) {
  const act = (options) => session.client.delete(...partsOf(name), options);
  const plan = async (signal) => ({ before: await newest(session, name, signal), act });
  new Review(session, { title: `Delete ${name}`, verb: "Delete", isDangerous: true, plan, onDone });
}
