// The list of workspaces, and the heading of the one that is open.

import { $, ago, badge, count, dot, empty, h, lineCounts, oneLine, problem, show } from "./dom.js";
import { href, route, running, state, summaryOf } from "./state.js";

const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
const repoOf = (w) => w.repos.map((r) => baseName(r.root)).join(", ");

const agentTone = { waiting: "warn", done: "good", working: "busy" };
// need is higher for a workspace whose agent needs someone more.
const need = (w) => ["done", "waiting"].indexOf(w.agent?.state);

function condition(w) {
  if (state.approvals.some((a) => a.workspace === w.id)) return ["needs you", "warn"];
  if (agentTone[w.agent?.state]) return [w.agent.state, agentTone[w.agent.state]];
  if (w.state === "active" && w.ready) return ["ready", "good"];
  if (w.state === "active") return [w.readiness?.outcome === "data_skew" ? "data skew" : "not ready", "bad"];
  if (w.state === "stopped") return [w.ready ? "stopped" : "stopped, not ready", "idle"];
  return [w.state, w.state === "unknown" ? "bad" : "busy"];
}

// activity draws a bar for each recent step, taller for more files.
const activity = (steps) => h("span.activity", { "aria-hidden": true },
  steps.filter((s) => s.kind !== "created").map((s) => h("i", { "data-height": Math.min(Math.ceil(Math.log2(s.changed + 1)), 4) })));

export const commandOf = (p) => oneLine((/^-l?c$/.test(p.command?.[1]) && p.command.length === 3 ? p.command[2] : p.command?.join(" ")) || p.handle);

function card(w) {
  const { size, recent, error } = summaryOf(w);
  const last = recent.at(-1);
  const now = running(w);
  const work = now.findLast((p) => p.origin !== "service");
  return h("a.card", { href: href(w.id), "data-key": w.id, "aria-current": w.id === route().id && "page" },
    h("div.row", null, h("strong.clip", null, w.name), badge(...condition(w))),
    h("div.row.quiet.where", null, h("span.clip", null, `${repoOf(w)} · ${w.repos[0]?.branch || "no branch"}`)),
    h("div.row", null,
      size?.files ? h("span", null, lineCounts(size), h("span.quiet", null, ` in ${count(size.files, "file")}`))
        : h("span.quiet", null, size ? "No changes" : error ? "Size unknown" : "…"),
      activity(recent)),
    need(w) >= 0 ? h("div.row", null, h("span.clip", null, oneLine(w.agent.message || w.agent.program)), h("span.quiet", null, ago(w.agent.since))) : h("div.row.quiet", null,
      h("span.clip", null, work ? [dot("busy"), h("code", null, commandOf(work))] : oneLine(last?.label ?? "")),
      now.length ? h("span", null, `${now.length} running`) : ago(last?.time ?? w.created)));
}

export function drawCards() {
  const words = $("#filter").value.toLowerCase().split(/\s+/);
  const matching = state.workspaces.filter((w) => {
    const text = `${w.name} ${repoOf(w)} ${w.repos[0]?.branch} ${condition(w)[0]}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  show($("#cards"), matching.sort((a, b) => need(b) - need(a)).map(card));
  $("#none").hidden = !state.loaded || matching.length > 0;
  show($("#none"), state.workspaces.length ? empty("Nothing matches", "Try a name, a repository, a branch or a state.")
    : empty("No workspaces yet", "Run ", h("code", null, "berth new NAME"), " in a repository, and it appears here."));
  const processes = state.workspaces.reduce((n, w) => n + running(w).length, 0);
  $("#totals").textContent = state.loaded ? `${count(state.workspaces.length, "workspace")} · ${count(processes, "process", "processes")}` : "";
}

function service(w, s) {
  const tone = { running: "good", starting: "busy", failed: "bad" }[s.state] ?? "idle";
  const about = { title: `${s.name} is ${s.state}` };
  if (s.state === "running" && /^https?:\/\//.test(s.url)) {
    return h("a.chip", { ...about, href: s.url, target: "_blank", rel: "noopener noreferrer" }, dot(tone), s.name, h("span.quiet", null, ` ${s.url.replace(/^.*\/\//, "")} ↗`));
  }
  return h("a.chip", { ...about, href: href(w.id, "processes", s.handle ?? "") }, dot(tone), s.name, h("span.quiet", null, ` ${s.state}`));
}

export function drawAbout(w) {
  const { error } = summaryOf(w);
  const lacks = w.lacks?.length ? `, which lacks ${w.lacks.join(", ")}` : "";
  show($("#about"),
    h("div.title", null, h("h1", null, w.name), badge(...condition(w)), h("span.services", null, (w.services ?? []).map((s) => service(w, s)))),
    h("div.facts.quiet", null,
      w.repos.map((r) => h("span", { title: r.path }, `${baseName(r.root)} `, h("code", null, r.branch || "no branch"), r.target ? [" into ", h("code", null, r.target)] : null)),
      h("span", null, `${w.provider}, sandbox ${w.sandbox || "not started"}${lacks}`),
      h("span", null, "created ", ago(w.created))),
    w.agent && h("div.facts", null,
      h("span", null, h("code", null, w.agent.program), `: ${w.agent.state}, `, ago(w.agent.since)),
      h("span.quiet", null, oneLine(w.agent.message))),
    error && problem(error));
}
