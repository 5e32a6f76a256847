// One room: the stored messages that the token may see, its members and its queues.

import { Composer } from "./composer.js";
import { button, count, draw, element, keyed, shortened, time } from "./dom.js";
import { Queues } from "./queues.js";

const MESSAGES = 100;
const PAYLOAD_CHARS = 4000;

export class RoomView {
  #name;
  #before = 0; // It shows messages below this seq. 0: the newest.
  #heading = element("div.heading");
  #messages = element("div.messages");
  #members = element("div.members");
  #composer;
  #queues;

  constructor(session, name, refreshNow) {
    Object.assign(this, { session, refreshNow });
    this.#name = name;
    this.#composer = new Composer(session, name, () => this.#go(0));
    this.#queues = new Queues(session, name, refreshNow);
    const side = element("aside", this.#queues.root, this.#members);
    this.root = element("div.room", this.#heading, this.#composer.root, this.#messages, side);
  }

  async refresh() {
    const [{ client, isUpgraded }, room] = [this.session, this.#name];
    const [page, who] = await Promise.all([
      client.call("Peek", { room, limit: MESSAGES, beforeSeq: this.#before }),
      client.call("Who", { room, details: true }),
      isUpgraded && this.#queues.refresh(),
    ]);
    draw(this.#heading, this.#before, () => [
      element("h2", element("bdi", room)),
      this.#before
        ? button("button", () => this.#go(0), "Follow the newest")
        : element("span.badge.good", "live"),
    ]);
    // Newest first in the page's order, and last on the screen, which keeps it scrolled to the end.
    draw(this.#messages, page, () => [
      ...page.messages.map((each) => this.#drawMessage(each)),
      page.nextBeforeSeq &&
        button("button.older", () => this.#go(page.nextBeforeSeq), "Older messages"),
      element(
        "p.hint",
        "You see stored messages that you sent or were sent, a shared history, and as an admin " +
          "every broadcast. Neither looking nor answering joins the room or acknowledges anything.",
      ),
    ]);
    draw(this.#members, who, () => members(who));
  }

  #go(before) {
    this.#before = before;
    this.refreshNow();
  }

  #drawMessage(message) {
    const { from, to, mentions, kind, payload, seq, timestamp, replyTo, queue, outcome } = message;
    const words =
      payload?.text !== undefined && Object.keys(payload).length === 1 ? payload.text : payload;
    const isText = typeof words === "string";
    const answer = keyed(
      seq,
      button("button.small", () => this.#composer.answer(message), "Answer"),
    );
    answer.ariaLabel = `Answer #${seq}`;
    return element(
      "article",
      element(
        "div.line",
        element("b", element("bdi", from.agentId)),
        from.agentType && element("bdi.badge", from.agentType),
        to && element("bdi.badge.warning", `direct to ${to.join(", ")}`),
        mentions && element("bdi.badge.accent", mentions.map((name) => `@${name}`).join(" ")),
        queue && element("bdi.badge", `task in ${queue}`),
        outcome && element(`span.badge.${outcome === "done" ? "good" : "bad"}`, outcome),
        kind && element("bdi.badge", kind),
        element("small", `#${seq}`, replyTo && `, answering #${replyTo}`),
        time(timestamp),
        from.agentId !== this.session.identity && answer,
      ),
      element(
        isText ? "p" : "pre",
        shortened(isText ? words : (JSON.stringify(payload, null, 2) ?? ""), PAYLOAD_CHARS),
      ),
    );
  }
}

function members({ members: all, more }) {
  const group = (title, isOnline) => {
    const chosen = all.filter((member) => member.online === isOnline);
    return element(
      `div.${title.toLowerCase()}`,
      element("h3", `${title}: ${count(chosen.length)}`),
      chosen.map(member),
    );
  };
  return [
    group("Online", true),
    group("Offline", false),
    more && element("p.hint", "The first members by name."),
  ];
}

function member({ id, online, agentType, waiting, lastSeenMs }) {
  return element(
    "p.line",
    element("span", element(`span.dot.${online ? "good" : ""}`), element("bdi.name", id)),
    agentType && element("small", element("bdi", agentType)),
    waiting > 0 && element("span.badge", `${count(waiting)} waiting`),
    !online && lastSeenMs > 0 && time(lastSeenMs),
  );
}
