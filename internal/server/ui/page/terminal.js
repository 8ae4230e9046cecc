// A terminal on the workspace's agent, or on a shell.

import { converse } from "./converse.js";
import { $, ago, ask, dot, empty, h, oneLine, problem, show, toast } from "./dom.js";
import { fill, fillWith } from "./pane.js";
import { argumentOf, call, href, may, nameOf, pause, post, redraw, summaryOf } from "./state.js";

// replayed is how many bytes of a shell's earlier output are drawn again.
const replayed = 256 << 10;

const endings = {
  runner_shutdown: "It ended when its workspace was stopped.",
  failed: "It ended with its sandbox.",
  lost: "It was lost when berth ended.",
};

// started has the shells that this page began, which a summary may not list yet, and unseen those that it
// has not drawn.
const started = new Map();
const unseen = new Set();

const visible = (signal) => new Promise((resolve) => {
  if (!document.hidden) resolve();
  else document.addEventListener("visibilitychange", resolve, { once: true, signal });
});

// connect lasts until the process ends. A hidden page lets go, or berth would take the agent to be watched,
// and send no notification.
async function connect(w, { handle, agent }, terminal, say, signal) {
  const size = () => ({ rows: terminal.rows, cols: terminal.cols });
  // While old output is drawn, the terminal's answers to the questions in it must not be typed.
  let old = Infinity;
  const talk = converse(["workspaces", w.id, "terminal"], { handle, agent, size: size(), replay: replayed }, {
    progress: ({ kind, message }) => kind === "note" && toast("warn", h("span", null, oneLine(message))),
    item: ({ started: process }) => {
      terminal.write("\x1bc");
      say();
      const fresh = agent || unseen.delete(`${w.id} ${handle}`);
      old = fresh ? 0 : Math.min(process.output_bytes, replayed);
      // A change of size is what makes a full-screen program draw itself again.
      if (!fresh) talk.send({ resize: { ...size(), rows: terminal.rows + 1 } });
      setTimeout(() => talk.send({ resize: size() }), fresh ? 0 : 100);
    },
    data: (bytes) => terminal.write(bytes, () => {
      old -= bytes.length;
      talk.send({ receipt: true });
    }),
  });
  let pressed = false;
  const listeners = [
    terminal.onKey(() => { pressed = true; }),
    terminal.onData((text) => {
      if (old <= 0 || pressed || !text.startsWith("\x1b") || text.startsWith("\x1b[200~")) {
        talk.write(new TextEncoder().encode(text));
      }
      pressed = false;
    }),
    terminal.onBinary((text) => talk.write(Uint8Array.from(text, (c) => c.charCodeAt(0)))),
    terminal.onResize(() => talk.send({ resize: size() })),
  ];
  const over = new AbortController();
  signal.addEventListener("abort", talk.close, { signal: over.signal });
  document.addEventListener("visibilitychange", talk.close, { signal: over.signal });
  try {
    return await talk.result;
  } finally {
    over.abort();
    for (const listener of listeners) listener.dispose();
  }
}

async function attach(w, target, content, signal) {
  const { openEmulator } = await import("./emulator.js");
  signal.throwIfAborted();
  const screen = h("div.screen"), status = h("div.state", { role: "status" });
  const say = (...what) => status.replaceChildren(...what);
  content.replaceChildren(h("div.console", null, screen, status));
  content.ariaBusy = "false";
  const terminal = openEmulator(screen, signal);
  // Someone who walks the lists by keyboard must not find their next key typed to an agent.
  if (!document.activeElement.matches("#cards :focus-visible, #list a:focus-visible")) terminal.focus();
  for (say("Connecting…"); !signal.aborted; await pause(1000)) {
    await visible(signal);
    try {
      const { exit_code: code, reason } = await connect(w, target, terminal, say, signal);
      return say(reason === "exited" ? `It exited with ${code}.` : endings[reason] ?? "It has ended.");
    } catch (error) {
      if (["not_found", "denied", "unauthorized", "invalid"].includes(error.code)) return say(problem(error));
      say(`Not connected, so keys go nowhere. Trying again… ${error.lost ? "" : oneLine(error.message)}`);
    }
  }
}

// watch shows an agent's screen as text, for one that has exited or that this token may not type to.
async function watch(w, target, content, signal) {
  const text = h("pre.output");
  const why = target.ended ? "The agent has exited. This was its last screen."
    : "This token can read the agent's screen. Only an operator's can type.";
  do {
    const screen = await call("GET", ["workspaces", w.id, "screen"], { handle: target.handle }, signal)
      .catch((error) => target.ended && error.code && !signal.aborted ? { error } : Promise.reject(error));
    // A screen goes with its sandbox, but what the agent printed is kept.
    if (screen.error) {
      const output = h("a.button", { href: href(w.id, "processes", target.handle) }, "See its output");
      return content.replaceChildren(problem(screen.error, h("p", null, output)));
    }
    const following = content.scrollHeight - content.scrollTop - content.clientHeight < 40;
    if (!text.isConnected) content.replaceChildren(text, h("p.notice", null, why));
    show(text, h("span", null, screen.text));
    content.ariaBusy = "false";
    if (following) content.scrollTop = content.scrollHeight;
    await pause(1000);
  } while (!target.ended);
}

async function newShell(w) {
  toast("busy", h("span", null, `Starting a shell in ${nameOf(w)}…`));
  try {
    const p = await post(["workspaces", w.id, "shells"]);
    started.set(`${w.id} ${p.handle}`, p);
    unseen.add(`${w.id} ${p.handle}`);
    $("#toast").replaceChildren();
    location.hash = href(w.id, "terminal", p.handle);
  } catch (error) {
    toast("bad", problem(error));
  }
}

async function closeShell(w, { handle, name }) {
  const body = h("p", null, "This kills it, and all that it started.");
  if (!await ask(`End ${oneLine(name)} of ${nameOf(w)}?`, body, "End")) return;
  await post(["workspaces", w.id, "shells", handle, "close"]).then(redraw, (error) => toast("bad", problem(error)));
}

// targetsOf lists the agents and then the shells. Of those that have ended it keeps the last agent, and the
// one that is open.
function targetsOf(w, open) {
  const { processes } = summaryOf(w);
  for (const p of processes) started.delete(`${w.id} ${p.handle}`);
  const shown = w.agent?.detachable ? w.agent : undefined;
  const others = [...processes, started.get(`${w.id} ${open}`)]
    .filter((p) => p?.tty && p.handle !== shown?.handle && (p.state !== "ended" || p.handle === open))
    .filter((p) => p.origin === "agent" || p.origin === "exec" && p.background && may("agent"))
    .map((p) => ({
      handle: p.handle, agent: p.origin === "agent", name: p.command[0]?.split("/").at(-1) ?? p.handle,
      state: p.state, ended: p.state === "ended", since: p.started,
    }));
  const first = shown && { ...shown, agent: true, name: shown.program, ended: shown.state === "exited" };
  return [first, ...others.sort((a, b) => b.agent - a.agent)].filter(Boolean);
}

// typing is the pane's subject while it holds a real terminal, which stays when its process ends.
let typing;

export function drawTerminal(w, handle) {
  const targets = targetsOf(w, handle);
  const target = targets.find((each) => each.handle === handle);
  if (!handle && targets.length) {
    return location.replace(href(w.id, "terminal", (targets.find((each) => !each.ended) ?? targets[0]).handle));
  }
  const starter = (spec) => may("agent") && h(spec, { "data-key": w.id, click: () => newShell(w) }, "New shell");
  show($("#list"));
  show($("#heading"),
    h("nav.terminals", { "aria-label": "Terminals" }, targets.map((each) =>
      h("a.entry", { href: href(w.id, "terminal", each.handle), "data-key": each.handle,
        "aria-current": each === target && "true" },
        dot(each.ended ? "idle" : each.state === "waiting" ? "warn" : "good"), oneLine(each.name), " ",
        h("span.quiet", null, each.agent || each.ended ? each.state : ago(each.since))))),
    target && !target.ended && (!target.agent || may("operator")) &&
      h("span.quiet.leave", null, h("kbd", null, "Ctrl-]"), " leaves it"),
    target && !target.agent && !target.ended &&
      h("button", { "data-key": `close ${w.id} ${handle}`, click: () => closeShell(w, target) }, "End…"),
    starter("button.shell"));

  const subject = `${w.id} terminal ${handle}`;
  if (typing === subject && $("#content > .console")) return;
  if (!target) {
    fillWith(`${subject} none ${may("agent")}`, empty("No terminal is open",
      may("agent") ? "Start a shell, or an agent with "
        : "This token cannot start a shell. An agent appears here after ",
      h("code", null, `berth run ${argumentOf(w)} --detach -- AGENT`), "."));
  } else if (target.agent && (target.ended || !may("operator"))) {
    fill(`${subject} text`, target.ended, (content, signal) => watch(w, target, content, signal));
  } else {
    typing = subject;
    fill(subject, "", (content, signal) => attach(w, target, content, signal));
  }
}
