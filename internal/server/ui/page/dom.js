// Everything on the page is made here, and a string only ever becomes a text node.

export const $ = (selector, within = document) => within.querySelector(selector);

// What would be invisible, or would reorder the text around it.
const deceptive = /[^\P{Cc}\n\t]|[\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff\u{e0000}-\u{e007f}]/gu;

export const printable = (text) => text.replace(deceptive, (c) => {
  const code = c.codePointAt(0);
  return code < 0x20 ? String.fromCharCode(0x2400 + code) : `\\u${code.toString(16).padStart(4, "0")}`;
});

// oneLine keeps text from passing for more than one entry.
export const oneLine = (text) => text.replaceAll("\n", "\u240a");

// h makes an element from "tag.class.class". An attribute or child that is
// false, null or undefined is left out, and a function is a listener.
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, printable(String(value)));
  }
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null) element.append(child instanceof Node ? child : printable(String(child)));
  }
  return element;
}

// show makes an element's children look like the given ones, and touches only
// what differs, so that focus, selection and a click under way survive. An
// element stays, with its listeners, while its tag and data-key do: the key
// must name all that a listener depends on.
export function show(parent, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child instanceof Node);
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const nodes = wanted.map((fresh) => {
    const old = spare.get(keyOf(fresh))?.pop();
    if (old && !old.isEqualNode(fresh)) update(old, fresh);
    return old ?? fresh;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  // An element that moves loses the focus.
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

function update(old, fresh) {
  if (old instanceof Text) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  show(old, [...fresh.childNodes]);
}

export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  const text = minutes < 1 ? "just now" : minutes < 60 ? `${minutes}m ago`
    : minutes < 2880 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);
}

// A tone is good, bad, warn, busy or idle.
export const badge = (text, tone) => h(`span.badge.${tone}`, null, text);
export const dot = (tone) => h(`span.dot.${tone}`, { "aria-hidden": true });

export const lineCounts = ({ added, deleted }) => h("span.counts", null,
  h("span.good", null, `+${added.toLocaleString("en")}`), " ", h("span.bad", null, `−${deleted.toLocaleString("en")}`));

export const empty = (title, ...rest) => h("div.empty", null, h("h2", null, title), h("p", null, rest));

export const problem = (error, ...rest) =>
  h("div.problem", null, h("p", null, error.message), error.hint ? h("pre", null, error.hint) : null, rest);

// few lists the first names, and counts the rest.
export const few = (names, most = 5) =>
  oneLine(names.slice(0, most).join(", ")) + (names.length > most ? ` and ${names.length - most} more` : "");

export const checkbox = (name, text) => h("label.choice", null, h("input", { type: "checkbox", name }), " ", text);

// ask puts a question, and resolves to the values of the body's fields, or to null for no.
// A body that is a promise has to succeed before the answer can be yes.
export function ask(title, body, verb) {
  const dialog = $("#confirm");
  const cancel = h("button", { type: "button", autofocus: "", click: () => dialog.close() }, "Cancel");
  const yes = h("button.primary", { disabled: "" }, verb);
  const middle = h("div.body", null, h("p.quiet", null, "Looking…"));
  const form = h("form", { method: "dialog" },
    h("h2", { id: "question" }, title), middle, h("div.actions", null, cancel, yes));
  const fill = (children) => {
    middle.replaceChildren(...h("div", null, children).childNodes);
    yes.disabled = false;
  };
  if (body instanceof Promise) body.then(fill, (error) => middle.replaceChildren(problem(error)));
  else fill(body);
  dialog.replaceChildren(form);
  dialog.showModal();
  return new Promise((resolve) => {
    form.addEventListener("submit", () => resolve(Object.fromEntries(new FormData(form))));
    // The event may be that of the question before.
    dialog.onclose = () => dialog.open || resolve(null);
  });
}

// toast reports an outcome. A failure stays until it is dismissed.
export function toast(tone, ...children) {
  const box = h(`div.toast.${tone}`, null,
    children, h("button.plain", { click: () => box.remove(), "aria-label": "Dismiss" }, "×"));
  $("#toast").replaceChildren(box);
  if (tone !== "bad") setTimeout(() => box.contains(document.activeElement) || box.remove(), 15_000);
}
