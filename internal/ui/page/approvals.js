// The calls that wait for a person.

import { $, ago, h, oneLine, problem, show, toast } from "./dom.js";
import { call, href, redraw, state } from "./state.js";

// When the list moves, a click that was meant for one question could land on
// another. So for a moment after that, none counts.
const settle = 500;
let listed = [];
let movedAt = -settle;

async function answer(event, approval, choice) {
  if (event.timeStamp - movedAt < settle || event.detail > 1) return;
  $("#approvals").focus(); // so that a second Enter answers nothing
  try {
    await call("POST", ["approvals", approval.id, choice]);
    state.approvals = state.approvals.filter((a) => a.id !== approval.id);
    toast("good", choice === "no" ? `Denied ${approval.tool} in ${approval.name}.` : `Allowed ${approval.tool} in ${approval.name}. It runs when the agent repeats it.`);
  } catch (error) {
    toast("bad", problem(error));
  }
  redraw();
}

function question(a) {
  const button = (spec, choice, text) => h(spec, { "data-key": choice, click: (event) => answer(event, a, choice) }, text);
  return h("article.approval", { "data-key": a.id },
    h("div", null,
      h("div", null, h("a", { href: href(a.workspace) }, a.name), ` asks to use ${a.tool} `, h("span.quiet", null, ago(a.created))),
      a.needs?.map((need) => h("code.need", null, oneLine(need))),
      a.reasons?.map((reason) => h("div.quiet", null, oneLine(reason))),
      a.always?.length > 0 && h("div.quiet", null, "Always saves ", h("code", null, oneLine(a.always.join(", "))))),
    h("div.actions", null,
      button("button", "no", "Deny"),
      a.always?.length > 0 && button("button", "always", "Always allow"),
      button("button.primary", "once", "Allow once")));
}

export function drawApprovals() {
  const ids = state.approvals.map((a) => a.id);
  if (listed.some((id, i) => ids[i] && ids[i] !== id)) movedAt = performance.now();
  listed = ids;
  show($("#approvals"), state.approvals.map(question));
}
