// Builds elements. Strings only ever become text nodes, so users' text stays text.

const INVISIBLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\u2028-\u202e\u2060\u2066-\u2069\ufeff]/g;

function printable(text) {
  return text.replace(
    INVISIBLE,
    (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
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

export function button(selector, onclick, ...children) {
  return Object.assign(element(selector, ...children), { type: "button", onclick });
}

/** `key` tells it from its neighbours, so that it keeps the focus when it is drawn again. */
export function keyed(key, made) {
  made.dataset.key = key;
  return made;
}

export function labelled(text, input) {
  return element("label", element("span", text), input);
}

export function table(headings, rows) {
  return element(
    "table",
    element(
      "thead",
      element(
        "tr",
        headings.map((heading) => element("th", heading)),
      ),
    ),
    element(
      "tbody",
      rows.map((cells) =>
        element(
          "tr",
          cells.map((cell) => element("td", cell)),
        ),
      ),
    ),
  );
}

const drawnFrom = new WeakMap();
const keyOf = (control) => control.dataset.key ?? control.href ?? control.textContent;

/** Draws only when `state` has changed, which leaves a selection of text alone. */
export function draw(container, state, build) {
  const key = JSON.stringify(state);
  if (drawnFrom.get(container) === key) return;
  drawnFrom.set(container, key);
  const focused = document.activeElement;
  const hadFocus = focused !== container && container.contains(focused);
  container.replaceChildren(...[build()].flat().filter(Boolean));
  if (!hadFocus) return;
  const same = [...container.querySelectorAll("a, button")].find(
    (each) => keyOf(each) === keyOf(focused),
  );
  if (!same) container.tabIndex = -1;
  (same ?? container).focus({ preventScroll: true });
}

export const count = (number) => Math.round(number).toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** A message's sender may have given any 64-bit number. */
export function time(unixMs) {
  const date = new Date(Number(unixMs.rawJSON ?? unixMs));
  if (Number.isNaN(date.getTime())) return element("time", "no valid time");
  const isToday = date.toDateString() === new Date().toDateString();
  const made = element("time", isToday ? date.toLocaleTimeString() : date.toLocaleString());
  made.title = date.toISOString();
  return made;
}
