// .ci/typescript.sh runs this against a real server, with the packed client.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { BerthError, connect, type Schemas } from "berth-client";

const connection = { server: process.env.BERTH_SERVER!, token: process.env.BERTH_TOKEN! };
const berth = connect(connection);
const create = async (name: string) => (await berth.createWorkspace({ dir: "shop", name })).id;

test("progress comes before the result, and a name finds the workspace", async () => {
  const progress: Schemas["Progress"][] = [];
  const made = await berth.createWorkspace({ dir: "shop", name: "named" }, { onProgress: (p) => progress.push(p) });
  assert.ok(made.ready && progress.some((p) => p.message.includes("test -f README")));
  assert.equal((await berth.getWorkspace({ workspace: "named", in: "shop" })).id, made.id);
  assert.ok((await berth.listWorkspaces()).workspaces?.some((w) => w.id === made.id));
});

test("any bytes go up and come down", async () => {
  const workspace = await create("bytes"), path = "a b/ü&#?.bin", data = randomBytes(3 << 20);
  await berth.writeFile({ workspace, path }, new Blob([data]).stream());
  assert.ok(data.equals((await berth.readFile({ workspace, path })).data));
  let size = 0;
  const file = await berth.readFile({ workspace, path }, { write: (bytes) => void (size += bytes.length) });
  assert.deepEqual([size, file.size, file.data.length], [data.length, data.length, 0]);

  await berth.writeFile({ workspace, path: "one" }, "1\n");
  await berth.writeFile({ workspace, path: "two" }, "2\n");
  const diff = await berth.diffWorkspace({ workspace, paths: ["one", "two"] });
  assert.deepEqual(diff.files?.map((f) => f.path), ["one", "two"]);
  await berth.attachArtifacts({ workspace }, [{ name: "report", uri: "https://example.com/report" }]);
  assert.equal((await berth.getWorkspace({ workspace })).artifacts?.[0]?.name, "report");
});

test("a key runs a request once, and a stream can be left", async () => {
  const workspace = await create("once"), request = { workspace, argv: ["sleep", "600"] };
  const first = await berth.startProcess(request, { idempotencyKey: "key" });
  assert.equal((await berth.startProcess(request, { idempotencyKey: "key" })).handle, first.handle);
  for await (const event of berth.listEvents({ workspace, follow: true })) {
    if (event.attrs?.handle === first.handle) break;
  }
  const stop = new AbortController();
  const following = berth.listEvents({ workspace, follow: true }, { signal: stop.signal });
  await assert.rejects(async () => { for await (const _ of following) stop.abort(); }, { name: "AbortError" });
  assert.equal((await berth.killProcess({ workspace, handle: first.handle })).state, "ended");
});

test("a failure has a code and a request's id", async () => {
  await assert.rejects(berth.getWorkspace({ workspace: "absent" }, { requestId: "mine" }),
    (error) => error instanceof BerthError && error.code === "not_found" && error.requestId === "mine");
  await assert.rejects(connect({ ...connection, token: "wrong" }).listWorkspaces(), { code: "unauthorized", requestId: /./ });
  await assert.rejects(berth.forgetWorkspace({ workspace: ".." }), { code: "invalid" });
  assert.throws(() => connect({ ...connection, server: "http://berth.example.com" }), { code: "invalid" });
});

test("the compiler and the server refuse the same mistakes", async () => {
  // @ts-expect-error: there is no such field
  await assert.rejects(berth.createWorkspace({ dir: "shop", name: "x", brunch: "y" }), { code: "invalid" });
  // @ts-expect-error: it is a number
  await assert.rejects(berth.listWorkspaces({ limit: "many" }), { code: "invalid" });
  // @ts-expect-error: the workspace is missing
  await assert.rejects(berth.stopWorkspace({}), { code: "invalid" });
  const w = await berth.getWorkspace({ workspace: await create("typed") });
  // @ts-expect-error: only a request for the status gets this
  assert.throws(() => w.changes.files);
});

test("an answer is read in any pieces, and one that is cut short is no success", async () => {
  const workspace = await create("pieces");
  const relaying = (keep: (size: number) => number) => connect({ ...connection, fetch: async (...request) => {
    const response = await fetch(...request), whole = new Uint8Array(await response.arrayBuffer());
    return new Response(new ReadableStream({ start(out) {
      for (const byte of whole.subarray(0, keep(whole.length))) out.enqueue(Uint8Array.of(byte));
      out.close();
    } }), response);
  } });
  const request = { workspace, path: "README" };
  assert.equal(new TextDecoder().decode((await relaying((size) => size).readFile(request)).data), "hello\n");
  await assert.rejects(relaying((size) => size - 5).readFile(request), { code: "outcome_unknown" });
});
