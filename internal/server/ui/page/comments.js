// Comments on a diff's lines, and sending them to the agent as one message.

import { $, count, h, problem, show, toast } from "./dom.js";
import { discard, draftsOf, edit, inOrder, locate, messageOf, placeOf, update, where, written } from "./drafts.js";
import { rowOf } from "./file.js";
import { href, may, nameOf, post, state } from "./state.js";

const announce = () => dispatchEvent(new Event("comments"));
addEventListener("storage", announce);

// waiting has the workspaces whose comments go when the agent's turn is over, and sending those whose are on their way.
const waiting = new Set();
const sending = new Set();

// box edits a draft. It calls changed after each edit, and with true once the draft is gone.
function box(id, draft, quoted, changed) {
  const remove = () => {
    discard(id, draft);
    element.remove();
    changed(true);
  };
  const field = h("textarea", {
    rows: 2, placeholder: "A comment for the agent", "aria-label": `Comment on ${where(draft)}`,
    input: () => { update(id, draft, { text: field.value }); changed(false); },
    keydown: (event) => {
      if (event.key !== "Escape" || field.closest("dialog")) return;
      event.stopPropagation();
      field.closest(".lines")?.focus({ preventScroll: true });
      if (!field.value.trim()) remove();
    },
  });
  field.value = draft.text;
  const element = h("div.comment", { "data-id": draft.id },
    quoted && h("div.quote", null, h("div.quiet", null, where(draft)), h("code.clip", null, draft.code)),
    field, h("button.plain", { click: remove, "aria-label": "Delete the comment", title: "Delete the comment" }, "×"));
  return element;
}

// Margin puts a workspace's drafts between the lines of a diff. Step is empty for the diff of all the work.
export class Margin {
  #id;
  #step;
  #files;
  #changed;

  constructor(w, step, files, changed) {
    [this.#id, this.#step, this.#files, this.#changed] = [w.id, step, files, changed];
    files.element.addEventListener("click", ({ target }) => target.matches(".line") && this.#open(target));
    files.element.addEventListener("keydown", (event) => event.target.matches(".lines") && this.#steer(event));
  }

  // steer moves a cursor over a file's lines, so that the keyboard can comment.
  #steer(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (by === undefined) return;
    event.preventDefault();
    const lines = [...event.target.querySelectorAll(".line:not(.note, .same:first-child:not([data-new]))")];
    const at = lines.findIndex((line) => line.classList.contains("cursor"));
    const inSight = (line) => line.getBoundingClientRect().top > $("#content").getBoundingClientRect().top;
    const next = at < 0 ? lines.find(inSight) : lines[at + by];
    if (!next) return;
    lines[at]?.classList.remove("cursor");
    next.classList.add("cursor");
    next.scrollIntoView({ block: "nearest" });
    if (by === 0) this.#open(next);
  }

  #open(line) {
    const row = rowOf.get(line), { path } = line.closest(".file").dataset;
    if (row.kind === "note") return;
    const { rows } = this.#files.drawn.get(path);
    const known = draftsOf(this.#id).find((c) => c.path === path && locate(rows, c) === row);
    const draft = known ?? { id: crypto.randomUUID(), path, step: this.#step, text: "", ...placeOf(rows, row) };
    edit(this.#id, (all) => all.filter((c) => c.id === draft.id || c.text.trim()).concat(known ? [] : draft));
    this.around();
    this.#fieldOf(draft.id).focus();
  }

  #fieldOf = (id) => $(`.comment[data-id="${CSS.escape(id)}"] textarea`, this.#files.element);

  // around places the drafts anew after redraw has run, and keeps the caret in the one that is being written.
  around(redraw = () => {}) {
    const active = document.activeElement, { element, drawn } = this.#files;
    const writing = element.contains(active) && active.matches("textarea") &&
      { id: active.parentElement.dataset.id, range: [active.selectionStart, active.selectionEnd] };
    redraw();
    const old = new Map([...element.querySelectorAll(".comment")].map((each) => [each.dataset.id, each]));
    for (const lines of element.querySelectorAll(".lines:not([tabindex]):not(:empty)")) {
      Object.assign(lines, { tabIndex: 0, role: "group",
        ariaLabel: "Lines: the arrow keys choose one, and Enter comments on it" });
    }
    for (const draft of draftsOf(this.#id)) {
      const anchor = this.#anchor(draft, drawn.get(draft.path));
      const kept = old.get(draft.id);
      if (!anchor) continue;
      if (kept?.anchor === anchor && $("textarea", kept).value === draft.text) old.delete(draft.id);
      else anchor.after(Object.assign(box(this.#id, draft, anchor.matches("summary"), this.#changed), { anchor }));
    }
    for (const unused of old.values()) unused.remove();
    const field = writing && this.#fieldOf(writing.id);
    if (field && field !== document.activeElement) {
      field.focus({ preventScroll: true });
      field.setSelectionRange(...writing.range);
    }
    this.#changed();
  }

  // anchor returns the element that a draft follows. The diff of all the work also brings its place up to date.
  #anchor(draft, file) {
    const row = file && locate(file.rows, draft);
    if (!this.#step) {
      const now = row ? { ...placeOf(file.rows, row), step: "", outdated: false }
        : { outdated: !draft.step && !file?.cut };
      if (JSON.stringify({ ...draft, ...now }) !== JSON.stringify(draft)) {
        update(this.#id, Object.assign(draft, now), now);
      }
    }
    if (row) return row.elements[0].closest(".pair") ?? row.elements[0];
    return draft.step === this.#step || !this.#step ? file?.element.firstChild : undefined;
  }

  // control is the button that leads to sending, or else a hint.
  control(hasLines) {
    const n = written(this.#id).length;
    if (!n) return hasLines && h("span.quiet.hint", null, "Click a line's number to comment");
    const text = sending.has(this.#id) ? "Sending…" : waiting.has(this.#id) ? "Waiting for the agent…"
      : `Send ${count(n, "comment")}…`;
    return h("button.primary", { id: "comments", "data-key": "comments", click: () => review(this.#id) }, text);
  }
}

// obstacle says why a workspace's agent cannot be sent a message.
function obstacle(w) {
  const { agent } = w;
  if (!may("operator")) return "Only an operator's token can type to an agent.";
  if (!agent || agent.state === "exited") return `No agent runs in ${nameOf(w)}.`;
  if (!agent.detachable) return "The agent was run without a terminal of its own.";
  return agent.state === "waiting"
    ? "The agent is waiting for an answer, which these comments must not be taken for. Answer it first." : "";
}

async function send(w) {
  const drafts = written(w.id);
  waiting.delete(w.id);
  if (!drafts.length || sending.has(w.id)) return announce();
  sending.add(w.id);
  announce();
  const terminal = h("a.chip", { href: href(w.id, "terminal") }, "Terminal");
  try {
    await post(["workspaces", w.id, "prompt"], { handle: w.agent.handle, text: messageOf(drafts) });
    edit(w.id, (all) => all.filter((c) => !drafts.some((sent) => sent.id === c.id && sent.text === c.text)));
    const sent = `Sent ${count(drafts.length, "comment")} to ${w.agent.program} of ${nameOf(w)}.`;
    toast("good", h("span", null, sent), terminal);
  } catch (error) {
    toast("bad", h("div", null, problem(error), h("p.quiet", null, "Your comments are kept.")), terminal);
  }
  sending.delete(w.id);
  announce();
}

// drawActions belongs to the dialog, while one is open.
let drawActions;

function review(id) {
  const actions = h("div");
  const dialog = h("dialog.comments",
    { "aria-label": "Comments", close: () => { drawActions = undefined; dialog.remove(); announce(); } },
    h("h2", null, "Comments for the agent"),
    inOrder(written(id)).map((draft) => box(id, draft, true, (gone) => gone && !written(id).length && dialog.close())),
    actions);
  const current = () => state.workspaces.find((w) => w.id === id);
  const copy = () => navigator.clipboard.writeText(messageOf(written(id)))
    .then(() => toast("good", h("span", null, "Copied the message.")), (error) => toast("bad", problem(error)));
  drawActions = () => {
    const w = current();
    if (!w) return dialog.close();
    const why = obstacle(w), busy = w.agent?.state === "working";
    const action = (key, text, click, off = false) =>
      h("button.primary", { "data-key": key, click, disabled: off && "" }, text);
    show(actions,
      h("p.quiet", null, why ||
        (busy ? `${w.agent.program} is working. They can go when its turn is over, if this page stays open.`
        : `They go to ${w.agent.program} as one message.`)),
      h("form.actions", { method: "dialog" },
        h("button", { "data-key": "close" }, "Close"),
        h("button", { "data-key": "copy", click: copy }, "Copy"),
        waiting.has(id) ? action("stop", "Stop waiting", () => waiting.delete(id))
          : busy && !why ? action("later", "Send when it is done", () => waiting.add(id))
          : action("send", "Send", () => send(current()), Boolean(why) || sending.has(id))));
  };
  drawActions();
  document.body.append(dialog);
  dialog.showModal();
}

export function sendWaitingComments() {
  drawActions?.();
  for (const id of waiting) {
    const w = state.workspaces.find((each) => each.id === id);
    if (w?.agent?.state === "done" && !drawActions) send(w);
    if (w?.agent && w.agent.state !== "exited") continue;
    waiting.delete(id);
    toast("bad", h("span", null, "The agent has gone, so your comments were not sent. They are kept."));
    announce();
  }
}
