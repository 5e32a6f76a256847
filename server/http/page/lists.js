// The documents and rooms that the token may see.

import { button, count, draw, element, plural } from "./dom.js";

const LISTED = 200;

export const linkTo = (kind, name) => `#${kind}/${encodeURIComponent(name)}`;

export class Lists {
  #documents = null;
  #rooms = null;
  #session = null;

  constructor(container, onCreate) {
    Object.assign(this, { container, onCreate });
  }

  /** Where the page starts, if its address names nothing. */
  get firstLink() {
    const [first] = [...(this.#documents?.entries ?? []), ...(this.#rooms?.entries ?? [])];
    return first?.link;
  }

  async refresh(session, prefix) {
    this.#session = session;
    const [documents, rooms] = await Promise.all(
      ["documents", "rooms"].map((kind) => this.#read(kind, prefix)),
    );
    if (session !== this.#session) return;
    this.#documents = {
      hasMore: documents.hasMore,
      entries: documents.found.map(({ project, branch, version }) => {
        const name = `${project}/${branch}`;
        return { name, link: linkTo("document", name), note: `v${count(version)}` };
      }),
    };
    this.#rooms = {
      hasMore: rooms.hasMore,
      entries: rooms.found.map(({ name, memberCount }) => ({
        name,
        link: linkTo("room", name),
        note: plural(memberCount, "member"),
      })),
    };
    this.show();
  }

  clear() {
    this.#documents = this.#rooms = this.#session = null;
    draw(this.container, null, () => []);
  }

  show() {
    if (!this.#documents) return;
    const session = this.#session;
    const locks = { entries: [{ name: "Held now", link: "#locks" }] };
    draw(this.container, [this.#documents, this.#rooms, location.hash, session.isUpgraded], () => [
      list(
        "Documents",
        this.#documents,
        session.may("write") && button("button.small", this.onCreate, "New…"),
      ),
      list("Rooms", this.#rooms),
      session.isUpgraded && session.may("lock") && list("Locks", locks),
    ]);
  }

  /** A page may be empty where most names are hidden, so it looks a little further. */
  async #read(kind, prefix) {
    const [{ client }, found] = [this.#session, []];
    const method = kind === "rooms" ? "ListRooms" : "ListDocuments";
    let pageToken = "";
    for (let pages = 0; pages < 10 && found.length < LISTED; pages++) {
      const page = await client.call(method, { prefix, pageToken, limit: LISTED - found.length });
      found.push(...page[kind]);
      pageToken = page.nextPageToken;
      if (!pageToken) break;
    }
    return { found, hasMore: Boolean(pageToken) };
  }
}

function list(title, { entries, hasMore }, action) {
  const links = entries.map(({ name, link, note }) => {
    const made = element("a", element("bdi", name), element("small", note));
    made.href = link;
    made.title = name;
    if (link === location.hash) made.setAttribute("aria-current", "page");
    return made;
  });
  const note = hasMore
    ? "There are more: type the start of a name."
    : !links.length && "None to show.";
  return element(
    "div",
    element("div.line", element("h3", title), action),
    links,
    note && element("p.hint", note),
  );
}
