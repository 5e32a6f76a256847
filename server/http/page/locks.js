// The locks that are held, of those that the token may use.

import { confirmThen } from "./dialog.js";
import { button, count, draw, element, keyed, table, time } from "./dom.js";

const LISTED = 200;

export class LocksView {
  #list = element("div.content");

  constructor(session, _name, refreshNow) {
    Object.assign(this, { session, refreshNow });
    this.root = element("div.locks", element("div.heading", element("h2", "Locks")), this.#list);
  }

  async refresh(prefix) {
    const { locks, nextPageToken } = await this.session.client.call("ListLocks", {
      prefix,
      limit: LISTED,
    });
    draw(this.#list, [locks, nextPageToken], () => [
      locks.length
        ? table(
            ["Name", "Holder", "Fence", "Since", "Waiting", ""],
            locks.map((lock) => this.#row(lock)),
          )
        : element("p.empty", "No lock that this token may use is held."),
      nextPageToken && element("p.hint", "There may be more: type the start of a name."),
    ]);
  }

  #row({ name, holder, fence, sinceMs, waiters }) {
    const words = `Its fenced writes are refused at once, but ${holder} hears only at its next renewal.`;
    const unlock = () =>
      confirmThen(
        { title: `Take ${name} from ${holder}`, verb: "Unlock", words, onDone: this.refreshNow },
        (options) => this.session.client.unlock(name, { ...options, fence }),
      );
    const action =
      this.session.may("admin") && keyed(name, button("button.small", unlock, "Unlock…"));
    return [
      element("b", element("bdi", name)),
      element("bdi", holder),
      fence,
      time(sinceMs),
      count(waiters),
      action,
    ];
  }
}
