// xterm.js, fitted to the page's security policy. It is loaded when the first terminal opens.

import { h, toast } from "./dom.js";
import { FitAddon } from "./lib/xterm-fit/addon-fit.mjs";
import { Terminal } from "./lib/xterm/xterm.mjs";

const mostPaste = 1 << 20;

await new Promise((done) => document.head.append(
  h("link", { rel: "stylesheet", href: new URL("lib/xterm/xterm.css", import.meta.url), load: done, error: done })));

// The policy forbids style elements and style attributes, and xterm.js writes both. So while a terminal
// is open, new elements pass their styles to the CSS object model, which only a script can reach.
function redirectStyles(signal) {
  const sheets = [];
  document.createElement = (tag) => {
    const element = Document.prototype.createElement.call(document, tag === "style" ? "template" : tag);
    if (tag === "style") {
      const sheet = new CSSStyleSheet();
      sheets.push(sheet);
      document.adoptedStyleSheets.push(sheet);
      Object.defineProperty(element, "textContent", { set: (css) => { sheet.replaceSync(css); } });
    } else if (tag === "span") {
      element.setAttribute = setAttribute;
    }
    return element;
  };
  signal.addEventListener("abort", () => {
    delete document.createElement;
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => !sheets.includes(sheet));
  });
}

function setAttribute(name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

// offerLink shows where a link leads, which its text may hide. Only a second click opens it.
function offerLink(_, address) {
  const url = URL.parse(address);
  if (!["http:", "https:"].includes(url?.protocol)) return;
  url.username = url.password = "";
  toast("warn", h("span", null, "The terminal links to ",
    h("a.link", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, url.href)));
}

// paste leaves out control characters, with which a text could end the paste and go on as keys.
function paste(terminal, event) {
  event.preventDefault();
  event.stopPropagation();
  const text = event.clipboardData.getData("text/plain");
  if (text.length > mostPaste) toast("bad", h("span", null, "Nothing was pasted: a paste can have at most 1 MiB."));
  else terminal.paste(text.replace(/[^\P{Cc}\t\r\n]/gu, ""));
}

// ownKey reports whether a key is the page's or the browser's, and not the program's.
function ownKey(terminal, event) {
  if (!event.ctrlKey || event.altKey) return false;
  const key = event.key.toLowerCase(), down = event.type === "keydown";
  if (key === "]" && down) document.querySelector("#tabs [aria-current]").focus();
  if (key === "c" && event.shiftKey) {
    event.preventDefault();
    if (down && terminal.hasSelection()) navigator.clipboard.writeText(terminal.getSelection());
    return true;
  }
  return key === "]" || key === "v" && event.shiftKey;
}

// openEmulator fills an element with a terminal, until the signal ends. With no add-on
// for it, nothing that a program prints can read or write the clipboard.
export function openEmulator(parent, signal) {
  redirectStyles(signal);
  const terminal = new Terminal({
    fontFamily: getComputedStyle(parent).getPropertyValue("--mono"), fontSize: 13, scrollback: 5000,
    theme: { background: "#0c1117", foreground: "#e3eaf2", cursor: "#4cc7e3", selectionBackground: "#4cc7e355" },
    linkHandler: { activate: offerLink },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(parent);
  terminal.attachCustomKeyEventHandler((event) => !ownKey(terminal, event));
  parent.addEventListener("paste", (event) => paste(terminal, event), { capture: true });
  const watcher = new ResizeObserver(() => fit.fit());
  watcher.observe(parent);
  fit.fit();
  signal.addEventListener("abort", () => {
    watcher.disconnect();
    terminal.dispose();
  });
  return terminal;
}
