import { drawAbout } from "./about.js";
import { drawApprovals } from "./approvals.js";
import { drawCards } from "./cards.js";
import { asks } from "./condition.js";
import { $, dot, h, problem, show } from "./dom.js";
import { follow } from "./follow.js";
import { drawJobs } from "./jobs.js";
import { fillWith } from "./pane.js";
import { enter, href, nameOf, route, state, workspaceOf } from "./state.js";
import { parts, sheets, tabs } from "./views.js";

function drawTop(w, sheet) {
  const { trouble, loaded, role } = state;
  const agents = state.workspaces.filter((o) => o.agent?.state === "waiting" && !asks(o));
  const waiting = state.approvals.length + agents.length;
  document.title = `${waiting ? `(${waiting}) ` : ""}${w ? `${nameOf(w)} · ` : ""}berth`;
  const place = (name, title, current, number) => h("a", { href: href(name), "aria-current": current && "page" },
    title, number > 0 && h("span.badge", null, number));
  show($("#places"), loaded && [
    place("", "Workspaces", !sheet, state.workspaces.length),
    sheets.filter((s) => s.title && (s.offered?.() ?? true))
      .map((s) => place(s.name, s.title, s === sheet, s.count?.())),
  ]);
  show($("#link"), trouble ? h("span.bad", null, dot("bad"), "Not connected")
    : loaded && h("span.quiet", null, dot("good"), "Live", role !== "operator" && ` · ${role}`));
  show($("#trouble"), trouble && problem(trouble, loaded && h("p", null, "What you see may be out of date.")));
}

function drawWorkspace(w, view, entry) {
  drawAbout(w);
  const offered = tabs.filter((tab) => tab.offered?.(w) ?? true);
  const open = offered.find((tab) => tab.name === view) ?? offered[0];
  show($("#tabs"), offered.map((tab) =>
    h("a", { href: href(w.id, tab.name), "aria-current": tab === open && "page" }, tab.name, tab.badge?.(w))));
  open.draw(w, entry);
}

function draw() {
  const { id, view, entry } = route();
  const w = workspaceOf(id);
  const sheet = state.loaded && sheets.find((each) => each.name === id && (each.offered?.() ?? true));
  document.body.classList.toggle("open", Boolean(w));
  document.body.classList.toggle("sheet", Boolean(sheet));
  document.body.classList.toggle("away", Boolean(state.trouble));
  $("main").hidden = !w;
  $("#sheet").hidden = !sheet;
  drawTop(w, sheet);
  drawApprovals();
  drawCards();
  drawJobs();
  for (const drawPart of parts) drawPart();
  if (sheet) sheet.draw($("#sheet"), view);
  else show($("#sheet"));
  if (w) drawWorkspace(w, view, entry);
  else fillWith("nothing", h("div"));
}

// move follows the link that is some steps from the current one.
function move(selector, by) {
  const links = [...document.querySelectorAll(selector)];
  const at = links.findIndex((a) => a.hasAttribute("aria-current"));
  const next = links[at < 0 ? 0 : at + by];
  next?.focus();
  next?.click();
}

const inMain = (selector) => `main:not([hidden]) ${selector}`;
const press = (selector) => () => $(selector)?.click();

const keys = {
  j: () => move(".card .name", 1),
  k: () => move(".card .name", -1),
  n: () => move(inMain("#list a"), 1),
  p: () => move(inMain("#list a"), -1),
  ...Object.fromEntries(tabs.map((_, i) => [i + 1, press(inMain(`#tabs a:nth-child(${i + 1})`))])),
  s: press(inMain("[data-action=sync]")),
  v: press(inMain("[data-action=validate]")),
  m: press(inMain("[data-action=merge]")),
  r: press(inMain("#restore")),
  x: press(`#places [href="${href("conflicts")}"]`),
  q: press(`#places [href="${href("queue")}"]`),
  a: () => $("#approvals").focus(),
  o: () => $("#jobs").focus(),
  "/": () => $("#filter").focus(),
  "?": () => $("#keys").showModal(),
  Escape: press("#home"),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || $("dialog[open]")) return;
  if (event.target === $("#filter")) {
    if (event.key === "Enter") move(".card .name", 0);
    if (event.key === "Escape") event.target.blur();
  } else if (Object.hasOwn(keys, event.key) && !event.target.matches("textarea, select, input:not([type=checkbox])")) {
    event.preventDefault();
    keys[event.key]();
  }
});
$("#help").addEventListener("click", keys["?"]);
$("#filter").addEventListener("input", () => {
  if (!$("#sheet").hidden) location.hash = href();
  draw();
});
addEventListener("hashchange", draw);
addEventListener("redraw", draw);
await enter();
follow();
