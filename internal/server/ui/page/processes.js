// A workspace's processes with their output, and the steps that proved it ready.

import { commandOf } from "./cards.js";
import { $, ago, badge, count, dot, empty, h, oneLine, show } from "./dom.js";
import { Output } from "./output.js";
import { fill, fillWith } from "./pane.js";
import { argumentOf, call, href, pause, summaryOf } from "./state.js";

// replayed is how many bytes of earlier output are shown.
const replayed = 256 << 10;

// watched is the process in the pane, as it was last listed, with its output. Both
// outlast the sandbox and the daemon.
let watched = {};

const endings = {
  lost: "This process was lost: the berth that ran it has stopped or died.",
  runner_shutdown: "This process was lost: its workspace or berth's daemon was stopped, or a restore or a sync ended it.",
};

function condition(p) {
  if (p.state !== "ended") return [p.state, "busy"];
  if (p.reason === "exited") return [`exited ${p.exit_code}`, p.exit_code ? "bad" : "good"];
  if (p.reason === "runner_shutdown") return ["shut down", "idle"];
  return [p.reason.replaceAll("_", " "), ["lost", "failed"].includes(p.reason) ? "bad" : "idle"];
}

// stream never takes away what it has shown. It goes on after a failure, unless the process is gone.
async function stream(w, handle, content, signal) {
  const output = new Output(["What berth has kept is in ", h("code", null, `berth logs ${argumentOf(w)} ${handle}`)]);
  const decoder = new TextDecoder();
  const ending = h("div", { role: "status" });
  watched.ending = ending;
  content.replaceChildren(output.element, ending);
  for (let cursor = -replayed; !signal.aborted;) {
    const piece = await call("GET", ["workspaces", w.id, "processes", handle], { cursor }, signal).catch((error) => ({ error }));
    if (signal.aborted) return;
    watched.error = piece.error?.code === "not_found" ? null : piece.error;
    drawEnding();
    content.ariaBusy = "false";
    if (piece.error?.code === "not_found") return;
    if (piece.error) {
      await pause(1000);
      continue;
    }
    const following = content.scrollHeight - content.scrollTop - content.clientHeight < 40;
    const bytes = Uint8Array.from(atob(piece.data ?? ""), (c) => c.charCodeAt(0));
    if (cursor < 0 && piece.next > bytes.length) output.cut();
    else if (piece.dropped) output.note(`${count(piece.dropped, "byte")} skipped`);
    if (piece.end && !piece.total && cursor <= 0 && watched.process.reason !== "lost") output.note("No output");
    output.write(decoder.decode(bytes, { stream: !piece.end }));
    if (following) content.scrollTop = content.scrollHeight;
    if (piece.end) return;
    cursor = piece.next;
    await pause(100);
  }
}

function drawEnding() {
  const { ending, process, error } = watched;
  const text = endings[process.reason] ?? (error && `The output cannot be read just now: ${error.message}`);
  if (ending) show(ending, text && h("p.notice", null, text));
  ending?.classList.toggle("ending", Boolean(text));
}

// processesOf adds the watched process if it is no longer listed.
function processesOf(w, handle) {
  const listed = summaryOf(w).processes;
  const now = listed.find((p) => p.handle === handle);
  if (watched.key !== `${w.id} ${handle}`) watched = { key: `${w.id} ${handle}` };
  const last = watched.process;
  if (now) watched.process = now;
  else if (last && last.state !== "ended") {
    watched.process = { ...last, state: "ended", reason: w.state === "stopped" ? "runner_shutdown" : "lost" };
  }
  return (now || !watched.process ? listed : [...listed, watched.process]).toReversed();
}

export function drawProcesses(w, handle) {
  const processes = processesOf(w, handle).sort((a, b) => (a.state === "ended") - (b.state === "ended"));
  const p = watched.process;
  if (!handle && processes.length) location.replace(href(w.id, "processes", processes[0].handle));
  show($("#list"), processes.map((each) => {
    const [text, tone] = condition(each);
    return h("a.entry", { href: href(w.id, "processes", each.handle), "data-key": each.handle, "aria-current": each === p && "true" },
      h("div.clip", null, dot(tone), h("code", null, commandOf(each))),
      h("div.row.quiet", null, h("span", null, `${text} · ${each.origin}`), ago(each.started)));
  }));
  show($("#heading"), p && [h("h2.clip", { title: commandOf(p) }, h("code", null, commandOf(p))), h("code.quiet", null, p.handle), badge(...condition(p))]);
  if (p) {
    fill(watched.key, "", (content, signal) => stream(w, handle, content, signal));
    drawEnding();
  } else if (processes.length) fillWith("no process", empty("This process is no longer listed", "Only the latest to have ended are kept."));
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
  if (!step && w.preparing) {
    fillWith("preparing", empty("Set-up is running", "Its output is under Processes until it ends."));
    return;
  }
  if (!step) {
    fillWith(`no checks ${Boolean(w.readiness)}`, w.readiness ? empty("Nothing to prove", "Set-up steps and checks go in ", h("code", null, "berth.toml"), ".")
      : empty("Not proven yet", "Its set-up steps and checks appear here once they have run."));
    return;
  }
  fill(`${w.id} readiness ${at}`, w.readiness.time, (content) => content.replaceChildren(
    h(step.exit_code ? "div.problem" : "div.notice", null, h("p", null, step.summary), step.hint && h("pre", null, step.hint)),
    new Output().write(step.output).element));
}
