// The list of workspaces.

import { asks, attention, faultOf, health, signals } from "./condition.js";
import { $, ago, badge, count, dot, empty, h, lineCounts, oneLine, show } from "./dom.js";
import { services } from "./services.js";
import { href, may, repoName, route, running, state, summaryOf } from "./state.js";

export const reposOf = (w) => (w.repos ?? []).map((r) => repoName(r.root)).join(", ") || "no repository";

// A workspace is listed under the first rank that it has.
const ranks = [
  ["Needs you", (w) => asks(w) || w.agent?.state === "waiting"],
  ["Needs you", (w) => w.agent?.state === "done" && !w.landed],
  ["Needs you", (w) => faultOf(w) && w.agent?.state !== "working" || attention(w)?.[1] === "bad" && !w.landed],
  ["Working", (w) => w.agent?.state === "working" || health(w)[1] === "busy"],
  ["Idle", (w) => !w.landed],
  ["Merged", () => true],
];
const rankOf = (w) => ranks.findIndex(([, has]) => has(w));

// activity draws a bar for each recent step, taller for more files.
const activity = (steps) => h("span.activity", { "aria-hidden": true }, steps.filter((s) => s.kind !== "created")
  .map((s) => h("i", { "data-height": Math.min(Math.ceil(Math.log2(s.changed + 1)), 4) })));

export function commandOf({ command, handle }) {
  const script = /^-l?c$/.test(command?.[1]) && command.length === 3;
  return oneLine((script ? command[2] : command?.join(" ")) || handle);
}

// badges leave out "ready" beside an agent's state.
export function badges(w) {
  const agent = attention(w);
  return h("span.badges", null, agent && badge(...agent), (!agent || health(w)[0] !== "ready") && badge(...health(w)));
}

export const signalsOf = (w) => h("div.signals", null, signals(w).map(([text, tone]) => h(`span.${tone}`, null, text)));

export const progress = ({ message, step, steps }) => h("div.progress", null,
  h("div.clip.quiet", { title: message }, steps ? `${step} of ${steps} · ` : "", oneLine(message)),
  h("progress", { max: steps, value: steps && step - 0.5, "aria-label": "Progress" }));

export function size(w) {
  if (!w.repos?.length) return h("span");
  if (!w.changes) return h("span.quiet", { title: w.status_error }, w.status_error ? "Size unknown" : "…");
  if (!w.changes.files) return h("span.quiet", null, w.landed ? "Nothing left to merge" : "No changes");
  return h("span", null, lineCounts(w.changes), h("span.quiet", null, ` in ${count(w.changes.files, "file")}`));
}

function card(w) {
  const { recent } = summaryOf(w);
  const last = recent.at(-1);
  const now = running(w);
  const work = now.findLast((p) => p.origin !== "service" && p.handle !== w.agent?.handle);
  const fault = faultOf(w);
  const open = w.id === route().id;
  return h(open ? "article.card.current" : "article.card", { "data-key": w.id },
    h("div.who", null,
      h("div.head", null, h("a.name", { href: href(w.id), "aria-current": open && "page" }, w.name), badges(w)),
      h("div.where.quiet", null, reposOf(w), w.agent && [` · ${w.agent.program} · `, ago(w.agent.since)])),
    h("div.what", null,
      fault && h("p.says.bad", { "data-key": "fault" }, fault.message),
      w.agent?.message ? h("p.says", null, oneLine(w.agent.message)) : null,
      w.preparing && progress(w.preparing),
      signalsOf(w)),
    h("div.work", null,
      h("div.row", null, size(w), activity(recent)),
      h("div.row.quiet.latest", null,
        h("span.clip", null, work ? [dot("busy"), h("code", null, commandOf(work))] : oneLine(last?.label ?? "")),
        now.length ? h("span", null, `${now.length} running`) : ago(last?.time ?? w.created))),
    services(w));
}

// matches wants every word somewhere in a name, or at the start of a condition.
// A condition counts as one word, so "ready" does not find "not ready".
function matches(w, query) {
  const conditions = [attention(w), health(w), w.state === "stopped" && ["stopped"], ...signals(w)]
    .filter(Boolean).map(([text]) => text.toLowerCase().replace(/^\d+ /, ""));
  const names = `${w.name} ${reposOf(w)} ${w.repos?.[0]?.branch ?? ""}`.toLowerCase();
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  let longest;
  for (let at = 0; at < words.length; at += longest) {
    const starts = (n) => conditions.some((text) => text.startsWith(words.slice(at, at + n).join(" ")));
    for (longest = 0; at + longest < words.length && starts(longest + 1);) longest++;
    if (!longest && !names.includes(words[at])) return false;
    longest ||= 1;
  }
  return true;
}

export function drawCards() {
  const matching = state.workspaces.filter((w) => matches(w, $("#filter").value));
  const groups = Map.groupBy(matching.sort((a, b) => rankOf(a) - rankOf(b)), (w) => ranks[rankOf(w)][0]);
  show($("#cards"), [...groups].map(([title, members]) => [
    h("h2.group", { "data-key": title }, title, " ", h("span", null, members.length)), members.map(card)]));
  $("#none").hidden = !state.loaded || matching.length > 0;
  show($("#none"), state.workspaces.length ? empty("Nothing matches", "Try a name, a repository, a branch or a state.")
    : empty("No workspaces yet", may("agent") && ["Run ", h("code", null, "berth new NAME"), " in a repository."]));
}
