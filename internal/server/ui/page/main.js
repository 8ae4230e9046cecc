import { drawApprovals } from "./approvals.js";
import { drawAbout, drawCards } from "./cards.js";
import { $, h, show } from "./dom.js";
import { drawNetwork } from "./network.js";
import { fillWith } from "./pane.js";
import { drawProcesses, drawReadiness } from "./processes.js";
import { follow, href, route, running, scan, state } from "./state.js";
import { drawSteps } from "./steps.js";

const views = new Map([["steps", drawSteps], ["processes", drawProcesses], ["readiness", drawReadiness], ["network", drawNetwork]]);

function draw() {
  const { id, view, entry } = route();
  const w = state.workspaces.find((w) => w.id === id);
  const waiting = state.approvals.length ? `(${state.approvals.length}) ` : "";
  document.title = `${waiting}${w ? `${w.name} · ` : ""}berth`;
  document.body.classList.toggle("open", Boolean(w));
  document.body.classList.toggle("away", Boolean(state.trouble));
  show($("#link"), state.trouble ? h("span.bad", null, state.trouble.message) : state.loaded && h("span.quiet", null, h("span.dot.good"), "Live"));
  drawApprovals();
  drawCards();
  $("main").hidden = !w;
  if (!w) {
    fillWith("nothing", h("div"));
    return;
  }
  drawAbout(w);
  show($("#tabs"), [...views.keys()].map((name) => h("a", { href: href(id, name), "aria-current": name === view && "page" },
    name, name === "processes" && running(w).length > 0 && h("span.badge.busy", null, running(w).length))));
  (views.get(view) ?? drawSteps)(w, entry);
}

// move follows the link that is some steps from the current one in a list.
function move(list, by) {
  const links = [...$(list).querySelectorAll("a")];
  const at = links.findIndex((a) => a.hasAttribute("aria-current"));
  const next = links[at < 0 ? 0 : at + by];
  next?.focus();
  next?.click();
}

const keys = {
  j: () => move("#cards", 1),
  k: () => move("#cards", -1),
  n: () => $("main").hidden || move("#list", 1),
  p: () => $("main").hidden || move("#list", -1),
  1: () => $("main:not([hidden]) #tabs a:nth-child(1)")?.click(),
  2: () => $("main:not([hidden]) #tabs a:nth-child(2)")?.click(),
  3: () => $("main:not([hidden]) #tabs a:nth-child(3)")?.click(),
  4: () => $("main:not([hidden]) #tabs a:nth-child(4)")?.click(),
  r: () => $("main:not([hidden]) #restore")?.click(),
  a: () => $("#approvals").focus(),
  "/": () => $("#filter").focus(),
  "?": () => $("#keys").showModal(),
  Escape: () => $("#home").click(),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  if (event.target === $("#filter")) {
    if (event.key === "Enter") move("#cards", 0);
    if (event.key === "Escape") event.target.blur();
  } else if (Object.hasOwn(keys, event.key)) {
    event.preventDefault();
    keys[event.key]();
  }
});
$("#help").addEventListener("click", keys["?"]);
$("#filter").addEventListener("input", draw);
addEventListener("hashchange", draw);
addEventListener("redraw", draw);
follow();
scan();
