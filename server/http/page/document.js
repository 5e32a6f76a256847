// One document: its versions, what the chosen one changed, and its content then.

import { button, count, draw, element, time } from "./dom.js";
import { contentOf, drawVersion } from "./version.js";

const VERSIONS = 50;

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
    // A redaction changes versions that have been read already.
    const redacted = page.changes.filter((each) => each.redacted).map((each) => each.version);
    for (const version of redacted) this.#contents.set(version, null);
    this.#page = page;
    const version = this.#chosen || page.changes[0]?.version;
    draw(this.#heading, [this.#before, this.#chosen, page.changes[0]?.removed], () => this.#drawHeading());
    draw(this.#versions, [page, version], () => this.#drawVersions(version));
    if (!version) return draw(this.#content, null, () => element("p.empty", "No versions here."));

    const [before, after] = await Promise.all([this.#read(version - 1), this.#read(version)]);
    this.#contents = new Map([[version - 1, before], [version, after]]);
    const change = page.changes.find((each) => each.version === version);
    draw(this.#content, [page.epoch, version, redacted, change?.redactedKeys], () => drawVersion(version, before, after, change));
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

  /** Null if that version has been pruned or redacted. */
  async #read(version) {
    if (!version) return contentOf();
    if (this.#contents.has(version)) return this.#contents.get(version);
    try {
      return contentOf(await this.api.get(this.#path, { version }));
    } catch (error) {
      if (error.code === "ERR_VERSION_PRUNED") return null;
      if (error.code === "ERR_NOT_FOUND") return contentOf(); // That version deleted it.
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
    const rows = changes.map((change) => {
      const { version, author, comment, redacted, time: unixMs } = change;
      return button(
        `button.version.${version === shown ? "chosen" : ""}`,
        () => this.#go(this.#before, version),
        element("span.line", element("b", `v${count(version)}`), element("bdi", author), redacted && element("span.badge.warning", "redacted"), time(unixMs)),
        element("bdi.comment", comment || summary(change)),
      );
    });
    return [...rows, more && button("button.older", () => this.#go(changes.at(-1).version, 0), "Older versions")];
  }
}

function summary({ changed, deleted, removed, file, redactedChanges = [] }) {
  if (removed) return "Deleted";
  return [...Object.keys(changed), ...redactedChanges, ...deleted].slice(0, 5).join(", ") || (file && "The file");
}
