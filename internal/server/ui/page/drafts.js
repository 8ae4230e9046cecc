// Comments that have not been sent. One has an id, its text, and a place: a path, a side (old or
// new), a line's number, that line's code with the code around it, and the step whose diff it was in.

import { oneLine, printable } from "./dom.js";
import { recall, remember } from "./remember.js";

const mostQuoted = 200;

export const draftsOf = (id) => recall(`comments ${id}`) ?? [];
export const written = (id) => draftsOf(id).filter((c) => c.text.trim());

// edit stores what change makes of a workspace's drafts. It reads them afresh, since another tab may have some.
export function edit(id, change) {
  const drafts = change(draftsOf(id));
  remember(`comments ${id}`, drafts.length ? drafts : null);
}

export const update = (id, draft, fields) =>
  edit(id, (all) => all.map((c) => c.id === draft.id ? { ...c, ...fields } : c));
export const discard = (id, draft) => edit(id, (all) => all.filter((c) => c.id !== draft.id));

const onSide = (rows, side) =>
  rows.filter((row) => row.kind !== "note" && row.kind !== (side === "old" ? "add" : "del"));
const numberOf = (row, side) => side === "old" ? row.old : row.now;

export function placeOf(rows, row) {
  const side = row.kind === "del" ? "old" : "new";
  const lines = onSide(rows, side), at = lines.indexOf(row);
  return { side, line: numberOf(row, side), code: row.text, around: [lines[at - 1]?.text, lines[at + 1]?.text] };
}

// locate finds a draft's line in a diff that may have changed. The same code alone is enough only
// if it is unmistakable, which a closing brace is not.
export function locate(rows, { side, line, code, around }) {
  const lines = onSide(rows, side);
  const matches = lines.flatMap((row, i) => row.text !== code || side === "old" && row.kind !== "del" ? [] : {
    row, distance: Math.abs(numberOf(row, side) - line),
    neighbours: [lines[i - 1], lines[i + 1]].filter((other, n) => other && other.text === around[n]).length,
  });
  const [best] = matches.sort((a, b) => b.neighbours - a.neighbours || a.distance - b.distance);
  const sure = best && (best.neighbours > 0 || best.distance === 0 || matches.length === 1 && code.trim().length > 8);
  return sure ? best.row : undefined;
}

export function where(c) {
  const remarks = [
    c.side === "old" && "a deleted line", c.step && `as of checkpoint ${c.step}`,
    c.outdated && "the line has changed since",
  ];
  const remark = remarks.filter(Boolean).join("; ");
  return `${oneLine(printable(c.path))}:${c.line}${remark && ` (${remark})`}`;
}

export const inOrder = (drafts) => drafts.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);

// messageOf has no control character, whatever the code has.
export function messageOf(drafts) {
  const quote = (code) => printable(code.length > mostQuoted ? `${code.slice(0, mostQuoted).toWellFormed()}…` : code);
  const parts = inOrder(drafts).map((c) => `${where(c)}\n| ${quote(c.code.trim())}\n${printable(c.text.trim())}`);
  return ["Please address these review comments on your changes.", ...parts].join("\n\n");
}
