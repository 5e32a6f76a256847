// One document: its versions, what the chosen one changed, and its content then.

import { button, count, draw, element, plural, time } from "./dom.js";

const VERSIONS = 50;
const ROWS = 500;
const VALUE_CHARS = 2000;

export class DocumentView {
  #path;
  #name;
  #before = 0; // The list shows versions below this. 0: the newest.
  #chosen = 0; // 0: the first in the list.
  #page = { changes: [] };
  #contents = new Map();
  #heading = element("div.heading");
  #versions = element("div.versions");
  #content = element("div.content");

  constructor(api, name, refreshNow) {
    const slash = name.indexOf("/");
    this.api = api;
    this.refreshNow = refreshNow;
    this.#name = name;
    this.#path = ["documents", name.slice(0, slash), name.slice(slash + 1)];
    this.root = element("div.document", this.#heading, this.#versions, this.#content);
  }

  async refresh() {
    const page = await this.#history();
    if (page.epoch !== this.#page.epoch) [this.#contents, this.#chosen] = [new Map(), 0];
    this.#page = page;
    const version = this.#chosen || page.changes[0]?.version;
    draw(this.#heading, [this.#before, this.#chosen, page.changes[0]?.removed], () => this.#drawHeading());
    draw(this.#versions, [page, version], () => this.#drawVersions(version));
    if (!version) return draw(this.#content, null, () => element("p.empty", "No versions here."));

    const [before, after] = await Promise.all([this.#read(version - 1), this.#read(version)]);
    this.#contents = new Map([[version - 1, before], [version, after]]);
    const change = page.changes.find((each) => each.version === version);
    draw(this.#content, [page.epoch, version], () => drawVersion(version, before, after, change));
  }

  /** A node of the first release refuses acceptRemoved, so it is sent only when it is needed. */
  async #history(acceptRemoved = false) {
    const query = { limit: VERSIONS, beforeVersion: this.#before, acceptRemoved };
    try {
      return await this.api.get([...this.#path, "history"], query);
    } catch (error) {
      if (error.code === "ERR_VERSION_PRUNED" && !acceptRemoved) return this.#history(true);
      throw error;
    }
  }

  /** Null if that version has been pruned. */
  async #read(version) {
    if (!version) return new Map();
    if (this.#contents.has(version)) return this.#contents.get(version);
    try {
      return asTexts((await this.api.get(this.#path, { version })).data);
    } catch (error) {
      if (error.code === "ERR_VERSION_PRUNED") return null;
      if (error.code === "ERR_NOT_FOUND") return new Map(); // That version deleted it.
      throw error;
    }
  }

  #go(before, chosen) {
    [this.#before, this.#chosen] = [before, chosen];
    this.refreshNow();
  }

  #drawHeading() {
    const isLive = !this.#before && !this.#chosen;
    return [
      element("h2", element("bdi", this.#name)),
      !this.#before && this.#page.changes[0]?.removed && element("span.badge.bad", "deleted"),
      isLive ? element("span.badge.good", "live") : button("button", () => this.#go(0, 0), "Follow the newest"),
    ];
  }

  #drawVersions(shown) {
    const { changes, more } = this.#page;
    const rows = changes.map(({ version, author, comment, changed, deleted, removed, time: unixMs }) =>
      button(
        `button.version.${version === shown ? "chosen" : ""}`,
        () => this.#go(this.#before, version),
        element("span.line", element("b", `v${count(version)}`), element("bdi", author), time(unixMs)),
        element("bdi.comment", comment || (removed ? "Deleted" : [...Object.keys(changed), ...deleted].slice(0, 5).join(", "))),
      ),
    );
    return [...rows, more && button("button.older", () => this.#go(changes.at(-1).version, 0), "Older versions")];
  }
}

function asTexts(data) {
  return new Map(Object.keys(data).sort().map((key) => [key, JSON.stringify(data[key])]));
}

function drawVersion(version, before, after, change) {
  if (!after) return element("p.empty", `Version ${count(version)} has been pruned.`);
  const lines = [];
  if (before) {
    for (const key of [...new Set([...before.keys(), ...after.keys()])].sort()) {
      if (before.get(key) === after.get(key)) continue;
      if (before.has(key)) lines.push([key, before.get(key), "removed"]);
      if (after.has(key)) lines.push([key, after.get(key), "added"]);
    }
  } else if (change) {
    for (const [key, text] of asTexts(change.changed)) lines.push([key, text, "added"]);
    for (const key of change.deleted) lines.push([key, "", "removed"]);
  }
  return [
    element("h3", `Changes in version ${count(version)}`),
    change?.comment && element("p.full-comment", element("bdi", change.comment)),
    change?.removed && element("p.hint", "This version deleted the document. A rollback brings it back."),
    !before && element("p.hint", "The version before it has been pruned, and its old values with it."),
    element("div.difference", lines.length ? rows(lines) : element("p.hint", "No value changed.")),
    element("h3", `Content: ${plural(after.size, "key")}`),
    element("div.values", rows([...after])),
  ];
}

function rows(lines) {
  const shortened = (text) => (text.length > VALUE_CHARS ? `${text.slice(0, VALUE_CHARS)}…` : text);
  const row = ([key, text, kind = ""]) =>
    element(`div.row.${kind}`, element("bdi.key", key), element("bdi.value", shortened(text)));
  const hidden = lines.length - ROWS;
  return [
    ...lines.slice(0, ROWS).map(row),
    hidden > 0 && element("p.hint", `And ${count(hidden)} more, which the command line shows.`),
  ];
}
