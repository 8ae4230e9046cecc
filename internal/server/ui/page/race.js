// The attempts of a race, next to each other.

import { Files } from "./diff.js";
import { $, badge, count, empty, h, lineCounts, problem, show } from "./dom.js";
import { fill } from "./pane.js";
import { argumentOf, call, href, redraw, route, state, summaryOf } from "./state.js";

let known = {};

// family is a workspace with its forks and its siblings. No race begins or ends without a change to it.
const family = (w) => state.workspaces.filter((each) => each.id === w.id ||
  [w.id, w.parent].includes(each.parent ?? ""));
const versionOf = (w) => w ? `${w.id} ${w.version} ${summaryOf(w).recent.at(-1)?.id} ${summaryOf(w).digest}` : "";

async function read(w) {
  if (known.id !== w.id) known = { id: w.id };
  const mine = known, ids = family(w).map((each) => each.id);
  const unsettled = mine.race?.attempts ? !mine.race.outcome : ids.length > 1;
  const version = `${ids} ${unsettled && Math.floor(Date.now() / (mine.race?.attempts ? 2000 : 10_000))}`;
  if (mine.reading || mine.version === version) return;
  mine.reading = true;
  // After a failure the tab stays as it was, and the next try comes with the next change.
  mine.race = await call("GET", ["workspaces", w.id, "race"]).catch(() => mine.race);
  Object.assign(mine, { reading: false, version });
  if (mine.race?.attempts) redraw();
}

export function hasRace(w) {
  read(w);
  return Boolean(known.race?.attempts) || route().view === "race";
}

function verdict(a, race) {
  if (a.name === race.winner) return badge("winner", "good");
  if (!a.done) return race.outcome ? badge("interrupted", "idle") : badge("not finished", "busy");
  if (a.passed) return badge("passed", "idle");
  return badge(a.exit_code ? `exited ${a.exit_code}` : a.exit_code === 0 ? "failed validation" : "failed", "bad");
}

// columns are kept while the pane shows them, so that only the diffs that change are drawn again.
let columns = new Map();

async function drawColumn(a, race, column, signal) {
  const w = state.workspaces.find((each) => each.id === a.id);
  let trouble;
  if (a.id && column.version !== versionOf(w)) {
    try {
      await column.files.read({ from: a.from }, signal);
      column.files.draw();
      column.version = versionOf(w);
    } catch (error) {
      signal.throwIfAborted();
      trouble = problem(error);
    }
  }
  const { diff } = column.files;
  show(column.head,
    h("div.row", null, w ? h("a.clip", { href: href(w.id) }, h("strong", null, a.name))
      : h("strong.clip", null, a.name), verdict(a, race)),
    h("div.row.quiet", null,
      h("span", null, diff && (diff.files.length ? [lineCounts(diff), ` in ${count(diff.files.length, "file")}`]
        : "No changes")),
      a.done && h("span", null, `${(a.ms / 1000).toFixed(1)} s`)),
    !w && a.id && a.done && h("div.quiet", null, "Removed. To have it back: ",
      h("code", null, `berth revive ${a.name}`)),
    trouble);
}

export function drawRace(w) {
  const { race } = known;
  const ends = { won: `${race?.winner} won`, failed: "no attempt both changed something and passed",
    interrupted: "interrupted" };
  show($("#list"));
  show($("#heading"), race?.attempts &&
    h("h2.clip", null, `Race from ${race.source}: ${ends[race.outcome] ?? "not finished"}`));
  const versions = race?.attempts?.map((a) => versionOf(state.workspaces.find((each) => each.id === a.id)));
  fill(`${w.id} race`, JSON.stringify([race, versions]), async (content, signal) => {
    if (!race) return;
    if (!race.attempts) {
      return content.replaceChildren(empty("No race", "Attempts appear here after ",
        h("code", null, `berth race ${argumentOf(w)} -- AGENT`), "."));
    }
    if (!$(".race", content)) content.replaceChildren(h("div.race"));
    const before = columns;
    columns = new Map(race.attempts.map((a) => {
      const key = `${a.name} ${a.id}`, kept = before.get(key);
      const [head, files] = [h("header"), new Files(a)];
      return [key, kept?.element.isConnected ? kept
        : { head, files, element: h("section.attempt", null, head, files.element) }];
    }));
    const elements = [...columns.values()].map((column) => column.element), row = $(".race", content);
    if (row.children.length !== elements.length || elements.some((each) => !each.isConnected)) {
      row.replaceChildren(...elements);
    }
    for (const a of race.attempts) await drawColumn(a, race, columns.get(`${a.name} ${a.id}`), signal);
  });
}
