// Keeps the state up to date. Nothing here starts a sandbox or makes a checkpoint.

import { call, pause, redraw, route, running, state, summaryOf, usable, workspaceOf } from "./state.js";

// patience is how long a quick request may take before the page says that it is not connected.
const patience = 6000;
const quickly = (path, params) => call("GET", path, params, AbortSignal.timeout(patience));

// repeat calls read for ever, with rest(how long it took) in between. The function
// that it returns cuts the present or the next rest short.
function repeat(read, rest) {
  let wake = Promise.withResolvers();
  async function loop() {
    for (;;) {
      wake = Promise.withResolvers();
      const began = performance.now();
      await read();
      const took = performance.now() - began;
      await pause(Math.min(Math.max(took, 200), 2000));
      await Promise.race([wake.promise, pause(rest(took))]);
    }
  }
  addEventListener("connected", loop, { once: true });
  return () => wake.resolve();
}

// stale holds the workspaces whose summaries are to be read again, and reading
// those for which that is under way. Most of the browser's six connections stay
// free for what the user asks for.
const stale = new Set();
const reading = new Set();
const mostReading = 2;

function readSummaries() {
  for (const id of stale.has(route().id) ? [route().id, ...stale] : [...stale]) {
    if (reading.size >= mostReading || document.hidden) return;
    if (!reading.has(id)) readSummary(id);
  }
}

async function readSummary(id) {
  stale.delete(id);
  const w = workspaceOf(id);
  if (!w) return;
  reading.add(id);
  try {
    const { recent, processes } = await call("GET", ["workspaces", id], {}, AbortSignal.timeout(30_000));
    state.summaries.set(id, { ...summaryOf(w), error: null, recent: recent ?? [], processes: processes ?? [] });
  } catch (error) {
    state.summaries.set(id, { ...summaryOf(w), error });
  }
  reading.delete(id);
  redraw();
  readSummaries();
}

// records are the workspaces as they were listed, and statuses how their work stands, by id.
let records = [];
let statuses = {};

function combine() {
  state.workspaces = records.map((w) => usable(w) ? { ...w, ...statuses[w.id] } : w);
}

const wakeStatuses = repeat(async () => {
  if (document.hidden || state.trouble) return;
  try {
    statuses = await call("GET", ["statuses"], {}, AbortSignal.timeout(60_000));
  } catch (error) {
    statuses = Object.fromEntries(records.map((w) => [w.id, { status_error: error.message }]));
  }
  combine();
  redraw();
}, (took) => Math.max(3000, 4 * took));

// The open workspace's diff also follows edits that no step made, such as an editor's.
const wakePresent = repeat(async () => {
  const w = workspaceOf(route().id);
  if (document.hidden || state.trouble || !w || !usable(w) || w.problem?.code === "missing") return;
  if (!state.summaries.has(w.id) || running(w).some((p) => !p.background && p.origin !== "agent")) return;
  const now = await call("GET", ["workspaces", w.id, "present"], {}, AbortSignal.timeout(30_000)).catch(() => null);
  const before = state.summaries.get(w.id);
  if (!before || !now || now.digest === before.digest && now.crashed === before.crashed) return;
  state.summaries.set(w.id, { ...before, digest: now.digest, crashed: now.crashed });
  wakeStatuses();
  redraw();
}, (took) => Math.max(2500, 4 * took));

// edition counts the changes that this page has made to the jobs, which a slower answer must not undo.
let edition = 0;

const wakeJobs = repeat(async () => {
  const asked = edition;
  const jobs = await quickly(["jobs"]).catch(() => null); // follow reports the trouble
  if (!jobs || asked !== edition || JSON.stringify(jobs) === JSON.stringify(state.jobs)) return;
  if (jobs.some((job) => job.ended && !state.jobs.find((old) => old.id === job.id)?.ended)) wakeStatuses();
  state.jobs = jobs;
  redraw();
}, () => state.jobs.some((job) => !job.ended) ? 200 : 3000);

export function setJobs(jobs) {
  edition++;
  state.jobs = jobs;
  wakeJobs();
  redraw();
}

async function readOverview(changed) {
  if (!state.role || state.trouble) state.role = await quickly(["role"]);
  const { workspaces, approvals } = await quickly(["overview"]);
  const before = new Map(records.map((w) => [w.id, w]));
  for (const w of workspaces) {
    const old = before.get(w.id);
    const differs = changed.includes(w.id) || old?.version !== w.version || old.live !== w.live;
    if (differs || state.trouble) wakeStatuses();
    if (differs || state.trouble || summaryOf(w).error) stale.add(w.id);
    before.delete(w.id);
  }
  for (const gone of before.keys()) state.summaries.delete(gone);
  records = workspaces;
  combine();
  Object.assign(state, { loaded: true, trouble: null, approvals: approvals ?? [] });
  readSummaries();
  dispatchEvent(new Event("connected"));
}

// follow runs for as long as the page is open.
export async function follow() {
  for (let after = 0, changed = []; ;) {
    try {
      await readOverview(changed);
      redraw();
      const next = await call("GET", ["changes"], { after }, AbortSignal.timeout(3000 + patience));
      [after, changed] = [next.after, next.workspaces ?? []];
    } catch (error) {
      state.trouble = error.code === "unauthorized" && !state.loaded && state.refusal || error;
      redraw();
      await pause(1000);
    }
  }
}

addEventListener("hashchange", wakePresent);
addEventListener("visibilitychange", () => {
  readSummaries();
  wakeStatuses();
});
