// The steps that proved a workspace ready, or failed to.

import { $, ago, empty, h, oneLine, show } from "./dom.js";
import { Output } from "./output.js";
import { fill, fillWith, heading, listEntry } from "./pane.js";
import { href } from "./state.js";

const outcome = (s) => s.exit_code ? [`exited ${s.exit_code}`, "bad"] : [s.cached ? "cached" : "passed", "good"];

function whyNone(w) {
  if (w.preparing) return empty("Set-up is running", "Its output is under Processes until it ends.");
  if (!w.readiness) return empty("Not proven yet", "Its set-up steps and checks appear here once they have run.");
  return empty("Nothing to prove", "Set-up steps and checks go in ", h("code", null, "berth.toml"), ".");
}

export function drawReadiness(w, number) {
  const steps = w.readiness?.steps ?? [];
  const step = number ? steps[Number(number) - 1] : steps.find((s) => s.exit_code) ?? steps[0];
  show($("#list"), steps.map((s, i) => listEntry({
    to: href(w.id, "readiness", i + 1), current: s === step, name: oneLine(s.name || s.command),
    condition: outcome(s), more: [s.phase.replace("_", " ")], aside: `${(s.duration_ms / 1000).toFixed(1)} s`,
  })));
  show($("#heading"), step && heading(oneLine(step.command), outcome(step), ago(w.readiness.time)));
  if (!step) {
    const note = whyNone(w);
    fillWith(note.textContent, note);
    return;
  }
  fill(`${w.id} readiness ${steps.indexOf(step)}`, w.readiness.time, (content) => content.replaceChildren(
    h(step.exit_code ? "div.problem" : "div.notice", null,
      h("p", null, step.summary), step.hint && h("pre", null, step.hint)),
    new Output().write(step.output).element));
}
