// The calls that wait for a person.

import { $, ago, h, oneLine, problem, show, toast } from "./dom.js";
import { call, href, may, nameOf, redraw, repoName, state } from "./state.js";

// When a question appears or moves, a click that was meant for something else
// could land on its buttons. So for a moment the pointer cannot reach them.
const settle = 500;
let listed = "";
let settling;

const askerOf = (a) => nameOf({ name: a.name, repos: [{ root: a.repo }] });

async function answer(event, approval, choice) {
  if (event.detail > 1) return;
  $("#approvals").focus(); // so that a second Enter answers nothing
  try {
    await call("POST", ["approvals", approval.id, choice]);
    state.approvals = state.approvals.filter((a) => a.id !== approval.id);
    const what = `${approval.tool} for ${askerOf(approval)}`;
    toast("good", choice === "no" ? `Denied ${what}.` : `Allowed ${what}. It runs when the agent repeats it.`);
  } catch (error) {
    toast("bad", problem(error));
  }
  redraw();
}

function question(a) {
  const button = (spec, choice, text) =>
    h(spec, { "data-key": choice, click: (event) => answer(event, a, choice) }, text);
  const needs = a.needs ?? [];
  const brief = (reason) =>
    needs.length === 1 && reason.startsWith(`${needs[0]}: `) ? reason.slice(needs[0].length + 2) : reason;
  return h("article.approval", { "data-key": a.id },
    h("div", null,
      h("div", null, h("a", { href: href(a.workspace), title: a.repo }, askerOf(a)),
        ` asks to use ${a.tool} `, h("span.quiet", null, ago(a.created))),
      needs.map((need) => h("code.need", null, oneLine(need))),
      h("div.facts.quiet", null,
        a.reasons?.map((reason) => h("span", null, oneLine(brief(reason)))),
        a.always?.length > 0 && h("span", null, "always allowing saves ", h("code", null, oneLine(a.always.join(", "))),
          a.repo ? ` for all of ${repoName(a.repo)}` : null))),
    !may("operator") ? h("span.quiet", null, "Only an operator can answer.") : h("div.actions", null,
      button("button", "no", "Deny"),
      a.always?.length > 0 && button("button", "always", "Always allow"),
      button("button.primary", "once", "Allow once")));
}

export function drawApprovals() {
  const ids = state.approvals.map((a) => a.id).join();
  if (ids !== listed) {
    listed = ids;
    $("#approvals").classList.add("settling");
    clearTimeout(settling);
    settling = setTimeout(() => $("#approvals").classList.remove("settling"), settle);
  }
  show($("#approvals"), state.approvals.map(question));
}
