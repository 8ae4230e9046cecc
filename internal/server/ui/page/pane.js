// The content pane, which shows one thing at a time, with its list and its heading.

import { $, badge, dot, h, problem } from "./dom.js";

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

// listEntry links to something that has a name in code, and a condition: its text and its tone.
export const listEntry = ({ to, current, name, condition: [text, tone], more = [], aside }) =>
  h("a.entry", { href: to, "data-key": to, "aria-current": current && "true" },
    h("div.clip", null, dot(tone), h("code", null, name)),
    h("div.row.quiet", null, h("span.clip", null, [text, ...more].join(" · ")), h("span", null, aside)));

export const heading = (name, condition, aside) =>
  [h("h2.clip", { title: name }, h("code", null, name)), aside && h("span.quiet", null, aside), badge(...condition)];
