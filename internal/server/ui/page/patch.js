// Reads the patch of one file.

export const mostColumns = 5000;

// A row has a kind (add, del, same or note), its text, and its numbers in the old and the new file.
export function rowsOf(patch) {
  const rows = [];
  let inHunk = false, old = 0, now = 0;
  for (const line of patch.split("\n").slice(0, -1)) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [inHunk, old, now] = [true, Number(hunk[1]), Number(hunk[2])];
    else if (line.startsWith("diff --git ")) inHunk = false;

    const code = { text: line.slice(1, mostColumns + 1), long: line.length > mostColumns + 1 };
    if (hunk || line[0] === "\\") rows.push({ kind: "note", text: line, hunk: Boolean(hunk) });
    else if (!inHunk && /^(old mode|new mode|Binary)|^new file mode (?!100644)/.test(line)) {
      rows.push({ kind: "note", text: line });
    } else if (!inHunk) continue;
    else if (line[0] === "+") rows.push({ kind: "add", now: now++, ...code });
    else if (line[0] === "-") rows.push({ kind: "del", old: old++, ...code });
    else rows.push({ kind: "same", old: old++, now: now++, ...code });
  }
  return rows;
}

// pairsOf puts each run of deleted rows beside the added ones that follow it. A side may be undefined.
export function pairsOf(rows) {
  const pairs = [];
  let left = [], right = [];
  const flush = () => {
    for (let i = 0; i < Math.max(left.length, right.length); i++) pairs.push([left[i], right[i]]);
    [left, right] = [[], []];
  };
  for (const row of rows) {
    if (row.kind === "del") left.push(row);
    else if (row.kind === "add") right.push(row);
    else if (row.text[0] === "\\" && row.kind === "note" && left.length + right.length) {
      (right.length ? right : left).push(row);
    } else {
      flush();
      pairs.push([row, row]);
    }
  }
  flush();
  return pairs;
}

// stretchesOf returns the runs of rows that were neighbours in the old file, or are in the new.
export function stretchesOf(rows) {
  const all = [];
  for (const other of ["add", "del"]) {
    all.push([]);
    for (const row of rows) {
      if (row.hunk) all.push([]);
      else if (row.kind !== "note" && row.kind !== other) all.at(-1).push(row);
    }
  }
  return all.filter((stretch) => stretch.length);
}
