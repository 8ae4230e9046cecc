// What the page can show.

import { sendWaitingComments } from "./comments.js";
import { collisions, drawConflicts } from "./conflicts.js";
import { h } from "./dom.js";
import { drawNetwork } from "./network.js";
import { drawProcesses } from "./processes.js";
import { candidates, drawQueue } from "./queue.js";
import { drawRace, hasRace } from "./race.js";
import { drawReadiness } from "./readiness.js";
import { drawRemoved } from "./removed.js";
import { may, running } from "./state.js";
import { drawSteps } from "./steps.js";
import { drawTask } from "./task.js";
import { drawTerminal } from "./terminal.js";

const runningBadge = (w) => running(w).length > 0 && h("span.badge.busy", null, running(w).length);

// A tab of the open workspace is at #/ID/NAME/ENTRY, and its key is its place here.
// draw(workspace, entry) fills #list, #heading and the pane. offered(workspace) may hide it.
export const tabs = [
  { name: "steps", draw: drawSteps },
  { name: "processes", draw: drawProcesses, badge: runningBadge },
  { name: "readiness", draw: drawReadiness },
  { name: "network", draw: drawNetwork },
  { name: "terminal", draw: drawTerminal },
  { name: "race", draw: drawRace, offered: hasRace },
];

// A sheet is about several workspaces, and is at #/NAME/ENTRY. draw(element, entry) fills the element.
// One with a title has a link at the top, with count() beside it.
export const sheets = [
  { name: "conflicts", draw: drawConflicts, title: "Conflicts", count: () => collisions().length },
  {
    name: "queue", draw: drawQueue, title: "Merge queue", count: () => candidates().length,
    offered: () => may("operator"),
  },
  { name: "removed", draw: drawRemoved, title: "Removed" },
];

// A part is drawn whatever is open.
export const parts = [
  drawTask,
  sendWaitingComments,
];
