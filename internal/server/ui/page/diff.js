// Draws a unified diff.

import { count, h, lineCounts, oneLine } from "./dom.js";
import { fill } from "./pane.js";
import { call } from "./state.js";

// The browser lays out only the blocks of lines that are in view.
const blockLines = 100;
const mostLines = 50_000;
const mostFiles = 2000;
const mostColumns = 5000;

// sections returns the lines of each file. A file that changed its type has two
// parts under one header.
function sections(patch) {
  const all = [];
  for (const line of patch.replace(/\n$/, "").split("\n", mostLines + 1)) {
    if (line.startsWith("diff --git ") && line !== all.at(-1)?.[0]) all.push([]);
    all.at(-1)?.push(line);
  }
  return all;
}

function rows(lines) {
  const out = [];
  const row = (kind, old, now, text) => {
    const more = text.length - mostColumns;
    out.push(h(`div.line.${kind}`, { "data-old": old, "data-new": now },
      h("span", null, text.slice(0, mostColumns), more > 0 && h("em", null, ` … ${count(more, "more character")}`))));
  };
  let inHunk = false, old = 0, now = 0;
  for (const line of lines) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [inHunk, old, now] = [true, Number(hunk[1]), Number(hunk[2])];
    else if (line.startsWith("diff --git ")) inHunk = false;

    if (hunk || line[0] === "\\") row("note", "", "", line);
    else if (!inHunk && /^(old mode|new mode|Binary)|^new file mode (?!100644)/.test(line)) row("note", "", "", line);
    else if (!inHunk) continue;
    else if (line[0] === "+") row("add", "", now++, line);
    else if (line[0] === "-") row("del", old++, "", line);
    else row("same", old++, now++, line);
  }
  return out;
}

function file(f, lines) {
  const all = rows(lines);
  const blocks = [];
  for (let i = 0; i < all.length; i += blockLines) {
    const block = h("div.block", null, all.slice(i, i + blockLines));
    block.style.setProperty("--lines", block.childElementCount);
    blocks.push(block);
  }
  return h("details.file", { open: "", "data-path": f.path },
    h("summary", null,
      h("code.path", null, oneLine(f.old_path ? `${f.old_path} → ${f.path}` : f.path)),
      f.status !== "modified" && h("span.quiet", null, f.status),
      f.binary ? h("span.counts.quiet", null, "binary") : lineCounts(f)),
    blocks);
}

// drawDiff names the command that shows whatever is too much for a page.
export function drawDiff(diff, command) {
  const parts = sections(diff.patch);
  const cut = diff.cut || diff.files.length > mostFiles || parts.reduce((n, lines) => n + lines.length, 0) > mostLines;
  return [
    ...(diff.autoruns ? [h("p.notice", null, "Read these first, for your tools run them without asking: ",
      diff.autoruns.map((f) => `${oneLine(f.path)} (${f.tool})`).join(", "))] : []),
    ...(cut ? [h("p.notice", null, "Only the start of this diff is shown. For all of it, run ", h("code", null, command))] : []),
    ...diff.files.slice(0, mostFiles).map((f, i) => file(f, parts[i] ?? [])),
  ];
}

// fillDiff puts a diff in the pane, or the element nothing if it is empty. It is read again when revision changes.
export function fillDiff(w, { subject, from, to, ignored, nothing, revision = to }) {
  fill(`${w.id} ${subject}`, `${from} ${revision} ${ignored} ${from || w.version}`, async (content, signal) => {
    const diff = await call("GET", ["workspaces", w.id, "diff"], { from, to, ignored }, signal);
    const command = ["berth diff", w.name, from && `${from} ${to}`, ignored && "--ignored"].filter(Boolean).join(" ");
    const closed = new Set([...content.querySelectorAll("details:not([open])")].map((d) => d.dataset.path));
    const scrolled = content.scrollTop;
    content.replaceChildren(...(diff.files.length ? drawDiff(diff, command) : [nothing]));
    for (const d of content.querySelectorAll("details")) d.open = !closed.has(d.dataset.path);
    content.scrollTop = scrolled;
  });
}
