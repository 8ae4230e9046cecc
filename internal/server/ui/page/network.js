// The hosts that a workspace has reached or was refused, and the secrets that it has used there.

import { $, ago, empty, h, problem, show } from "./dom.js";
import { fill, fillWith, heading, listEntry } from "./pane.js";
import { call, href, redraw, state } from "./state.js";

// logs has, by workspace id, its events so far, and the summary that was current when they were read.
const logs = new Map();

// A new summary means that the workspace has new events.
function logOf(w) {
  if (!logs.has(w.id)) logs.set(w.id, { after: 0, events: [] });
  const log = logs.get(w.id);
  const summary = state.summaries.get(w.id) ?? null;
  if (log.reading || log.summary === summary) return log;
  Object.assign(log, { reading: true, summary });
  call("GET", ["workspaces", w.id, "network"], { after: log.after })
    .then(({ after, events }) =>
      Object.assign(log, { after, events: log.events.concat(events ?? []), loaded: true, error: null }))
    .catch((error) => { log.error = error; })
    .finally(() => { log.reading = false; redraw(); });
  return log;
}

function describe({ type, attrs }) {
  if (type === "network.refused") return `Refused, because ${attrs.reason}`;
  return type === "secret.used" ? `Used the secret ${attrs.secret}` : "Reached";
}

const row = (e) =>
  h(e.type === "network.refused" ? "div.problem" : "div.notice", null, h("p", null, describe(e), " · ", ago(e.time)));
const whenThereAre = "Hosts that are reached or refused appear here, with the secrets that were used.";
const outcome = (events) => events[0].type === "network.refused" ? ["refused", "bad"] : ["reached", "good"];
const secretsOf = (events) => [...new Set(events.map((e) => e.attrs.secret).filter(Boolean))];
const nameOf = (host) => host === "*" ? "other hosts" : host;

export function drawNetwork(w, entry) {
  const log = logOf(w);
  // A host's number is its place in the log, so a link keeps its meaning while the log grows.
  const hosts = [...Map.groupBy(log.events, (e) => e.attrs.host)]
    .map(([host, events], i) => ({ host, events: events.toReversed(), number: String(i + 1) })).reverse();
  const open = hosts.find((each) => each.number === entry) ?? hosts[0];
  show($("#list"), hosts.map((each) => listEntry({
    to: href(w.id, "network", each.number), current: each === open, name: nameOf(each.host),
    condition: outcome(each.events), more: secretsOf(each.events), aside: ago(each.events[0].time),
  })));
  show($("#heading"), open && heading(nameOf(open.host), outcome(open.events)));
  if (log.error) fillWith(`network ${log.error.message}`, problem(log.error));
  else if (!log.loaded) fill("network", "", (content) => content.replaceChildren());
  else if (!open) fillWith("no hosts", empty("No connections yet", whenThereAre));
  else fill(`${w.id} ${open.host}`, open.events.length, (content) => content.replaceChildren(...open.events.map(row)));
}
