// How to ask the server, what it last said, and where in the page the user is.

// The token is kept for this origin alone, port included, and dies with its berth ui.
const token = () => localStorage.getItem("token") ?? "";

const urlOf = (path, params) => `/api/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(params)}`;

async function request(url, options) {
  let response, body;
  try {
    response = await fetch(url, { ...options, credentials: "omit", headers: { Authorization: `Bearer ${token()}` } });
    body = await response.text();
  } catch (cause) {
    throw new Error(cause.name === "TimeoutError" ? "berth is not answering. The page keeps trying."
      : "berth ui has ended. Start it again, and open the new link.", { cause });
  }
  if (response.headers.get("Content-Type") !== "application/json") throw new Error(body);
  if (!response.ok) throw Object.assign(new Error(), JSON.parse(body).error);
  return JSON.parse(body);
}

// call and post throw an Error with the API's code, message and hint.
export const call = (method, path, params = {}, signal = undefined) => request(urlOf(path, params), { method, signal });
export const post = (path, body = {}) => request(urlOf(path, {}), { method: "POST", body: JSON.stringify(body) });

export const socket = (path, params = {}) =>
  new WebSocket(`ws://${location.host}${urlOf(path, params)}`, ["berth", token()]);

// enter trades the link's key for the token.
export async function enter() {
  const key = new URLSearchParams(location.search).get("key");
  if (!key) return;
  history.replaceState(null, "", `/${location.hash}`);
  try {
    const admission = await request("/enter", { method: "POST", body: JSON.stringify({ key }) });
    localStorage.setItem("token", admission.token);
  } catch (error) {
    state.refusal = error; // which does not matter if this browser has the token already
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const state = {
  loaded: false,
  role: "",
  // trouble is why the page is out of date.
  trouble: null,
  // refusal is why the link did not let this browser in.
  refusal: null,
  // Each of the workspaces has the fields of its status too, once that has been read.
  workspaces: [],
  approvals: [],
  jobs: [],
  // summaries has each workspace's recent steps and processes, by id.
  summaries: new Map(),
};

// may says whether the server's token has at least a role.
const roles = ["reader", "agent", "operator", "admin"];
export const may = (role) => roles.indexOf(state.role) >= roles.indexOf(role);

export const workspaceOf = (id) => state.workspaces.find((w) => w.id === id);
export const summaryOf = (w) => state.summaries.get(w.id) ?? { recent: [], processes: [] };
export const running = (w) => summaryOf(w).processes.filter((p) => p.state !== "ended");
// After a crash, only a new sandbox could say what a lost command left behind, and looking starts none.
export const crashed = (w) => !w.live && Boolean(summaryOf(w).crashed);
export const usable = (w) => w.state === "active" || w.state === "stopped";

export const rootOf = (w) => w.repos?.[0]?.root ?? "";
export const targetOf = (w) => [...new Set((w.repos ?? []).map((r) => r.target).filter(Boolean))].join(", ");

// repoName is as much of the end of a checkout's path as tells it from the others.
export function repoName(root) {
  const others = state.workspaces.map(rootOf).filter((other) => other !== root);
  const parts = root.split("/");
  for (let n = 1; n < parts.length; n++) {
    const end = parts.slice(-n).join("/");
    if (!others.some((other) => other.endsWith(`/${end}`))) return end;
  }
  return root;
}

// nameOf has the repository, since a name is unique only there.
export const nameOf = (w) => rootOf(w) ? `${w.name} in ${repoName(rootOf(w))}` : w.name;

// argumentOf names a workspace in a command that could be run in another repository.
export const argumentOf = (w) => state.workspaces.some((o) => o.name === w.name && o.id !== w.id) ? w.id : w.name;

export function route() {
  const [, id = "", view = "", entry = ""] = location.hash.split("/");
  return { id, view, entry };
}

export const href = (...parts) => `#/${parts.join("/")}`;

export const redraw = () => dispatchEvent(new Event("redraw"));
