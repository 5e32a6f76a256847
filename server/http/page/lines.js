// A file as lines, and what differs between two files, at a bounded cost.

const CONTEXT = 3;
const MAX_STEPS = 2_000_000;

/** Each line keeps its end, since that may be all that differs. */
export const linesOf = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/** Changed lines and those around them, as [number, text, kind]. A gap has no number. */
export function differingLines(oldText, newText) {
  const [before, after] = [linesOf(oldText), linesOf(newText)];
  const shown = [];
  const add = (lines, from, to, kind) => {
    for (let at = from; at < to; at++) shown.push([at + 1, lines[at], kind]);
  };
  let [x, y] = [0, 0];
  for (const [oldStart, newStart, size] of commonRuns(before, after)) {
    add(before, x, oldStart, "removed");
    add(after, y, newStart, "added");
    [x, y] = [oldStart + size, newStart + size];
    const isLast = x === before.length && y === after.length;
    const leading = shown.length ? Math.min(newStart + CONTEXT, y) : newStart;
    const trailing = isLast ? y : Math.max(y - CONTEXT, leading);
    add(after, newStart, leading, "");
    if (shown.length && leading < trailing && !isLast) shown.push(["", "⋯", "gap"]);
    add(after, trailing, y, "");
  }
  return shown;
}

/** As [old start, new start, size]. The last one ends both files, and may be empty. */
export function commonRuns(before, after) {
  const most = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < most && before[head] === after[head]) head++;
  while (tail < most - head && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [oldEnd, newEnd] = [before.length - tail, after.length - tail];
  const middle = myers(before.slice(head, oldEnd), after.slice(head, newEnd));
  return [
    [0, 0, head],
    ...middle.map(([x, y, size]) => [head + x, head + y, size]),
    [oldEnd, newEnd, tail],
  ];
}

/** Myers's O(ND) algorithm. It finds no runs if it runs out of steps, so that all is replaced. */
function myers(before, after) {
  const furthest = new Map([[1, { x: 0 }]]); // By diagonal: x - y.
  for (let edits = 0, steps = 0; steps < MAX_STEPS && before.length && after.length; edits++) {
    for (let diagonal = -edits; diagonal <= edits && steps < MAX_STEPS; diagonal += 2) {
      const [above, left] = [furthest.get(diagonal + 1), furthest.get(diagonal - 1)];
      const from = left && !(above?.x > left.x) ? left : above;
      const start = from === left ? left.x + 1 : above.x;
      let x = start;
      while (x < before.length && before[x] === after[x - diagonal]) x++;
      let path =
        x > start ? { run: [start, start - diagonal, x - start], earlier: from.path } : from.path;
      if (x >= before.length && x - diagonal >= after.length) {
        const runs = [];
        for (; path; path = path.earlier) runs.push(path.run);
        return runs.reverse();
      }
      furthest.set(diagonal, { x, path });
      steps += 1 + x - start;
    }
  }
  return [];
}
