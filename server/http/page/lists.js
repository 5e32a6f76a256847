// The documents and rooms that the token may see.

import { count, draw, element, plural } from "./dom.js";

const LISTED = 200;

export const linkTo = (kind, name) => `#${kind}/${encodeURIComponent(name)}`;

export class Lists {
  #documents = null;
  #rooms = null;

  constructor(api, container) {
    this.api = api;
    this.container = container;
  }

  /** Where the page starts, if its address names nothing. */
  get firstLink() {
    const [first] = [...(this.#documents?.entries ?? []), ...(this.#rooms?.entries ?? [])];
    return first?.link;
  }

  async refresh(prefix) {
    const [documents, rooms] = await Promise.all(["documents", "rooms"].map((kind) => this.#read(kind, prefix)));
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
    this.#documents = this.#rooms = null;
    draw(this.container, null, () => []);
  }

  show() {
    if (!this.#documents) return;
    draw(this.container, [this.#documents, this.#rooms, location.hash], () => [
      list("Documents", this.#documents),
      list("Rooms", this.#rooms),
    ]);
  }

  /** A page may be empty where most names are hidden, so it looks a little further. */
  async #read(kind, prefix) {
    const found = [];
    let pageToken = "";
    for (let pages = 0; pages < 10 && found.length < LISTED; pages++) {
      const page = await this.api.get([kind], { prefix, pageToken, limit: LISTED - found.length });
      found.push(...page[kind]);
      pageToken = page.nextPageToken;
      if (!pageToken) break;
    }
    return { found, hasMore: Boolean(pageToken) };
  }
}

function list(title, { entries, hasMore }) {
  const links = entries.map(({ name, link, note }) => {
    const made = element("a", element("bdi", name), element("small", note));
    made.href = link;
    made.title = name;
    if (link === location.hash) made.setAttribute("aria-current", "page");
    return made;
  });
  const note = hasMore ? "There are more: type the start of a name." : !links.length && "None to show.";
  return element("div", element("h3", title), links, note && element("p.hint", note));
}
