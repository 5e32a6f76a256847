// One document: its versions, what the chosen one changed, its content then, and what can be done.

import { edit, partsOf, promote, remove, rollBack } from "./changes.js";
import { VersionPruned } from "./client/index.js";
import { button, count, draw, element, keyed, time } from "./dom.js";
import { contentOf, drawVersion } from "./version.js";

const VERSIONS = 50;

export class DocumentView {
  #name;
  #before = 0; // The list shows versions below this. 0: the newest.
  #chosen = 0; // 0: the first in the list.
  #page = { changes: [] };
  #contents = new Map();
  #heading = element("div.heading");
  #versions = element("div.versions");
  #content = element("div.content");

  constructor(session, name, refreshNow) {
    Object.assign(this, { session, refreshNow });
    this.#name = name;
    this.root = element("div.document", this.#heading, this.#versions, this.#content);
  }

  async refresh() {
    const [project, branch] = partsOf(this.#name);
    const request = {
      project,
      branch,
      limit: VERSIONS,
      beforeVersion: this.#before,
      acceptRemoved: true,
    };
    const page = await this.session.client.call("History", request);
    if (page.epoch !== this.#page.epoch) [this.#contents, this.#chosen] = [new Map(), 0];
    // A redaction changes versions that have been read already.
    const redacted = page.changes.filter((each) => each.redacted).map((each) => each.version);
    for (const version of redacted) this.#contents.set(version, null);
    this.#page = page;
    const version = this.#chosen || page.changes[0]?.version;
    draw(this.#versions, [page, version], () => this.#drawVersions(version));
    if (!version) {
      draw(this.#heading, this.#before, () => this.#drawHeading());
      return draw(this.#content, null, () => element("p.empty", "No versions here."));
    }

    const [before, after] = await Promise.all([this.#read(version - 1), this.#read(version)]);
    this.#contents = new Map([
      [version - 1, before],
      [version, after],
    ]);
    const change = page.changes.find((each) => each.version === version);
    const heading = [
      page.epoch,
      this.#before,
      this.#chosen,
      page.changes[0]?.version,
      !after,
      this.session.isUpgraded,
    ];
    draw(this.#heading, heading, () => this.#drawHeading(version, after));
    draw(this.#content, [page.epoch, version, redacted, change?.redactedKeys], () =>
      drawVersion(version, before, after, change),
    );
  }

  /** Null if that version has been pruned or redacted. */
  async #read(version) {
    if (!version) return contentOf();
    if (this.#contents.has(version)) return this.#contents.get(version);
    try {
      const snapshot = await this.session.client.get(...partsOf(this.#name), {
        version,
        missingOk: true,
      });
      return { ...contentOf(snapshot), removed: snapshot.removed };
    } catch (error) {
      if (error instanceof VersionPruned) return null;
      throw error;
    }
  }

  #go(before, chosen) {
    [this.#before, this.#chosen] = [before, chosen];
    this.refreshNow();
  }

  #drawHeading(version, content) {
    const [session, name, follow] = [this.session, this.#name, () => this.#go(0, 0)];
    const newest = this.#before ? undefined : this.#page.changes[0];
    const [isNewest, mayWrite] = [version === newest?.version, session.may("write", name)];
    const action = (label, act) => content && !content.removed && button("button", act, label);
    return [
      element("h2", element("bdi", name)),
      newest?.removed && element("span.badge.bad", "deleted"),
      !this.#before && !this.#chosen && element("span.badge.good", "live"),
      element(
        "div.actions",
        (this.#before > 0 || this.#chosen > 0) && button("button", follow, "Follow the newest"),
        mayWrite && isNewest && action("Edit…", () => edit(session, name, follow)),
        mayWrite &&
          !isNewest &&
          action("Roll back…", () => rollBack(session, name, version, content, follow)),
        session.isUpgraded &&
          session.may("write") &&
          action("Promote…", () => promote(session, name, version, content)),
        session.isUpgraded &&
          mayWrite &&
          isNewest &&
          action("Delete…", () => remove(session, name, follow)),
      ),
    ];
  }

  #drawVersions(shown) {
    const { changes, more } = this.#page;
    const rows = changes.map((change) => {
      const { version, author, comment, redacted, time: unixMs } = change;
      const row = button(
        `button.version.${version === shown ? "chosen" : ""}`,
        () => this.#go(this.#before, version),
        element(
          "span.line",
          element("b", `v${count(version)}`),
          element("bdi", author),
          redacted && element("span.badge.warning", "redacted"),
          time(unixMs),
        ),
        element("bdi.comment", comment || summary(change)),
      );
      return keyed(version, row);
    });
    return [
      ...rows,
      more && button("button.older", () => this.#go(changes.at(-1).version, 0), "Older versions"),
    ];
  }
}

function summary({ changed, deleted, removed, file, redactedChanges = [] }) {
  if (removed) return "Deleted";
  return (
    [...Object.keys(changed), ...redactedChanges, ...deleted].slice(0, 5).join(", ") ||
    (file && "The file")
  );
}
