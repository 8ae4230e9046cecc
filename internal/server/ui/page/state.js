// What the server last said, and where in the page the user is.

const token = new URLSearchParams(location.search).get("token");

const urlOf = (path, params) => `/api/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(params)}`;

async function request(url, options) {
  const response = await fetch(url, { ...options, credentials: "omit", headers: { Authorization: `Bearer ${token}` } })
    .catch(() => { throw new Error("berth ui is not answering. Start it again, and open the new URL."); });
  if (response.headers.get("Content-Type") !== "application/json") throw new Error(await response.text());
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(), body.error);
  return body;
}

// call and post throw an Error with the API's code, message and hint.
export const call = (method, path, params = {}, signal = undefined) => request(urlOf(path, params), { method, signal });
export const post = (path, body = {}) => request(urlOf(path, {}), { method: "POST", body: JSON.stringify(body) });

export const socket = (path, params = {}) => new WebSocket(`ws://${location.host}${urlOf(path, params)}`, ["berth", token]);

// may says whether the server's token has at least a role.
const roles = ["reader", "agent", "operator"];
export const may = (role) => roles.indexOf(state.role) >= roles.indexOf(role);

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const state = {
  loaded: false,
  role: "operator",
  // trouble is why the page is out of date.
  trouble: null,
  workspaces: [],
  approvals: [],
  // summaries has each workspace's recent steps, size and processes, by id.
  summaries: new Map(),
};

export const summaryOf = (workspace) => state.summaries.get(workspace.id) ?? { recent: [], processes: [] };
export const running = (workspace) => summaryOf(workspace).processes.filter((p) => p.state !== "ended");

export function route() {
  const [, id = "", view = "", entry = ""] = location.hash.split("/");
  return { id, view, entry };
}

export const href = (...parts) => `#/${parts.join("/")}`;

export const redraw = () => dispatchEvent(new Event("redraw"));

// stale holds the workspaces whose summaries are to be read again, and reading
// those for which that is under way. Most of the browser's six connections stay
// free for what the user asks for.
const stale = new Set();
const reading = new Set();
const mostReading = 2;

function readSummaries() {
  for (const id of stale.has(route().id) ? [route().id, ...stale] : [...stale]) {
    if (reading.size >= mostReading || document.hidden) return;
    if (!reading.has(id)) readSummary(id);
  }
}

async function readSummary(id) {
  stale.delete(id);
  const workspace = state.workspaces.find((w) => w.id === id);
  if (!workspace) return;
  reading.add(id);
  const old = summaryOf(workspace);
  // A merge changes the size without adding a step.
  const measured = old.size && old.version === workspace.version ? old.recent.at(-1).id : "";
  try {
    const { live, recent, processes, size = old.size } = await call("GET", ["workspaces", id], { measured });
    state.summaries.set(id, { ...summaryOf(workspace), error: undefined, live, size, recent: recent ?? [], processes: processes ?? [], version: workspace.version });
  } catch (error) {
    state.summaries.set(id, { ...old, error });
  }
  reading.delete(id);
  redraw();
  readSummaries();
}

async function readOverview(changed) {
  const { workspaces, approvals } = await call("GET", ["overview"]);
  const before = new Map(state.workspaces.map((w) => [w.id, w]));
  Object.assign(state, { loaded: true, trouble: null, workspaces: workspaces ?? [], approvals: approvals ?? [] });
  for (const w of state.workspaces) {
    const old = before.get(w.id);
    if (changed.includes(w.id) || old?.version !== w.version || old.live !== w.live || summaryOf(w).error) stale.add(w.id);
    before.delete(w.id);
  }
  for (const gone of before.keys()) state.summaries.delete(gone);
  readSummaries();
}

// follow keeps the state up to date for as long as the page is open.
export async function follow() {
  for (let after = 0, changed = []; ;) {
    try {
      await readOverview(changed);
      redraw();
      const next = await call("GET", ["changes"], { after });
      [after, changed] = [next.after, next.workspaces ?? []];
    } catch (error) {
      state.trouble = error;
      redraw();
      await pause(2000);
    }
  }
}

// scan notices edits that no step made, such as an editor's: often in the open
// workspace, and in turn in the others that are awake.
export async function scan() {
  for (let turn = 0; ; turn++) {
    await pause(3000);
    const open = state.workspaces.find((w) => w.id === route().id);
    const others = state.workspaces.filter((w) => w !== open && summaryOf(w).live);
    for (const w of [open, others[turn % others.length]]) {
      if (document.hidden || !["active", "stopped"].includes(w?.state) || running(w).some((p) => !p.background)) continue;
      // A failure only leaves the card as of the last step.
      const now = await call("GET", ["workspaces", w.id, "present"], {}, AbortSignal.timeout(30_000)).catch(() => null);
      if (!now || !state.summaries.has(w.id)) continue;
      state.summaries.set(w.id, { ...summaryOf(w), ...now });
      redraw();
    }
  }
}

addEventListener("visibilitychange", readSummaries);
