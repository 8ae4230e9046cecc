// The timeline, each step's diff, and restoring.

import { begin, midTurn } from "./actions.js";
import { fillDiff } from "./diff.js";
import { $, ago, ask, count, empty, few, h, oneLine, problem, show } from "./dom.js";
import { fillWith } from "./pane.js";
import { call, crashed, href, may, nameOf, redraw, running, summaryOf, targetOf, workspaceOf } from "./state.js";

const page = 200;
const afterCrash = "A process was lost. Later edits show once a command has resumed the workspace.";
const takenLive = "Background processes were running, so a file may have been caught half written.";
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

// confirmRestore reads the timeline afresh, to say how much would be set aside.
export async function confirmRestore(w, id) {
  const describe = ({ checkpoints }) => {
    const at = checkpoints.findIndex((s) => s.id === id);
    if (at < 0) throw new Error(`Step ${id} has been thinned out.`);
    const later = checkpoints.slice(at + 1).reverse();
    const stops = running(w).length;
    return [
      midTurn(workspaceOf(w.id) ?? w),
      h("p", null, "The files, HEAD and the index go back to how ", h("code", null, oneLine(checkpoints[at].label)),
        " left them. The present is saved first.",
        stops > 0 && ` This pauses ${count(stops, "process", "processes")} meanwhile, and restarts services.`),
      later.length > 0 && [
        h("p", null, `It sets aside ${count(later.length, "later step")}:`),
        h("ul.commits", null, later.slice(0, page).map((s) => h("li.clip", null, h("code", null, oneLine(s.label))))),
      ],
    ];
  };
  const body = call("GET", ["workspaces", w.id, "steps"]).then(describe);
  if (await ask(`Restore ${nameOf(w)} to step ${id}?`, body, "Restore")) {
    await begin(["workspaces", w.id, "restore"], { id });
  }
}

function entry(w, step, current) {
  const what = step.changed ? count(step.changed, "change") : step.git ? "git" : "no files";
  return h(`a.entry.step.${step.pinned ? "pinned" : step.kind}`,
    { href: href(w.id, "steps", step.id), "data-key": step.id, "aria-current": current && "true" },
    h("div.clip", { title: step.label }, oneLine(step.label)),
    h("div.row.quiet", null, h("span", null, `#${step.id} · ${what}`), ago(step.time)));
}

function restoreButtons(w, step, before) {
  const button = (id, to, text) =>
    h("button", { id, "data-key": `${id} ${w.id} ${to}`, click: () => confirmRestore(w, to) }, text);
  // What a restore replaced is in the step just before it, unless that has been thinned out.
  const reversible = ["restore", "undo"].includes(step.kind) && Number(before?.id) === Number(step.id) - 1;
  return [reversible && button("take-back", before.id, "Take it back…"), button("restore", step.id, "Restore…")];
}

function whyEmpty(step) {
  if (step.kind === "created") return "This is where the workspace started.";
  if (step.changed) return `It changed only what git does not track: ${few(step.files.map((f) => f.path), 10)}`;
  return step.git ? "It changed only HEAD, the index, a ref or the stash." : "No file differs from the step before.";
}

const fillStep = (w, step, before) => fillDiff(w, {
  subject: step.id, from: before?.id ?? "", to: step.id, ignored, nothing: empty("No changes", whyEmpty(step)),
});

function fillAllWork(w, latest) {
  if (w.landed && !ignored) {
    const where = `${targetOf(w)} has all of this work. Each step still shows its own diff.`;
    fillWith(`${w.id} merged`, empty("Merged", where));
    return;
  }
  const { digest } = summaryOf(w);
  fillDiff(w, {
    subject: "all", from: "", to: digest ? "" : latest.id, ignored,
    // The target decides where the work starts.
    revision: JSON.stringify([latest.id, digest, w.ahead, w.behind, w.landed]),
    nothing: empty("No changes", "Nothing differs from the commit that the workspace is based on."),
  });
}

export function drawSteps(w, id) {
  read(w);
  const { steps = [], limit, error } = timeline;
  const at = steps.slice(0, limit).findIndex((s) => s.id === id);
  const step = steps[at];
  const older = () => { timeline.limit += page; redraw(); };
  const toggle = (event) => { ignored = event.target.checked; redraw(); };
  show($("#list"),
    h("a.entry.all", { href: href(w.id, "steps"), "data-key": "all", "aria-current": !id && "true" },
      h("div", null, "All work"),
      h("div.quiet", null, w.landed ? "merged" : w.changes && count(w.changes.files, "file"))),
    steps.slice(0, limit).map((s) => entry(w, s, s === step)),
    steps.length > limit && h("button.plain.more", { click: older }, "Show older steps"));
  show($("#heading"),
    h("h2.clip", null, step ? [h("span.quiet", null, `#${id} `), oneLine(step.label)] : id ? `#${id}` : "All work"),
    !id && crashed(w) && steps.length > 0 && h("span.warn", { title: afterCrash }, `as of #${steps[0].id}`),
    step?.live && h("span.quiet", { title: takenLive }, "taken live"),
    h("label.quiet", null, h("input", { type: "checkbox", checked: ignored && "", change: toggle }), " Ignored files"),
    step && may("agent") && w.problem?.code !== "missing" && restoreButtons(w, step, steps[at + 1]));

  if (error) fillWith(`${w.id} ${error.message}`, problem(error));
  else if (!timeline.steps) fillWith("reading", h("div"));
  else if (!steps.length) fillWith("no steps", empty("No steps yet", "Each change by a command or tool adds one."));
  else if (!id) fillAllWork(w, steps[0]);
  else if (!step) fillWith("no step", empty("This step is not listed", "It is older, or has been thinned out."));
  else fillStep(w, step, steps[at + 1]);
}
