import { drawApprovals } from "./approvals.js";
import { drawAbout, drawCards } from "./cards.js";
import { $, h, show } from "./dom.js";
import { fillWith } from "./pane.js";
import { follow, href, route, scan, state } from "./state.js";
import { parts, sheets, tabs } from "./views.js";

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
  for (const drawPart of parts) drawPart();
  const sheet = sheets.find((each) => each.name === id);
  document.body.classList.toggle("sheet", Boolean(sheet));
  $("#sheet").hidden = !sheet;
  if (sheet) sheet.draw($("#sheet"), view);
  else show($("#sheet"));
  $("main").hidden = !w;
  if (!w) {
    fillWith("nothing", h("div"));
    return;
  }
  drawAbout(w);
  const offered = tabs.filter((tab) => tab.offered?.(w) ?? true);
  const open = offered.find((tab) => tab.name === view) ?? offered[0];
  show($("#tabs"), offered.map((tab) => h("a", { href: href(id, tab.name), "aria-current": tab === open && "page" },
    tab.name, tab.badge?.(w))));
  open.draw(w, entry);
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
  ...Object.fromEntries(tabs.map((_, i) => [i + 1, () => $(`main:not([hidden]) #tabs a:nth-child(${i + 1})`)?.click()])),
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
  } else if (Object.hasOwn(keys, event.key) && !event.target.matches("textarea, select, input:not([type=checkbox])")) {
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
