// Draws the diff of one file.

import { colour } from "./colours.js";
import { count, h, lineCounts, oneLine } from "./dom.js";
import { mostColumns, pairsOf, rowsOf, stretchesOf } from "./patch.js";

// The browser lays out only the blocks of lines that are in view.
const blockLines = 100;
const mostColoured = 10_000;

const omissions = {
  too_large: "It is larger than checkpoints.max_file_size",
  over_budget: "It did not fit in the checkpoints' storage budget",
  unreadable: "It cannot be read",
};

// rowOf gives the row that a .line element shows.
export const rowOf = new WeakMap();

export const sizeOf = (f) => f.binary ? h("span.counts.quiet", null, f.omitted?.replace("_", " ") ?? "binary")
  : lineCounts(f);

function textOf(row, pieces = [[undefined, row.text]]) {
  return h("span", null,
    row.kind !== "note" && h("i", null, { add: "+", del: "-", same: " " }[row.kind]),
    pieces.map(([scope, text]) => scope ? h("b", { "data-scope": scope }, text) : text),
    row.long && h("em", null, ` … cut at ${count(mostColumns, "character")}`));
}

function line(row, numbers = { "data-old": row.old, "data-new": row.now }) {
  const element = h(`div.line.${row.kind}`, numbers, textOf(row));
  rowOf.set(element, row);
  (row.elements ??= []).push(element);
  return element;
}

function pair([left, right]) {
  if (left === right && left.kind === "note") return line(left);
  return h("div.pair", null,
    left ? line(left, { "data-old": left.old }) : h("div.gap"),
    right ? line(right, { "data-new": right.now }) : h("div.gap"));
}

function blocks(lines) {
  const all = [];
  for (let i = 0; i < lines.length; i += blockLines) {
    const block = h("div.block", null, lines.slice(i, i + blockLines));
    block.style.setProperty("--lines", block.childElementCount);
    all.push(block);
  }
  return all;
}

async function addColours(element, path, rows) {
  const stretches = stretchesOf(rows.slice(0, mostColoured));
  const texts = stretches.map((stretch) => stretch.map((row) => row.text).join("\n"));
  const coloured = await colour(path, texts, () => element.isConnected);
  coloured.forEach((lines, i) => stretches[i].forEach((row, n) => {
    // Whatever a grammar does, the text stays the diff's.
    if (lines[n]?.map(([, text]) => text).join("") !== row.text) return;
    for (const shown of row.elements) shown.replaceChildren(textOf(row, lines[n]));
  }));
}

// drawFile takes what to offer at a cut as more, and returns the element and its rows.
export function drawFile(f, { split, more }) {
  const rows = f.omitted ? [] : rowsOf(f.patch);
  // A file that is all new, or all gone, has nothing for the other side.
  const sides = split && f.added > 0 && f.status !== "added" || split && f.deleted > 0 && f.status !== "deleted";
  const element = h("details.file", { open: "", "data-path": f.path },
    h("summary", null,
      h("code.path", null, oneLine(f.old_path ? `${f.old_path} → ${f.path}` : f.path)),
      f.status !== "modified" && h("span.quiet", null, f.status),
      f.cut > 0 && h("span.quiet.warn", null, "cut short"),
      sizeOf(f)),
    f.omitted && h("p.notice", null, `${omissions[f.omitted] ?? f.omitted}, so its content is not compared.`),
    h("div.lines", null, blocks(sides ? pairsOf(rows).map(pair) : rows.map((row) => line(row)))),
    f.cut > 0 && h("p.notice.cut-off", null, `${count(f.cut, "more line")} of this file's diff. `, more));
  const watcher = new IntersectionObserver((seen) => {
    if (!seen.some((each) => each.isIntersecting)) return;
    watcher.disconnect();
    addColours(element, f.path, rows);
  });
  watcher.observe(element);
  return { element, rows };
}
