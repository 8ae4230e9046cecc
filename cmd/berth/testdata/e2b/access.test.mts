import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { get } from 'node:http'
import { text } from 'node:stream/consumers'
import { test } from 'node:test'
import { AuthenticationError, Sandbox, SandboxNotFoundError } from 'e2b'
import { create, patient, sh, shared, until } from './support.mts'

const metadata = { suite: 'access' }
const box = await shared({ metadata })
const berth = (...args: string[]) => execFileSync('berth', args, { encoding: 'utf8', stdio: 'pipe' }).trim()

test('another tenant finds nothing', async () => {
  const stranger = { apiKey: process.env.STRANGER_KEY }
  assert.deepEqual(await Sandbox.list(stranger).nextItems(), [])
  for (const call of [Sandbox.getInfo, Sandbox.connect, Sandbox.pause, Sandbox.fork, Sandbox.createSnapshot]) {
    await assert.rejects((call as typeof Sandbox.getInfo).call(Sandbox, box.sandboxId, stranger), SandboxNotFoundError)
  }
  assert.deepEqual([await Sandbox.kill(box.sandboxId, stranger), await box.isRunning()], [false, true])
  await assert.rejects(Sandbox.create({ apiKey: 'berth_wrong' }), AuthenticationError)
})

test('a reader only looks', async () => {
  const reader = { apiKey: process.env.READER_KEY }
  const [listed] = await Sandbox.list({ ...reader, query: { metadata } }).nextItems()
  assert.ok(box.sandboxId.startsWith(listed.sandboxId))
  assert.deepEqual((await Sandbox.getInfo(listed.sandboxId, reader)).metadata, metadata)
  await assert.rejects(Sandbox.create(reader), /needs the agent role/)
  await assert.rejects(Sandbox.connect(box.sandboxId, reader), /needs the agent role/)
  await assert.rejects(Sandbox.kill(box.sandboxId, reader), /needs the agent role/)
})

test('an access token ends with the token that got it', async () => {
  const apiKey = berth('token', 'create', 'brief', '--role', 'agent')
  const guest = await Sandbox.connect(box.sandboxId, { apiKey, ...patient })
  await guest.files.write('note', 'text')
  const url = await guest.downloadUrl('note')
  assert.equal((await fetch(url)).status, 200)
  const stream = await guest.commands.run('sleep 600', { background: true, timeoutMs: 60_000 })

  berth('token', 'revoke', 'brief')
  berth('token', 'create', 'brief', '--role', 'agent')
  await assert.rejects(stream.wait(), AuthenticationError)
  await assert.rejects(guest.commands.run('true'), AuthenticationError)
  await assert.rejects(guest.files.read('note'), AuthenticationError)
  assert.equal((await fetch(url)).status, 401)
  assert.equal(await box.commands.kill(stream.pid), true)
})

// visit goes to both replicas by address, since not every resolver knows the names under .localhost.
async function visit(host: string, headers = {}) {
  const at = (url?: string) =>
    new Promise<string>((resolve, reject) => {
      get(`${url}/files`, { headers: { ...headers, host } }, (answer) =>
        resolve(text(answer).then((body) => (answer.statusCode === 200 ? body : `${answer.statusCode}`))),
      ).on('error', reject)
    })
  const [one, other] = await Promise.all([at(process.env.E2B_API_URL), at(process.env.E2B_SANDBOX_URL)])
  return one === other ? one : `${one} or ${other}`
}

async function serve(on: Sandbox, page: string, headers = {}) {
  await on.files.write('files', page)
  await on.commands.run('busybox httpd -f -p 8123 || python3 -m http.server 8123', { background: true, timeoutMs: 0 })
  await until('it answers', async () => (await visit(on.getHost(8123), headers)) === page)
}

test("a port's host needs the whole id, or the traffic token", async (t) => {
  const apiKey = berth('token', 'create', 'host', '--role', 'agent')
  const open = await create(t, { apiKey })
  await serve(open, 'public')
  const { sandboxId: short } = await Sandbox.getInfo(open.sandboxId, { apiKey: process.env.READER_KEY })
  assert.equal(await visit(open.getHost(8123).replace(open.sandboxId, short)), '403')
  const headers = { Authorization: `Bearer ${process.env.READER_KEY}` }
  const known = await (await fetch(`${process.env.E2B_API_URL}/v1/workspaces/${short}`, { headers })).text()
  assert.ok(known.includes(short) && !known.includes(open.sandboxId))
  berth('token', 'revoke', 'host')
  assert.equal(await visit(open.getHost(8123)), '403')

  const closed = await create(t, { network: { allowPublicTraffic: false } })
  const pass = { 'e2b-traffic-access-token': closed.trafficAccessToken }
  await serve(closed, 'private', pass)
  assert.deepEqual([await visit(closed.getHost(8123)), await visit(open.getHost(8123), pass)], ['403', '403'])
  const direct = (token: string) =>
    fetch(`${process.env.E2B_API_URL}/files`, {
      headers: { 'E2b-Sandbox-Id': closed.sandboxId, 'E2b-Sandbox-Port': '8123', 'X-Access-Token': token },
    })
  assert.equal(await (await direct(closed['envdAccessToken']!)).text(), 'private')
  assert.equal((await direct(closed.trafficAccessToken!)).status, 401)
  await closed.pause()
  assert.deepEqual([await visit(closed.getHost(8123), pass), (await closed.getInfo()).state], ['502', 'paused'])
})

// reaches asks berth's proxy for one of the test's own servers.
async function reaches(from: Sandbox) {
  const ask = async (host?: string) =>
    / 200 /.test(await sh(from, `exec 3<>/dev/tcp/127.0.0.1/\${HTTP_PROXY##*:}
      printf 'CONNECT ${host} HTTP/1.1\\r\\nHost: ${host}\\r\\n\\r\\n' >&3; head -n 1 <&3`))
  return { open: await ask(process.env.OPEN_HOST), approved: await ask(process.env.APPROVED_HOST) }
}

test("the network is narrowed, and widened within the operator's bounds", async (t) => {
  assert.deepEqual(await reaches(box), { open: true, approved: false })
  const closed = await create(t, { allowInternetAccess: false })
  assert.deepEqual(await reaches(closed), { open: false, approved: false })
  const network = { allowOut: [process.env.APPROVED_HOST!], denyOut: ['0.0.0.0/0'] }
  await closed.updateNetwork(network)
  await assert.rejects(closed.updateNetwork({ allowOut: ['example.com'] }), /not approved/)
  assert.deepEqual(await reaches(closed), { open: false, approved: true })
  assert.deepEqual((await closed.getInfo()).network?.allowOut, network.allowOut)
  await closed.updateNetwork({})
  assert.deepEqual(await reaches(closed), { open: true, approved: false })
})
