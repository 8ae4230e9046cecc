import { BerthError, invalid } from "./error.js";
import { type Frame, framesOf, framesType, join } from "./frames.js";
import { type Berth, routes } from "./generated/operations.js";
import type { Options, Route, Schemas } from "./types.js";

export { BerthError, type Berth };
export type { Download, Options, Schemas, Upload } from "./types.js";

export interface Connection {
  /** The URL of `berth serve`. Any but a loopback address needs https. */
  server: string;
  token: string;
  /** Replaces the global one, such as to add a proxy or a trace's headers. */
  fetch?: typeof fetch;
}

interface Call {
  route: Route;
  request: Record<string, unknown>;
  body: unknown;
  options: Options;
}

/** Returns a client, with a method for each operation. It sends nothing yet, and never repeats a request. */
export function connect(connection: Connection): Berth {
  const { protocol, hostname } = new URL(connection.server);
  if (protocol !== "https:" && !(protocol === "http:" && /^(localhost|\[::1\]|127(\.\d+){3})$/.test(hostname))) {
    throw invalid(`${connection.server} would get the token unencrypted`, "use https");
  }
  const methods = Object.entries(routes).map(([name, route]) => [name, (request = {}, ...rest: unknown[]) => {
    const body = route.body === "json" || route.body === "bytes" ? rest.shift() : undefined;
    const call = { route, request, body, options: rest[0] ?? {} };
    return route.answer === "items" ? items(connection, call) : result(connection, call);
  }]);
  return Object.fromEntries(methods);
}

async function* items(connection: Connection, call: Call): AsyncGenerator<unknown, void> {
  for await (const frame of exchange(connection, call)) {
    if ("item" in frame) yield frame.item;
  }
}

async function result(connection: Connection, call: Call): Promise<unknown> {
  const pieces: Uint8Array[] = [];
  const write = call.options.write ?? ((bytes) => void pieces.push(bytes));
  let last: unknown;
  for await (const frame of exchange(connection, call)) {
    if (frame instanceof Uint8Array) await write(frame);
    else last = frame.result;
  }
  return call.route.answer === "bytes" ? Object.assign({ data: join(pieces) }, last) : last;
}

/** Yields an answer up to its result. It always asks for frames, whose keep-alives carry a long operation through proxies. */
async function* exchange(connection: Connection, call: Call): AsyncGenerator<Frame, void> {
  const { signal, onProgress } = call.options;
  const [url, init] = encode(connection, call);
  let request_id: string | undefined;
  const lost = (cause: unknown): never => {
    signal?.throwIfAborted();
    const hint = "an idempotency key makes repeating the request safe";
    const message = "the connection to berth failed before the operation ended";
    throw new BerthError({ code: "outcome_unknown", message, hint, request_id }, { cause });
  };
  const response = await (connection.fetch ?? fetch)(url, init).catch(lost);
  request_id = response.headers.get("X-Request-Id") ?? undefined;
  if (!response.ok) throw await failureOf(response);
  if (response.headers.get("Content-Type") !== framesType || !response.body) {
    yield { result: await response.json().catch(lost) };
    return;
  }
  const frames = framesOf(response.body);
  try {
    for (;;) {
      const frame = (await frames.next().catch(lost)).value ?? lost(undefined);
      if ("error" in frame && frame.error) throw new BerthError(frame.error);
      if ("progress" in frame && frame.progress) onProgress?.(frame.progress);
      yield frame;
      if ("result" in frame) return;
    }
  } finally {
    await frames.return();
  }
}

async function failureOf(response: Response): Promise<BerthError> {
  const body: Partial<Schemas["Failure"]> | null = await response.json().catch(() => null);
  return new BerthError(body?.error?.code ? body.error : {
    code: response.status >= 500 ? "outcome_unknown" : "internal", // a gateway may have passed the request on
    message: `something other than berth answered with ${response.status}`,
    hint: "check the server's URL, and any proxy in front of it",
  });
}

/** A field that the operation does not have is sent all the same, so that the server refuses it. */
function encode({ server, token }: Connection, { route, request, body, options }: Call): [URL, RequestInit] {
  const fields = new Map(Object.entries(request).filter(([, value]) => value !== undefined && value !== null));
  const take = (name: string) => {
    const value = fields.get(name);
    fields.delete(name);
    return value;
  };
  const path = route.path.replace(/\{(\w+)\}/g, (_, name: string) => {
    const segment = String(take(name) ?? "");
    // A URL would drop these, and so name another operation.
    if (/^\.{0,2}$/.test(segment)) throw invalid(`${name} cannot be ${JSON.stringify(segment)}`);
    return encodeURIComponent(segment);
  });
  const url = new URL(server.replace(/\/+$/, "") + path);
  const headers = new Headers({ Authorization: `Bearer ${token.trim()}`, Accept: framesType });
  for (const name of route.headers) if (fields.has(name)) headers.set(name, String(take(name)));
  for (const name of route.body === "fields" ? route.query : [...fields.keys()]) {
    for (const value of [take(name) ?? []].flat()) url.searchParams.append(name, String(value));
  }
  if (options.idempotencyKey) headers.set("Idempotency-Key", options.idempotencyKey);
  if (options.requestId) headers.set("X-Request-Id", options.requestId);
  if (options.secrets) {
    const entries = Object.entries(options.secrets).map(([name, value]) => `${name}=${value}`).join("\0");
    headers.set("Berth-Env", btoa(Array.from(new TextEncoder().encode(entries), (b) => String.fromCharCode(b)).join("")));
  }
  if (route.body) headers.set("Content-Type", route.body === "bytes" ? "application/octet-stream" : "application/json");
  const content = route.body === "bytes" ? body as BodyInit
    : route.body && JSON.stringify(route.body === "json" ? body : Object.fromEntries(fields));
  const init = { method: route.method, headers, body: content, signal: options.signal, duplex: "half" };
  return [url, { ...init, redirect: "error" }];
}
