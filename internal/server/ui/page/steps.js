// The timeline, each step's diff, and restoring.

import { fillDiff } from "./diff.js";
import { $, ago, count, empty, h, oneLine, problem, show, toast } from "./dom.js";
import { fillWith } from "./pane.js";
import { call, href, redraw, running, state, summaryOf } from "./state.js";

const page = 200;
let timeline = {};
let ignored = false;

// read brings the timeline up to date. It has one step more than is listed,
// which is what the oldest is compared with.
async function read(w) {
  if (timeline.id !== w.id) timeline = { id: w.id, limit: page };
  const mine = timeline;
  const version = JSON.stringify([summaryOf(w).recent, mine.limit]);
  if (mine.reading || mine.version === version) return;
  mine.reading = true;
  try {
    const { checkpoints } = await call("GET", ["workspaces", w.id, "steps"], { limit: mine.limit + 1 });
    Object.assign(mine, { steps: checkpoints.reverse(), version, error: null, reading: false });
  } catch (error) {
    mine.error = error;
    setTimeout(() => { mine.reading = false; }, 3000);
  }
  redraw();
}

async function restore(w, id) {
  toast("busy", `Restoring ${w.name}…`);
  try {
    const done = await call("POST", ["workspaces", w.id, "restore", id]);
    const left = done.left?.length ? ` Left as they were: ${oneLine(done.left.slice(0, 5).join(", "))}${done.left.length > 5 ? " and more" : ""}.` : "";
    toast("good", h("span", null, done.already ? `${w.name} was at step ${id} already.` : `Restored ${w.name} to step ${id}.`, left),
      !done.already && h("button", { click: () => restore(w, done.saved) }, "Take it back"));
  } catch (error) {
    toast("bad", problem(error));
  }
}

function confirmRestore(w, step) {
  const dialog = $("#confirm");
  const stops = running(w).length;
  dialog.replaceChildren(
    h("h2", { id: "question" }, `Restore ${w.name} to step ${step.id}?`),
    h("p", null, h("code", null, oneLine(step.label))),
    h("p", null, "The files, HEAD and the index go back to how this step left them. The present is saved first.",
      stops > 0 && ` This pauses ${count(stops, "process", "processes")} meanwhile, and restarts services.`),
    h("form.actions", { method: "dialog" }, h("button", { autofocus: "" }, "Cancel"), h("button.primary", { click: () => restore(w, step.id) }, "Restore")));
  dialog.showModal();
}

function entry(w, step, current) {
  const what = step.changed ? count(step.changed, "change") : step.git ? "git" : "no files";
  return h(`a.entry.step.${step.pinned ? "pinned" : step.kind}`, { href: href(w.id, "steps", step.id), "data-key": step.id, "aria-current": current && "true" },
    h("div.clip", { title: step.label }, oneLine(step.label)),
    h("div.row.quiet", null, h("span", null, `#${step.id} · ${what}`), ago(step.time)));
}

export function drawSteps(w, id) {
  read(w);
  const { steps = [], limit, error } = timeline;
  const at = steps.slice(0, limit).findIndex((s) => s.id === id);
  const step = steps[at];
  const { size, digest } = summaryOf(w);
  show($("#list"),
    h("a.entry.all", { href: href(w.id, "steps"), "data-key": "all", "aria-current": !id && "true" },
      h("div", null, "All work"), h("div.quiet", null, size ? count(size.files, "file") : "…")),
    steps.slice(0, limit).map((s) => entry(w, s, s === step)),
    steps.length > limit && h("button.plain.more", { click: () => { timeline.limit += page; redraw(); } }, "Show older steps"));
  show($("#heading"),
    h("h2.clip", null, step ? [h("span.quiet", null, `#${id} `), oneLine(step.label)] : id ? `#${id}` : "All work"),
    step?.live && h("span.quiet", { title: "Background processes were running, so a file may have been caught half written." }, "taken live"),
    h("label.quiet", null, h("input", { type: "checkbox", checked: ignored && "", change: (e) => { ignored = e.target.checked; redraw(); } }), " Ignored files"),
    step && h("button", { id: "restore", "data-key": `${w.id} ${id}`, click: () => confirmRestore(state.workspaces.find((now) => now.id === w.id) ?? w, step) }, "Restore…"));

  if (error) fillWith(`${w.id} ${error.message}`, problem(error));
  else if (!timeline.steps) fillWith("reading", h("div"));
  else if (!steps.length) fillWith("no steps", empty("No steps yet", "Each command or edit that changes something adds one."));
  else if (!id) fillDiff(w, { subject: "all", from: "", to: digest ? "" : steps[0].id, ignored, revision: `${steps[0].id} ${digest}`, nothing: empty("No changes", "The workspace is as it started.") });
  else if (!step) fillWith("no step", empty("This step is not listed", "It is older than those shown, or has been thinned out."));
  else {
    fillDiff(w, { subject: id, from: steps[at + 1]?.id ?? "", to: id, ignored, nothing: empty("No changes", step.kind === "created" ? "This is where the workspace started."
      : step.changed ? `It changed only what git does not track: ${oneLine(step.files.slice(0, 10).map((f) => f.path).join(", "))}`
      : step.git ? "It changed only HEAD, the index, a ref or the stash." : "No file differs from the step before.") });
  }
}
