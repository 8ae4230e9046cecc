// Merging several workspaces of a repository, in the order in which they are ticked.

import { begin, busyWith } from "./actions.js";
import { badges, signalsOf, size } from "./cards.js";
import { hasWork } from "./condition.js";
import { ask, checkbox, count, empty, h, show } from "./dom.js";
import { href, redraw, repoName, rootOf, state, targetOf } from "./state.js";

// ticked has ids, in order.
const ticked = new Set();

export const candidates = () => state.workspaces.filter((w) => hasWork(w) && targetOf(w));
const chosenOf = (root) => [...ticked].flatMap((id) => candidates().filter((w) => w.id === id && rootOf(w) === root));

async function merge(root) {
  const chosen = chosenOf(root);
  if (!chosen.length || chosen.some(busyWith)) return;
  const answer = await ask(`Merge ${count(chosen.length, "workspace")} in ${repoName(root)}?`, [
    h("ol", null, chosen.map((w) => h("li", null, `${w.name} into ${targetOf(w)}`,
      w.agent?.state === "working" && h("span.warn", null, " (its agent is still working)")))),
    h("p", null, "One that conflicts or fails validation is skipped, and the rest land."),
    checkbox("squash", "Squash each into one commit"),
  ], "Merge");
  if (answer) await begin(["queue"], { names: chosen.map((w) => w.id), squash: Boolean(answer.squash) });
}

function row(w) {
  const tick = (event) => {
    if (event.target.checked) ticked.add(w.id);
    else ticked.delete(w.id);
    redraw();
  };
  return h("label.item", { "data-key": w.id },
    h("input", { type: "checkbox", checked: ticked.has(w.id) && "", change: tick }),
    h("span.place", null, chosenOf(rootOf(w)).indexOf(w) + 1 || ""),
    h("div", null, h("div", null, h("a.name", { href: href(w.id) }, w.name), " ", badges(w)), signalsOf(w)),
    size(w));
}

function repository([root, members]) {
  const chosen = chosenOf(root);
  const off = !chosen.length || chosen.some(busyWith);
  return h("section", { "data-key": root },
    h("h2.group", null, repoName(root)),
    members.map(row),
    h("div.actions", null, h("button.primary", { "aria-disabled": off && "true", click: () => merge(root) },
      chosen.length ? `Merge ${chosen.length}…` : "Merge…")));
}

export function drawQueue(sheet) {
  const all = candidates();
  for (const w of state.workspaces) if (w.landed) ticked.delete(w.id);
  show(sheet, h("div.sheet-body", { "data-key": "queue" },
    h("h1", null, "Merge queue"),
    h("p.quiet", null, "Tick workspaces in the order in which they should land. They are validated together."),
    [...Map.groupBy(all, rootOf)].map(repository),
    !all.length && empty("Nothing to merge", "Workspaces appear here once they have work that their target lacks.")));
}
