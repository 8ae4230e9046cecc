// A workspace's processes with their output, and the steps that proved it ready.

import { commandOf } from "./cards.js";
import { $, ago, badge, count, dot, empty, h, oneLine, show } from "./dom.js";
import { Output } from "./output.js";
import { fill, fillWith } from "./pane.js";
import { call, href, pause, summaryOf } from "./state.js";

// replayed is how many bytes of earlier output are shown.
const replayed = 256 << 10;

function condition(p) {
  if (p.state !== "ended") return [p.state, "busy"];
  if (p.reason === "exited") return [`exited ${p.exit_code}`, p.exit_code ? "bad" : "good"];
  return [p.reason.replaceAll("_", " "), "idle"];
}

async function stream(w, p, content, signal) {
  const output = new Output();
  const decoder = new TextDecoder();
  content.replaceChildren(output.element);
  for (let cursor = -replayed; ;) {
    const { data, next, dropped, end, total } = await call("GET", ["workspaces", w.id, "processes", p.handle], { cursor }, signal);
    const following = content.scrollHeight - content.scrollTop - content.clientHeight < 40;
    const bytes = Uint8Array.from(atob(data ?? ""), (c) => c.charCodeAt(0));
    if (cursor < 0 && next > bytes.length) output.note(`Earlier output: berth logs ${w.name} ${p.handle}`);
    else if (dropped) output.note(`${count(dropped, "byte")} skipped`);
    if (end && !total) output.note("No output");
    output.write(decoder.decode(bytes, { stream: !end }));
    content.ariaBusy = "false";
    if (following) content.scrollTop = content.scrollHeight;
    if (end) return;
    cursor = next;
    await pause(100);
  }
}

export function drawProcesses(w, handle) {
  const processes = summaryOf(w).processes.toReversed().sort((a, b) => (a.state === "ended") - (b.state === "ended"));
  const p = processes.find((p) => p.handle === handle);
  if (!handle && processes.length) location.replace(href(w.id, "processes", processes[0].handle));
  show($("#list"), processes.map((each) => {
    const [text, tone] = condition(each);
    return h("a.entry", { href: href(w.id, "processes", each.handle), "data-key": each.handle, "aria-current": each === p && "true" },
      h("div.clip", null, dot(tone), h("code", null, commandOf(each))),
      h("div.row.quiet", null, h("span", null, `${text} · ${each.origin}`), ago(each.started)));
  }));
  show($("#heading"), p && [h("h2.clip", { title: commandOf(p) }, h("code", null, commandOf(p))), h("code.quiet", null, p.handle), badge(...condition(p))]);
  if (p) fill(`${w.id} ${p.handle}`, "", (content, signal) => stream(w, p, content, signal));
  else if (processes.length) fillWith("no process", empty("This process is no longer listed", "Only the latest to have ended are kept."));
  else fillWith("no processes", empty("Nothing is running", "Commands and services appear here with their output."));
}

export function drawReadiness(w, number) {
  const steps = w.readiness?.steps ?? [];
  const at = number ? Number(number) - 1 : Math.max(steps.findIndex((s) => s.exit_code), 0);
  const step = steps[at];
  const outcome = (s) => s.exit_code ? [`exited ${s.exit_code}`, "bad"] : [s.cached ? "cached" : "passed", "good"];
  show($("#list"), steps.map((s, i) => h("a.entry", { href: href(w.id, "readiness", i + 1), "data-key": i, "aria-current": i === at && "true" },
    h("div.clip", null, dot(outcome(s)[1]), h("code", null, oneLine(s.name || s.command))),
    h("div.row.quiet", null, h("span", null, `${s.phase.replace("_", " ")} · ${outcome(s)[0]}`), h("span", null, `${(s.duration_ms / 1000).toFixed(1)} s`)))));
  show($("#heading"), step && [h("h2.clip", { title: step.command }, h("code", null, oneLine(step.command))), h("span.quiet", null, ago(w.readiness.time)), badge(...outcome(step))]);
  if (!step) {
    fillWith(`no checks ${w.ready}`, w.ready ? empty("Nothing to prove", "Set-up steps and checks go in ", h("code", null, "berth.toml"), ".")
      : empty("Not proven yet", "Its set-up steps and checks appear here once they have run."));
    return;
  }
  fill(`${w.id} readiness ${at}`, w.readiness.time, (content) => content.replaceChildren(
    h(step.exit_code ? "div.problem" : "div.notice", null, h("p", null, step.summary), step.hint && h("pre", null, step.hint)),
    new Output().write(step.output).element));
}
