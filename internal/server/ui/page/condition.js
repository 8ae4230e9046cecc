// How a workspace stands, in words. Each condition is its text and its tone.

import { few, oneLine } from "./dom.js";
import { state, targetOf, usable } from "./state.js";

const agentTones = { waiting: "warn", done: "good", working: "busy" };

export const asks = (w) => state.approvals.some((a) => a.workspace === w.id);

// attention is what the workspace's agent is doing, if it has one.
export function attention(w) {
  if (asks(w)) return ["asks for approval", "warn"];
  if (!w.agent) return null;
  const { state: now, exit_code: code } = w.agent;
  if (now !== "exited") return [now, agentTones[now] ?? "idle"];
  if (w.state === "stopped") return ["exited", "idle"];
  if (code === undefined) return ["agent lost", "bad"];
  return code ? [`exited ${code}`, "bad"] : ["exited", "idle"];
}

export function health(w) {
  if (w.problem) return ["broken", "bad"];
  if (!usable(w)) return [{ provisioning: "being made", cleaning: "being removed" }[w.state] ?? w.state, "busy"];
  if (w.preparing) return ["preparing", "busy"];
  if (w.ready) return w.state === "stopped" ? ["stopped", "idle"] : ["ready", "good"];
  if (!w.readiness) return ["not proven", "idle"];
  return [w.readiness.outcome === "data_skew" ? "data skew" : "not ready", "bad"];
}

// failure says which steps of a proof or a validation failed, as an error would.
export function failure({ steps }) {
  const failed = steps.filter((s) => s.exit_code);
  const words = (s) => `${s.phase.replace("_", " ")} “${oneLine(s.name || s.command)}” ${s.summary}`;
  return { message: failed.map(words).join("; "), hint: failed[0]?.hint, output: failed[0]?.output };
}

// faultOf says why a workspace is not ready, or is null.
export function faultOf(w) {
  if (w.problem) return w.problem;
  return health(w)[1] === "bad" ? failure(w.readiness) : null;
}

// signals say what stands between the work and its target.
export function signals(w) {
  if (w.landed) return [["merged", "good"]];
  const validation = { passed: ["validated", "good"], failed: ["validation failed", "bad"] }[w.validation];
  const others = (w.conflicts ?? []).map((c) => c.with);
  return [
    w.behind > 0 && [`${w.behind} behind ${targetOf(w)}`, "idle"],
    others.length > 0 && [`conflicts with ${few(others, 2)}`, "warn"],
    validation ?? (w.validation && w.changes.files > 0 && ["not validated", "idle"]),
  ].filter(Boolean);
}

export const hasWork = (w) => !w.landed && (w.changes?.files > 0 || w.ahead > 0);
