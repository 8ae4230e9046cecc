// What can be done to a workspace: when it is offered, and what is asked first.

import { hasWork, health } from "./condition.js";
import { ask, checkbox, count, few, h, oneLine, problem, toast } from "./dom.js";
import { setJobs } from "./follow.js";
import { call, may, nameOf, post, running, state, targetOf, usable, workspaceOf } from "./state.js";

const p = (...children) => h("p", null, children);
const whole = (w) => usable(w) && w.problem?.code !== "missing";
const lands = (w) => whole(w) && targetOf(w) !== "";
const processes = (list) => count(list.length, "process", "processes");
export const midTurn = (w) => w.agent?.state === "working" && h("p.warn", null, `${w.agent.program} is still working.`);

// begin starts a job, whose progress and outcome then show in the tray.
export async function begin(path, request) {
  try {
    const job = await post(path, request);
    setJobs([...state.jobs.filter((other) => other.id !== job.id), job]);
  } catch (error) {
    toast("bad", problem(error));
  }
}

async function askSync(w) {
  const conflict = w.conflicts?.find((c) => c.target);
  const answer = await ask(`Sync ${nameOf(w)}?`, [
    midTurn(w),
    p(`It takes in what is new on ${targetOf(w)}, as one step that you can go back from.`),
    conflict && h("p.warn", null, `It conflicts in ${few(conflict.files)}.`),
    checkbox("fetch", "Fetch from the remote first"),
    checkbox("markers", "If there is a conflict, go on and leave markers in the files"),
  ], "Sync");
  return answer && { fetch: Boolean(answer.fetch), markers: Boolean(answer.markers) };
}

async function previewMerge(w) {
  const { repos, autoruns, already } = await post(["workspaces", w.id, "merge", "preview"]);
  if (already) throw new Error(`${targetOf(w)} has all of this work already.`);
  const commits = repos.flatMap((r) => r.commits ?? []);
  return [
    midTurn(w),
    p(`This lands ${count(commits.length, "commit")}`, w.validation ? ", if the merged tree passes validation:" : ":"),
    h("ul.commits", null, commits.map((c) =>
      h("li", null, oneLine(c.subject), c.inherited && h("span.warn", null, " (not in the diff)")))),
    autoruns && h("p.warn", null, `Your tools run these without asking: ${few(autoruns.map((f) => f.path), 20)}`),
    checkbox("squash", "Squash into one commit"),
    h("label.field", null, "Commit message",
      h("input", { name: "message", placeholder: "By default, one that describes the change" })),
  ];
}

async function askMerge(w) {
  const answer = await ask(`Merge ${nameOf(w)} into ${targetOf(w)}?`, previewMerge(w), "Merge");
  return answer && { squash: Boolean(answer.squash), message: answer.message };
}

const askUnmerge = (w) => ask(`Take back the merge of ${nameOf(w)}?`,
  p(`${targetOf(w)} goes back to where the merge found it, unless it has moved on or been pushed. The work is kept.`),
  "Unmerge");

const askPush = (w) => ask(`Push ${nameOf(w)}?`, [
  p("Its commits go to the remote, with your credentials. What is not committed stays here."),
  h("label.field", null, "Branch on the remote", h("input", { name: "to", placeholder: "The workspace's own" })),
], "Push");

// askStop goes by what runs now, which the page may not have heard of yet. If it cannot tell, it asks.
async function askStop(w) {
  const now = await call("GET", ["workspaces", w.id], {}, AbortSignal.timeout(5000))
    .then((summary) => (summary.processes ?? []).filter((each) => each.state !== "ended"), () => null);
  if (now?.length === 0) return {};
  return ask(`Stop ${nameOf(w)}?`, [
    midTurn(w),
    p(`This ends ${now ? processes(now) : "its processes"}. The files stay, and the next command resumes it.`),
  ], "Stop");
}

async function askRemove(w) {
  const missing = w.problem?.code === "missing";
  const answer = await ask(`Remove ${nameOf(w)}?`, [
    midTurn(w),
    hasWork(w) && h("p.warn", null, "It has work that has not been merged."),
    p(missing ? "What was saved of it is kept" : "Its work is saved first", ", and you can revive it under Removed.",
      running(w).length > 0 && ` This ends ${processes(running(w))}.`),
  ], "Remove");
  return answer && { allow: missing ? ["dirty", "missing"] : ["dirty"] };
}

// An action's role is the one that the server demands. Its ask gives the request, or null.
const actions = {
  ready: { text: "Check again", role: "agent", offered: (w) => whole(w) && !w.ready && !w.preparing },
  sync: { text: "Sync…", role: "operator", offered: lands, ask: askSync },
  validate: { text: "Validate", role: "agent", offered: (w) => whole(w) && w.validation && !w.landed },
  merge: { text: "Merge…", role: "operator", offered: (w) => lands(w) && hasWork(w), ask: askMerge, primary: true },
  unmerge: { text: "Unmerge…", role: "operator", offered: (w) => w.landed, ask: askUnmerge },
  push: { text: "Push…", role: "operator", offered: (w) => whole(w) && w.repos?.length, ask: askPush },
  stop: { text: "Stop", role: "agent", offered: (w) => whole(w) && w.state === "active", ask: askStop },
  remove: { text: "Remove…", role: "operator", offered: (w) => usable(w) || health(w)[1] === "bad", ask: askRemove },
  revive: { text: "Revive", role: "operator", offered: (w) => w.state === "closed" },
};

export const busyWith = (w) => state.jobs.find((job) => !job.ended && job.workspaces.some(({ id }) => id === w.id));

// perform does not ask whether the action is offered.
export async function perform(subject, name) {
  const w = workspaceOf(subject.id) ?? subject;
  if (busyWith(w)) return;
  const request = await (actions[name].ask?.(w) ?? {});
  if (request) await begin(["workspaces", w.id, name], request);
}

// buttons has those of the named actions that make sense now, and that the token allows.
// One that has to wait is not disabled outright, which would take the focus from it.
export const buttons = (w, names) => names.filter((name) => may(actions[name].role) && actions[name].offered(w))
  .map((name) => h(actions[name].primary ? "button.primary" : "button", {
    "data-action": name, "data-key": `${w.id} ${name}`, "aria-disabled": Boolean(busyWith(w)) && "true",
    click: () => perform(w, name),
  }, actions[name].text));
