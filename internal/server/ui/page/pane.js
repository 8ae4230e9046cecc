// The content pane, which shows one thing at a time.

import { $, problem } from "./dom.js";

let shown = {};

// fill has paint draw a subject unless it is there already. A new version of the
// same subject is drawn over the old one, which keeps the scroll position. The
// signal ends when something else takes the pane.
export async function fill(subject, version, paint) {
  if (shown.subject === subject && shown.version === version) return;
  const content = $("#content");
  if (shown.subject !== subject) content.replaceChildren();
  shown.stop?.abort();
  const stop = new AbortController();
  shown = { subject, version, stop };
  content.ariaBusy = "true";
  try {
    await paint(content, stop.signal);
  } catch (error) {
    if (stop.signal.aborted) return;
    content.replaceChildren(problem(error));
    setTimeout(() => { if (!stop.signal.aborted) shown.version = Symbol("try again"); }, 3000);
  }
  if (!stop.signal.aborted) content.ariaBusy = "false";
}

export const fillWith = (subject, node) => fill(subject, "", (content) => content.replaceChildren(node));
