// The heading of the open workspace.

import { buttons } from "./actions.js";
import { badges, progress, signalsOf } from "./cards.js";
import { faultOf, health } from "./condition.js";
import { $, ago, h, oneLine, problem, show } from "./dom.js";
import { services } from "./services.js";
import { href, repoName, summaryOf } from "./state.js";

// unproven is the banner of a workspace whose set-up was cancelled or cut short, which is no failure.
const unproven = (w) => health(w)[0] === "not proven" && h("div.notice", null,
  h("p", null, "Its set-up and checks have not run to their end."), h("div.actions", null, buttons(w, ["ready"])));

function faultBanner(w) {
  const fault = faultOf(w);
  if (!fault) return unproven(w);
  const service = w.services?.find((s) => s.state !== "running" && s.handle);
  const output = w.problem ? service && href(w.id, "processes", service.handle) : href(w.id, "readiness");
  return problem(fault, h("div.actions", null,
    output && h("a.button", { href: output }, "See the output"), buttons(w, ["ready"])));
}

export function drawAbout(w) {
  const error = summaryOf(w).error ?? (w.status_error && { message: w.status_error });
  const lacks = w.lacks?.length ? `, which lacks ${w.lacks.join(", ")}` : "";
  const repo = (r) => h("span", { title: r.path },
    h("strong", null, repoName(r.root)), " ", h("code", null, r.branch || "no branch"),
    r.target ? [" into ", h("code", null, r.target)] : null);
  show($("#about"),
    h("div.title", { "data-key": "title" }, h("h1", null, w.name), badges(w),
      h("div.actions", null, buttons(w, ["sync", "validate", "merge", "unmerge", "push", "stop", "remove"]))),
    faultBanner(w),
    w.preparing && progress(w.preparing),
    w.agent?.message && h("p.says", null,
      h("code.quiet", null, w.agent.program), " ", oneLine(w.agent.message), " ",
      h("span.quiet", null, ago(w.agent.since))),
    h("div.facts.quiet", { "data-key": "facts" },
      (w.repos ?? []).map(repo),
      h("span", null, `${w.provider}, sandbox ${w.sandbox || "not started"}${lacks}`),
      w.expires && h("span.warn", null,
        `${w.on_expiry === "stop" ? "stops" : "is removed"} at ${new Date(w.expires).toLocaleString()}`),
      w.conflicts?.length ? h("a", { href: href("conflicts") }, signalsOf(w)) : signalsOf(w),
      services(w)),
    !w.problem && error && problem(error));
}
