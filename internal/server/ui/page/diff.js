// A diff: its list of files, its two layouts, and where its comments go.

import { Margin } from "./comments.js";
import { count, h, lineCounts, oneLine, problem, show, toast } from "./dom.js";
import { drawFile, sizeOf } from "./file.js";
import { fill } from "./pane.js";
import { recall, remember } from "./remember.js";
import { argumentOf, call } from "./state.js";

const mostFiles = 2000;

// arrange makes nodes an element's children, and moves none that is in place, which would lose its focus.
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Files draws the files of a diff, and draws again only those that change.
export class Files {
  element = h("div.patches");
  // drawn has each file's element and rows, by its path.
  drawn = new Map();
  #whole = new Set();
  #w;
  #range;
  #onDraw;

  constructor(w, onDraw = (place) => place()) {
    [this.#w, this.#onDraw] = [w, onDraw];
  }

  #ask = (more, signal) => call("GET", ["workspaces", this.#w.id, "diff"], { ...this.#range, ...more }, signal);

  get command() {
    const { from, to, ignored } = this.#range;
    return ["berth diff", argumentOf(this.#w), from, from && to, ignored && "--ignored"].filter(Boolean).join(" ");
  }

  async read(range, signal) {
    this.#range = range;
    const diff = await this.#ask({}, signal);
    for (const f of diff.files) if (f.cut && this.#whole.has(f.path)) await this.#readWhole(f, signal);
    this.diff = diff;
  }

  async #readWhole(f, signal) {
    Object.assign(f, (await this.#ask({ path: f.path }, signal)).files[0], { whole: true });
  }

  async #showMore(path, button) {
    button.disabled = true;
    this.#whole.add(path);
    try {
      await this.#readWhole(this.diff.files.find((f) => f.path === path));
      this.draw(this.split);
    } catch (error) {
      toast("bad", problem(error));
    }
    button.disabled = false;
  }

  draw(split = false) {
    const before = this.drawn;
    [this.drawn, this.split] = [new Map(), split];
    for (const f of this.diff.files.slice(0, mostFiles)) {
      const old = before.get(f.path), version = JSON.stringify([f, split]);
      const more = f.whole ? ["For all of it, run ", h("code", null, this.command)]
        : h("button", { click: (event) => this.#showMore(f.path, event.currentTarget) }, "Show more");
      const now = old?.version === version ? old : { ...drawFile(f, { split, more }), version, cut: f.cut > 0 };
      now.element.open = old?.element.open ?? true;
      this.drawn.set(f.path, now);
    }
    const { files, autoruns, notes } = this.diff;
    const notices = [
      autoruns && h("p.notice", null, "Read these first, for your tools run them without asking: ",
        autoruns.map((f) => `${oneLine(f.path)} (${f.tool})`).join(", ")),
      ...(notes ?? []).map((note) => h("p.notice", null, `Note: ${oneLine(note)}`)),
    ];
    const rest = files.length > mostFiles &&
      h("p.notice.cut-off", null, `${count(files.length - mostFiles, "more file")}. For all of them, run `,
        h("code", null, this.command));
    this.#onDraw(() => arrange(this.element,
      [...notices, ...[...this.drawn.values()].map((each) => each.element), rest].filter(Boolean)));
  }
}

class Review {
  #bar = h("div.bar");
  #index = h("nav.index", { "aria-label": "Files" });
  #nothing = h("div");

  constructor(w, step) {
    this.files = new Files(w, (place) => this.margin.around(place));
    this.margin = new Margin(w, step, this.files, () => this.#drawBar());
    this.element = h("div.review", null, h("div.review-top", null, this.#bar), this.#index,
      h("div.review-body", null, this.files.element, this.#nothing));
  }

  draw(nothing) {
    const { files } = this.files.diff;
    if (nothing) this.#nothing.replaceChildren(...files.length ? [] : [nothing]);
    this.files.draw(recall("layout") === "split");
    show(this.#index, files.slice(0, mostFiles).map((f) =>
      h("button.plain", { "data-key": f.path, title: `${f.path}: ${f.status}`, click: () => this.#goTo(f.path) },
        h(`span.status.${f.status}`, null, f.status[0].toUpperCase()),
        h("span.clip", null, h("bdi", null, oneLine(f.path))), sizeOf(f))));
  }

  #goTo(path) {
    const { element } = this.files.drawn.get(path);
    this.#list(false);
    element.open = true;
    element.scrollIntoView();
    element.firstChild.focus({ preventScroll: true });
  }

  #list(open) {
    this.element.classList.toggle("listing", open);
    this.#drawBar();
  }

  #drawBar() {
    const { diff, split } = this.files;
    const listing = () => this.element.classList.contains("listing");
    const layout = (name, text) => h("button", {
      "data-key": name, "aria-pressed": String(split === (name === "split")),
      click: () => { remember("layout", name); this.draw(); },
    }, text);
    show(this.#bar,
      diff.files.length > 0 && [
        h("button.opener", {
          "data-key": "files", "aria-expanded": String(listing()), click: () => this.#list(!listing()),
        }, count(diff.files.length, "file")),
        lineCounts(diff),
        h("span.switch", { role: "group", "aria-label": "Layout" }, layout("unified", "Unified"),
          layout("split", "Side by side")),
      ],
      this.margin.control(diff.files.length > 0));
  }
}

let review;

// fillDiff puts a diff in the pane, or the element nothing if it is empty. It is read again when revision changes.
export function fillDiff(w, { subject, from, to, ignored, nothing, revision = to }) {
  fill(`${w.id} ${subject}`, `${from} ${revision} ${ignored} ${from || w.version}`, async (content, signal) => {
    const mine = review?.element.isConnected ? review : new Review(w, subject === "all" ? "" : subject);
    await mine.files.read({ from, to, ignored }, signal);
    signal.throwIfAborted();
    if (!mine.element.isConnected) content.replaceChildren(mine.element);
    review = mine;
    review.draw(nothing);
  });
}

addEventListener("comments", () => review?.element.isConnected && review.margin.around());
