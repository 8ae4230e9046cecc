// Which workspaces collide, with each other or with their target, and on which files.

import { buttons } from "./actions.js";
import { count, empty, h, oneLine, show } from "./dom.js";
import { href, nameOf, repoName, rootOf, state } from "./state.js";

const mostFiles = 100;

// collisions has each pair once. Its other is missing where that is the target branch.
export function collisions() {
  const pairs = new Map();
  for (const w of state.workspaces) {
    for (const c of w.conflicts ?? []) {
      const named = c.target ? [] : state.workspaces.filter((o) => o.name === c.with && o !== w);
      const shares = (o) => o.repos.some((r) => w.repos.some(({ root }) => root === r.root));
      const other = named.find((o) => rootOf(o) === rootOf(w)) ?? named.find(shares);
      const key = [w.id, other?.id ?? c.with].sort().join(" ");
      if (!pairs.has(key)) pairs.set(key, { ...c, key, w, other });
    }
  }
  return [...pairs.values()];
}

const link = (w) => h("a.name", { href: href(w.id) }, w.name);

const row = ({ key, w, other, files, target, with: name }) => h("article.item.collision", { "data-key": key },
  h("div", null,
    h("div", null, link(w), " and ", other ? link(other) : [target && "the branch ", h("code", null, name)],
      h("span.quiet", null, ` · ${count(files.length, "file")}`)),
    h("ul.files", null, files.slice(0, mostFiles).map((path) => h("li", null, h("code", null, oneLine(path)))),
      files.length > mostFiles && h("li.quiet", null, `and ${files.length - mostFiles} more`))),
  target && h("div.actions", null, buttons(w, ["sync"])));

export function drawConflicts(sheet) {
  const all = collisions();
  const unknown = state.workspaces.filter((w) => !w.changes && w.repos?.length);
  show(sheet, h("div.sheet-body", { "data-key": "conflicts" },
    h("h1", null, "Conflicts"),
    h("p.quiet", null, "Git could not merge these by itself. Of two workspaces, the second to land needs a sync."),
    [...Map.groupBy(all, (c) => rootOf(c.w))].map(([root, rows]) =>
      h("section", { "data-key": root }, h("h2.group", null, repoName(root)), rows.map(row))),
    unknown.map((w) => h("p.notice", null, `Not compared: ${nameOf(w)}. `, w.status_error)),
    !all.length && !unknown.length
      && empty("No conflicts", "No workspace collides with another, or with its target.")));
}
