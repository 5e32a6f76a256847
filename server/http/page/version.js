// One version of a document: what it changed, and its content.

import { count, element, plural, shortened } from "./dom.js";
import { differingLines, linesOf } from "./lines.js";

const ROWS = 500;
const VALUE_CHARS = 2000;

/** A version's keys, with their values as JSON text, and its file if it has one. */
export function contentOf({ data = {}, file } = {}) {
  return {
    values: new Map(
      Object.keys(data)
        .sort()
        .map((key) => [key, JSON.stringify(data[key])]),
    ),
    file,
  };
}

/** `before` and `after` are null where that version has been pruned or redacted. */
export function drawVersion(version, before, after, change) {
  if (!after && !change?.redacted)
    return element("p.empty", `Version ${count(version)} has been pruned.`);
  return [
    element("h3", `Changes in version ${count(version)}`),
    change?.comment && element("p.full-comment", element("bdi", change.comment)),
    change?.removed &&
      element("p.hint", "This version deleted the document. A rollback brings it back."),
    change?.fileDropped &&
      !change.removed &&
      element("p.hint", "This version dropped the file, and has only keys."),
    !after && element("p.hint", "This version was redacted. It cannot be read, or rolled back to."),
    after &&
      !before &&
      element(
        "p.hint",
        "The version before it has been pruned or redacted, and its old values with it.",
      ),
    drawDifference(before, after, change),
    ...(after ? drawContent(after) : []),
  ];
}

export function drawDifference(before, after, change) {
  const isText = before && after?.file && (before.file || !before.values.size);
  const lines = isText
    ? textRows(before.file?.text ?? "", after.file.text)
    : keyRows(before, after, change);
  // A raw file has no keys, so its coming or going would not show among them.
  if (!isText && before && after && (before.file?.raw || after.file?.raw)) {
    lines.push(...textRows(before.file?.text ?? "", after.file?.text ?? ""));
  }
  return element("div.difference", lines.length ? lines : element("p.hint", "No value changed."));
}

function drawContent({ values, file }) {
  const lines = linesOf(file?.text ?? "");
  const rows = lines.map((line, at) => [at + 1, line]);
  return [
    file && element("h3", `File: ${file.format}, ${plural(lines.length, "line")}`),
    file &&
      element(
        "div.file",
        limited(rows, (row) => lineRow(row, /\r?\n$/)),
      ),
    !file?.raw && element("h3", `Content: ${plural(values.size, "key")}`),
    !file?.raw && element("div.values", limited([...values], keyRow)),
  ];
}

function textRows(oldText, newText) {
  // A carriage return is shown only where it could be the difference.
  const lineEnd = [oldText, newText].some((text) => /(?<!\r)\n/.test(text)) ? /\n$/ : /\r\n$/;
  const rows = differingLines(oldText, newText);
  alignLongLines(rows);
  return limited(rows, ([number, text, kind]) => {
    const isUnended = !text.endsWith("\n") && (kind === "added" || kind === "removed");
    return lineRow([number, text, kind], lineEnd, isUnended && element("small", " (no line end)"));
  });
}

/** Each added line is compared with the removed one whose place it takes. */
function alignLongLines(rows) {
  let [removed, paired] = [[], 0];
  for (const row of rows) {
    if (row[2] === "removed") removed.push(row);
    else if (row[2] !== "added") [removed, paired] = [[], 0];
    else if (paired < removed.length) {
      const old = removed[paired++];
      if (Math.max(old[1].length, row[1].length) > VALUE_CHARS) {
        [old[1], row[1]] = fromFirstDifference(old[1], row[1]);
      }
    }
  }
}

function keyRows(before, after, change) {
  const rows = [];
  if (before && after) {
    for (const key of [...new Set([...before.values.keys(), ...after.values.keys()])].sort()) {
      if (before.values.get(key) === after.values.get(key)) continue;
      const [old, now] = fromFirstDifference(before.values.get(key), after.values.get(key));
      if (old) rows.push([key, old, "removed"]);
      if (now) rows.push([key, now, "added"]);
    }
  } else if (change) {
    for (const [key, text] of contentOf({ data: change.changed }).values)
      rows.push([key, text, "added"]);
    for (const key of change.redactedChanges ?? []) rows.push([key, "redacted", "redacted"]);
    for (const key of change.deleted) rows.push([key, "", "removed"]);
  }
  return limited(rows, keyRow);
}

/** Long values are cut short, which must not hide where they differ. */
function fromFirstDifference(old = "", now = "") {
  let same = 0;
  while (same < old.length && old[same] === now[same]) same++;
  return [old, now].map((text) => (same > VALUE_CHARS / 2 ? `…${text.slice(same - 40)}` : text));
}

function keyRow([key, text, kind = ""]) {
  return element(
    `div.row.${kind}`,
    element("bdi.key", key),
    element("bdi.value", shortened(text, VALUE_CHARS)),
  );
}

function lineRow([number, text, kind = ""], lineEnd, note) {
  const line = element("bdi.text", shortened(text.replace(lineEnd, ""), VALUE_CHARS), note);
  return element(`div.row.numbered.${kind}`, element("span.number", number), line);
}

function limited(rows, drawRow) {
  const drawn = rows.slice(0, ROWS).map(drawRow);
  const hidden = rows.length - ROWS;
  return hidden > 0
    ? [...drawn, element("p.hint", `And ${count(hidden)} more, which the command line shows.`)]
    : drawn;
}
