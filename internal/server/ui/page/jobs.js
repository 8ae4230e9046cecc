// The tray: the progress of each action, and then its outcome.

import { perform } from "./actions.js";
import { progress } from "./cards.js";
import { failure } from "./condition.js";
import { $, count, dot, few, h, oneLine, problem, show, toast } from "./dom.js";
import { setJobs } from "./follow.js";
import { Output } from "./output.js";
import { may, nameOf, post, state, targetOf } from "./state.js";
import { confirmRestore } from "./steps.js";

// lingers is how long good news stays. Anything else stays until it is dismissed.
const lingers = 15_000;
const timed = new Set();

const gerunds = {
  ready: "Checking", restore: "Restoring", sync: "Syncing", validate: "Validating", merge: "Merging", queue: "Merging",
  unmerge: "Unmerging", push: "Pushing", stop: "Stopping", remove: "Removing", revive: "Reviving",
};

const p = (...children) => h("p", null, children);
const again = (w, name, text) => may("operator") && h("button", { click: () => perform(w, name) }, text);
const listed = (what, names) => names?.length > 0 && p(`${what}: ${few(names)}.`);
const endedBy = (done) => listed("Ended, for a file of theirs was replaced", done.ended?.map((e) => e.program));

function expiring(trash = []) {
  const caches = trash.filter((t) => t.until);
  return caches.length > 0 &&
    listed(`Kept only until ${new Date(caches[0].until).toLocaleString()} at most`, caches.map((t) => t.path));
}

function evidence(result) {
  const { output, ...error } = failure(result);
  return [problem(error), output && new Output().write(output).element || null];
}

// An outcome gives a tone, a title, details and a button. With details, it is not good news.
const outcomes = {
  ready: (w, proof) => proof.outcome === "ready" ? { title: `${nameOf(w)} is ready` }
    : { tone: "bad", title: `${nameOf(w)} is not ready`, details: evidence(proof) },
  validate: (w, round) => round.outcome === "ready" ? { title: `${nameOf(w)} passed validation` }
    : { tone: "bad", title: `${nameOf(w)} failed validation`, details: evidence(round) },
  restore: (w, done) => done.already ? { title: `${nameOf(w)} was at step ${done.target.id} already` } : {
    title: `Restored ${nameOf(w)} to step ${done.target.id}`,
    details: [listed("Left as they were", done.left), endedBy(done), listed("Now out of date", done.outdated_setup)],
    button: may("agent") && h("button", { click: () => confirmRestore(w, done.saved) }, "Take it back…"),
  },
  sync: (w, done) => ({
    title: done.already ? `${nameOf(w)} was up to date` : `Synced ${nameOf(w)} with ${done.repos[0].onto}`,
    details: [
      listed("Conflicts to resolve", done.conflicts), listed("Conflicts without markers", done.unmarked), endedBy(done),
      ...done.setup && done.setup.outcome !== "ready" ? evidence(done.setup) : [],
    ],
  }),
  merge: (w, done) => done.already ? { title: `${targetOf(w)} had the work of ${nameOf(w)} already` }
    : { title: `Merged ${nameOf(w)} into ${done.repos[0].into}`, button: again(w, "unmerge", "Unmerge…") },
  queue(_, { results }, { workspaces }) {
    const merged = results.filter((r) => r.merged).length;
    const line = (r, i) => h("div", null,
      dot(r.merged ? "good" : "bad"), `${r.merged ? "Merged" : "Skipped"} ${nameOf(workspaces[i])}`,
      r.error && problem(r.error));
    return {
      tone: merged === results.length ? "good" : merged ? "warn" : "bad",
      title: `Merged ${merged} of ${count(results.length, "workspace")}`, details: results.map(line),
    };
  },
  unmerge: (w, done) => ({ title: `${done.already ? "Already took" : "Took"} back the merge of ${nameOf(w)}` }),
  push(w, { repos }) {
    const where = few(repos.map((r) => `${r.remote}/${r.branch}`));
    const already = repos.every((r) => r.already);
    return { title: already ? `${where} had ${nameOf(w)} already` : `Pushed ${nameOf(w)} to ${where}` };
  },
  stop: (w) => ({ title: `Stopped ${nameOf(w)}` }),
  remove: (w, done) => ({
    title: `Removed ${nameOf(w)}`, button: again(w, "revive", "Revive"),
    details: [listed("Kept, since it has not been merged", done.kept_branches), expiring(done.trash)],
  }),
  revive: (w) => ({ title: `Revived ${nameOf(w)}` }),
};

async function tell(job, what) {
  try {
    await post(["jobs", job.id, what]);
    if (what === "dismiss") setJobs(state.jobs.filter((other) => other.id !== job.id));
  } catch (error) {
    toast("bad", problem(error));
  }
}

function describe(job) {
  const names = few(job.workspaces.map((w) => w.name), 3);
  const doing = `${gerunds[job.action]} ${nameOf({ ...job.workspaces[0], name: names })}`;
  if (job.error) {
    const unsure = ["canceled", "outcome_unknown"].includes(job.error.code);
    return { tone: "bad", title: `${doing} ${unsure ? "was cut short" : "failed"}`, details: [problem(job.error)] };
  }
  if (job.ended) return outcomes[job.action](job.workspaces[0], job.result, job);
  const steps = (job.lines ?? []).filter((line) => line.kind === "step").slice(-4);
  return {
    tone: "busy", title: doing,
    details: [...steps.map((line) => h("p.quiet", null, line.message)), progress(job.status ?? { message: "" })],
    button: h("button", { "data-key": "cancel", click: () => tell(job, "cancel") }, "Cancel"),
  };
}

function box(job) {
  const { tone, title, details = [], button } = describe(job);
  const notes = (job.lines ?? []).filter((line) => line.kind === "note").map((line) => p(oneLine(line.message)));
  const more = [...notes, ...details].filter(Boolean);
  if (job.ended && !more.length && !timed.has(job.id)) {
    timed.add(job.id);
    setTimeout(() => document.hidden || $("#jobs").matches(":focus-within, :hover") || tell(job, "dismiss"), lingers);
  }
  return h("article.job", { "data-key": job.id },
    h("div.head", null, h("strong", null, dot(tone ?? (more.length ? "warn" : "good")), title), button,
      job.ended && h("button.plain",
        { "data-key": "dismiss", "aria-label": "Dismiss", click: () => tell(job, "dismiss") }, "×")),
    more.length > 0 && h("div.details", null, more));
}

export const drawJobs = () => show($("#jobs"), state.jobs.map(box));
