// Links to a workspace's services, and to the other ports that something listens on.

import { ask, dot, h, problem, toast } from "./dom.js";
import { href, may, nameOf, post } from "./state.js";

const tones = { running: "good", starting: "busy", failed: "bad" };
const isWeb = (url) => /^https?:\/\//.test(url);
const outward = (spec, url, ...children) =>
  h(spec, { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, children, " ↗");

// A server has no lasting URLs. It makes previews, which let in whoever has them.
async function preview(w, name, endpoint) {
  const body = h("p", null, "Whoever has its link can reach this server in the workspace, for an hour.");
  if (!await ask(`Make a preview of ${name} of ${nameOf(w)}?`, body, "Make a preview")) return;
  try {
    const { url } = await post(["workspaces", w.id, "url"], endpoint);
    if (!isWeb(url)) throw new Error("The server gave no web address.");
    toast("good", h("span", null, "The preview is ready."), outward("a.button", url, `Open ${name}`));
  } catch (error) {
    toast("bad", problem(error));
  }
}

function chip(w, { name, state, url, address, handle, port }, endpoint) {
  const inside = [dot(tones[state] ?? "idle"), name, state !== "running" && h("span.quiet", null, ` ${state}`)];
  if (state !== "failed" && isWeb(url)) return outward("a.chip", url, inside);
  if (state !== "failed" && port && !address && may("agent")) {
    return h("button.chip", { "data-key": `${w.id} ${name}`, click: () => preview(w, name, endpoint) }, inside, " …");
  }
  return h("a.chip", { href: href(w.id, "processes", handle ?? ""), title: address }, inside);
}

export const services = (w) => h("span.services", null,
  w.services?.map((s) => chip(w, s, { service: s.name })),
  w.ports?.filter((p) => !p.service)
    .map((p) => chip(w, { ...p, name: `:${p.port}`, state: "running" }, { port: p.port })));
