// The workspaces that can be revived.

import { buttons } from "./actions.js";
import { reposOf } from "./cards.js";
import { ago, empty, h, problem, show } from "./dom.js";
import { call, redraw, state } from "./state.js";

let removed = {};

// read asks again when a workspace comes or goes, and now and then for those that were forgotten.
async function read() {
  const version = `${state.workspaces.map((w) => w.id)} ${Math.floor(Date.now() / 10_000)}`;
  if (removed.reading || removed.version === version) return;
  removed.reading = true;
  try {
    const list = await call("GET", ["removed"]);
    removed = { version, list: list.sort((a, b) => Date.parse(b.updated) - Date.parse(a.updated)) };
  } catch (error) {
    removed = { version, error };
  }
  redraw();
}

const row = (w) => h("article.item", { "data-key": w.id },
  h("div", null, h("span.name", null, w.name), h("div.quiet", null, `${reposOf(w)} · removed `, ago(w.updated))),
  h("div.actions", null, buttons(w, ["revive"])));

export function drawRemoved(sheet) {
  read();
  const { list, error } = removed;
  show(sheet, h("div.sheet-body", { "data-key": "removed" },
    h("h1", null, "Removed"),
    h("p.quiet", null, "Their work was saved, and reviving one brings it back."),
    error && problem(error),
    h("section", null, list?.map(row)),
    list?.length === 0 && empty("Nothing to revive", "Workspaces appear here when they are removed.")));
}
