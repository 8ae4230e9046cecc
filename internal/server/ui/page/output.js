// Shows what a program printed. Of a terminal's language it keeps colours, bold
// and the carriage return; every other escape sequence is dropped.

import { h } from "./dom.js";

const sequence = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-9A-Z]|\x1b[=>78cM]|\r\n?|\n/g;
// What the next piece of output may complete.
const unfinished = /(?:\r|\x1b(?:\[[0-?]{0,64}|\][^\x07\x1b\n]{0,2048}\x1b?)?)$/;

const mostLines = 10_000;
const mostColumns = 5000;

export class Output {
  element = h("div.output");
  #held = "";
  #style = { colour: "", bold: false };
  #rows = this.element.appendChild(h("div"));
  #line = this.#rows.appendChild(h("div"));
  #elsewhere;
  #columns = 0;
  #lines = 1;
  // returned is true after a carriage return: the next text replaces the line.
  #returned = false;

  // elsewhere says where to find what is cut.
  constructor(elsewhere) {
    this.#elsewhere = elsewhere;
  }

  // cut says, above the first line, that there was more before it.
  cut() {
    if (this.element.firstChild !== this.#rows) return;
    this.element.prepend(h("p.cut", null, "Earlier output is not shown. ", this.#elsewhere));
  }

  write(piece) {
    let text = this.#held + piece;
    this.#held = unfinished.exec(text)?.[0] ?? "";
    text = text.slice(0, text.length - this.#held.length);
    let at = 0;
    for (const match of text.matchAll(sequence)) {
      const [code] = match;
      this.#print(text.slice(at, match.index));
      at = match.index + code.length;
      if (code === "\r") this.#returned = true;
      else if (code.endsWith("\n")) this.#newLine();
      else if (/^\x1b\[[\d;]*m$/.test(code)) this.#restyle(code.slice(2, -1).split(";").map(Number));
    }
    this.#print(text.slice(at));
    return this;
  }

  // note sets a remark of berth's own on a line by itself.
  note(text) {
    if (this.#columns) this.#newLine();
    this.#line.append(h("em", null, text));
    this.#newLine();
  }

  #print(text) {
    if (!text) return;
    if (this.#returned) {
      this.#line.replaceChildren();
      [this.#returned, this.#columns] = [false, 0];
    }
    if (this.#columns > mostColumns) this.#newLine();
    this.#columns += text.length;
    this.#line.append(h("span", { "data-colour": this.#style.colour || null, "data-bold": this.#style.bold }, text));
  }

  #newLine() {
    this.#line = this.#rows.appendChild(h("div"));
    [this.#returned, this.#columns] = [false, 0];
    if (++this.#lines <= mostLines) return;
    this.#rows.firstChild.remove();
    this.cut();
  }

  #restyle(codes) {
    for (const code of codes) {
      if (code === 38 || code === 48) return; // the rest are a palette's numbers
      if (code === 0 || code === 39) this.#style.colour = "";
      if (code === 0 || code === 1 || code === 22) this.#style.bold = code === 1;
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) this.#style.colour = code % 10;
    }
  }
}
