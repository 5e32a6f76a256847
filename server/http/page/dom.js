// Builds elements. Strings only ever become text nodes, so users' text stays text.

const INVISIBLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

function printable(text) {
  return text.replace(INVISIBLE, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** `selector` is a tag and its classes, such as "span.badge.leader". */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const child of children.flat()) {
    if (child instanceof Node) made.append(child);
    else if (child || child === 0) made.append(printable(String(child)));
  }
  return made;
}

export function button(selector, onClick, ...children) {
  const made = element(selector, ...children);
  made.addEventListener("click", onClick);
  return made;
}

export function table(headings, rows) {
  return element(
    "table",
    element("thead", element("tr", headings.map((heading) => element("th", heading)))),
    element("tbody", rows.map((cells) => element("tr", cells.map((cell) => element("td", cell))))),
  );
}

const drawnFrom = new WeakMap();

/** Draws only when `state` has changed, which leaves a selection of text and the focus alone. */
export function draw(container, state, build) {
  const key = JSON.stringify(state);
  if (drawnFrom.get(container) === key) return;
  drawnFrom.set(container, key);
  container.replaceChildren(...[build()].flat().filter(Boolean));
}

export const count = (number) => Math.round(number).toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function time(unixMs) {
  const date = new Date(unixMs);
  const isToday = date.toDateString() === new Date().toDateString();
  const made = element("time", isToday ? date.toLocaleTimeString() : date.toLocaleString());
  made.title = date.toISOString();
  return made;
}
