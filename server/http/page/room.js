// One room: who is in it, and the stored messages that the token may see.

import { button, count, draw, element, time } from "./dom.js";

const MESSAGES = 100;
const PAYLOAD_CHARS = 4000;

export class RoomView {
  #name;
  #before = 0; // It shows messages below this seq. 0: the newest.
  #heading = element("div.heading");
  #messages = element("div.messages");
  #members = element("div.members");

  constructor(api, name, refreshNow) {
    this.api = api;
    this.refreshNow = refreshNow;
    this.#name = name;
    this.root = element("div.room", this.#heading, this.#messages, this.#members);
  }

  async refresh() {
    const [page, who] = await Promise.all([
      this.api.get(["rooms", this.#name, "messages"], { limit: MESSAGES, beforeSeq: this.#before }),
      this.api.get(["rooms", this.#name, "members"]),
    ]);
    draw(this.#heading, this.#before, () => [
      element("h2", element("bdi", this.#name)),
      this.#before ? button("button", () => this.#go(0), "Follow the newest") : element("span.badge.good", "live"),
    ]);
    // Newest first in the page's order, and last on the screen, which keeps it scrolled to the end.
    draw(this.#messages, page, () => [
      ...page.messages.map(message),
      page.nextBeforeSeq && button("button.older", () => this.#go(page.nextBeforeSeq), "Older messages"),
      element(
        "p.hint",
        "You see stored messages that you sent or that are addressed to you, and as an admin every " +
          "broadcast. Looking joins nothing and acknowledges nothing.",
      ),
    ]);
    draw(this.#members, who, () => members(who));
  }

  #go(before) {
    this.#before = before;
    this.refreshNow();
  }
}

function message({ from, to, mentions, kind, payload, seq, timestamp }) {
  const isText = typeof payload?.text === "string" && Object.keys(payload).length === 1;
  const text = isText ? payload.text : (JSON.stringify(payload, null, 2) ?? "");
  return element(
    "article",
    element(
      "div.line",
      element("b", element("bdi", from.agentId)),
      from.agentType && element("bdi.badge", from.agentType),
      to && element("bdi.badge.warning", `direct to ${to.join(", ")}`),
      mentions && element("bdi.badge.accent", mentions.map((name) => `@${name}`).join(" ")),
      kind && element("bdi.badge", kind),
      element("small", `#${seq}`),
      time(timestamp),
    ),
    element(isText ? "p" : "pre", text.length > PAYLOAD_CHARS ? `${text.slice(0, PAYLOAD_CHARS)}…` : text),
  );
}

function members({ members: all, more }) {
  const group = (title, isOnline) => {
    const chosen = all.filter((member) => member.online === isOnline);
    const dot = () => element(`span.dot.${isOnline ? "good" : ""}`);
    return element(
      `div.${title.toLowerCase()}`,
      element("h3", `${title}: ${count(chosen.length)}`),
      chosen.map(({ id }) => element("p", dot(), element("bdi", id))),
    );
  };
  return [group("Online", true), group("Offline", false), more && element("p.hint", "The first 1,000 by name.")];
}
