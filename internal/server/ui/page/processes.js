// A workspace's processes with their output.

import { commandOf } from "./cards.js";
import { $, ago, count, empty, h, show } from "./dom.js";
import { Output } from "./output.js";
import { fill, fillWith, heading, listEntry } from "./pane.js";
import { argumentOf, call, href, pause, summaryOf } from "./state.js";

// replayed is how many bytes of earlier output are shown.
const replayed = 256 << 10;

// watched is the process in the pane, as it was last listed, with its output. Both
// outlast the sandbox and the daemon.
let watched = {};

const endings = {
  lost: "This process was lost: the berth that ran it has stopped or died.",
  runner_shutdown: "This process was lost: its workspace or the daemon was stopped, or a restore or sync ended it.",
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
    const piece = await call("GET", ["workspaces", w.id, "processes", handle], { cursor }, signal)
      .catch((error) => ({ error }));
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
  show($("#list"), processes.map((each) => listEntry({
    to: href(w.id, "processes", each.handle), current: each === p, name: commandOf(each),
    condition: condition(each), more: [each.origin], aside: ago(each.started),
  })));
  show($("#heading"), p && heading(commandOf(p), condition(p), h("code", null, p.handle)));
  if (p) {
    fill(watched.key, "", (content, signal) => stream(w, handle, content, signal));
    drawEnding();
  } else if (processes.length) {
    fillWith("no process", empty("This process is no longer listed", "Only the latest to have ended are kept."));
  } else {
    fillWith("no processes", empty("Nothing is running", "Commands and services appear here with their output."));
  }
}
