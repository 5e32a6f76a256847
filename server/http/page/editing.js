// A document's content as the text of an editor, and back, with nothing changed on the way.

import { parse } from "./client/json.js";
import { commonRuns, linesOf } from "./lines.js";
import { contentOf } from "./version.js";

const LINE_CHARS = 80;
// A string, with its colon if it names a member, or a number.
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"\s*:?|-?\d[\d.eE+-]*/g;

export function textOf({ values, file }) {
  if (file) return file.text;
  const members = [...values].map(([key, text]) => {
    const value = text.length > LINE_CHARS ? JSON.stringify(parse(text, true), null, 2) : text;
    return `  ${JSON.stringify(key)}: ${value.replaceAll("\n", "\n  ")}`;
  });
  return `{\n${members.join(",\n")}\n}\n`;
}

/** Throws if the text is not one object of keys, or if the node would store something else. */
export function contentFrom(text, base) {
  if (base.file)
    return contentOf({ file: { ...base.file, text: withLineEnds(base.file.text, text) } });
  const data = parse(text, true);
  if (!data || Object.getPrototypeOf(data) !== Object.prototype) {
    throw new Error('Write one JSON object, such as {"db.pool": 20}.');
  }
  if (countNames(text) !== countNames(JSON.stringify(data)))
    throw new Error("A name appears twice in one object.");
  const content = contentOf({ data });
  for (const [key, value] of content.values) {
    const rounded = value !== base.values.get(key) && value.match(TOKEN)?.find(isRounded);
    if (rounded)
      throw new Error(
        `${rounded} would be stored as ${Number(rounded)}. Write that, or make it a string.`,
      );
  }
  return content;
}

/** The part of a write that turns one content into the other, or null if they are the same. */
export function writeBetween(before, after) {
  if (after.file) {
    const { text, format } = after.file;
    return text === before.file?.text && format === before.file.format
      ? null
      : { file: { text, format } };
  }
  const changed = [...after.values].filter(([key, text]) => text !== before.values.get(key));
  const deleted = [...before.values.keys()].filter((key) => !after.values.has(key));
  if (!changed.length && !deleted.length && !before.file) return null;
  const set = Object.fromEntries(changed.map(([key, text]) => [key, parse(text, true)]));
  return { set, delete: deleted, ...(before.file && { dropFile: true }) };
}

/** The keys that were edited, on top of a newer version's. */
export function rebased(base, edited, newest) {
  const values = new Map(newest.values);
  for (const key of base.values.keys()) if (!edited.values.has(key)) values.delete(key);
  for (const [key, text] of edited.values) if (text !== base.values.get(key)) values.set(key, text);
  return { values };
}

const countNames = (text) =>
  (text.match(TOKEN) ?? []).filter((token) => token.endsWith(":")).length;

/** A node keeps every digit of an integer, and reads any other number as a double. */
function isRounded(token) {
  const digits = (text) => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  return /^-?\d+[.e]/i.test(token) && digits(token) !== digits(String(Number(token)));
}

/** A text area turns every line end into \n. Lines that were left alone get theirs back. */
function withLineEnds(original, edited) {
  if (!original.includes("\r")) return edited;
  const old = original.match(/[^\r\n]*(?:\r\n?|\n)|[^\r\n]+/g);
  const usual =
    old.filter((line) => line.endsWith("\r\n")).length * 2 >= old.length ? "\r\n" : "\n";
  const typed = linesOf(edited);
  const lines = typed.map((line) => line.replace("\n", usual));
  for (const [from, to, size] of commonRuns(
    old.map((line) => line.replace(/\r\n?$/, "\n")),
    typed,
  )) {
    for (let at = 0; at < size; at++) lines[to + at] = old[from + at];
  }
  return lines.join("");
}
