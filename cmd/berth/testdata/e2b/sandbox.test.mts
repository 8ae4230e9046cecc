import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { Sandbox, SandboxNotFoundError, SandboxNotRunningError, type SandboxListOpts, type SandboxOpts } from 'e2b'
import { create, patient, sh, until } from './support.mts'

const state = async (box: Sandbox) => (await box.getInfo()).state
const secondsLeft = async (box: Sandbox) => (Number((await box.getInfo()).endAt) - Date.now()) / 1000

test('a sandbox is described, paused, resumed and killed', async (t) => {
  const metadata = { 'user id': 'a&b=c %41 ü+' }
  const box = await create(t, { metadata, envs: { KEPT: 'yes' } })
  const info = await box.getInfo()
  assert.deepEqual([info.sandboxId, info.templateId, info.metadata], [box.sandboxId, 'base', metadata])
  await box.setTimeout(2000_000)
  await Sandbox.connect(box.sandboxId, patient)
  assert.ok((await secondsLeft(box)) > 1000, 'connecting does not shorten its time')

  await box.files.write('note', 'kept')
  const sleeper = await box.commands.run('sleep 600', { background: true })
  await assert.rejects(box.pause({ mode: 'full' }), /memory/)
  assert.deepEqual([await box.isRunning(), await box.pause(), await box.betaPause()], [true, true, false])
  await assert.rejects(sleeper.wait(), SandboxNotRunningError)
  await assert.rejects(box.commands.run('true'), /it is paused/)
  await assert.rejects(box.files.read('note'), /it is paused/)
  assert.deepEqual([await box.isRunning(), await state(box)], [false, 'paused'])

  await box.connect(patient)
  assert.deepEqual([await state(box), await sh(box, 'echo $KEPT $(cat note)')], ['running', 'yes kept'])
  assert.deepEqual(await box.commands.list(), [])

  const last = await box.commands.run('sleep 600', { background: true })
  assert.deepEqual([await box.kill(), await box.kill(), await box.isRunning()], [true, false, false])
  await assert.rejects(last.wait(), SandboxNotRunningError)
  await assert.rejects(box.commands.run('true'), SandboxNotRunningError)
  await assert.rejects(box.getInfo(), SandboxNotFoundError)
  await assert.rejects(Sandbox.connect(box.sandboxId), SandboxNotFoundError)
})

test('a time-out kills, or pauses', async (t) => {
  const resting = await create(t)
  await resting.setTimeout(20_000)
  await resting.pause()
  const killed = await create(t)
  await killed.setTimeout(1000)
  await until('it is killed', async () => !(await killed.isRunning()))
  await until('it has gone', () => killed.getInfo().then(() => false, (e) => e instanceof SandboxNotFoundError))

  const napping = await create(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
  assert.deepEqual((await napping.getInfo()).lifecycle, { onTimeout: 'pause', autoResume: true })
  await napping.files.write('note', 'kept')
  await napping.setTimeout(15_000)
  await until('it is paused', async () => (await state(napping)) === 'paused')
  assert.equal(await napping.files.read('note'), 'kept')
  assert.equal(await state(napping), 'running')

  await until('the time of the paused one is well over', async () => (await secondsLeft(resting)) < -2)
  assert.equal(await state(resting), 'paused')
})

test('forks and snapshots have the files, and lists find them', async (t) => {
  const metadata = { group: `${randomUUID()} 100% a+b&c=d` }
  const source = await create(t, { metadata, envs: { KEPT: 'yes' } })
  await sh(source, `echo one >note; git init -q repo; mkdir -p node_modules/dep; echo {} >package.json
    echo node_modules >.gitignore; echo dep >node_modules/dep/index.js`)
  const look = (box: Sandbox) => sh(box, 'echo $KEPT $(cat note node_modules/dep/index.js) $(ls repo/.git/HEAD)')
  const snapshot = await source.createSnapshot({ name: 'ready' })
  t.after(() => Sandbox.deleteSnapshot(snapshot.snapshotId))
  await source.files.write('note', 'two\n')

  const ids = [source.sandboxId]
  for (const fork of await source.fork({ count: 2, ...patient })) {
    if (fork instanceof Error) throw fork
    t.after(() => fork.kill())
    assert.equal(await look(fork), 'yes two dep repo/.git/HEAD')
    await fork.files.write('note', 'changed')
    ids.push(fork.sandboxId)
  }
  assert.equal(await source.files.read('note'), 'two\n')

  await Sandbox.pause(ids[1], patient)
  const pages = async (opts: SandboxListOpts) => {
    const all = []
    for (const list = Sandbox.list({ ...opts, query: { metadata, ...opts.query } }); list.hasNext; ) {
      all.push((await list.nextItems()).map((each) => ids.indexOf(each.sandboxId)))
    }
    return all
  }
  assert.deepEqual(await pages({}), [[2, 1, 0]])
  assert.deepEqual(await pages({ limit: 2, order: 'asc' }), [[0, 1], [2]])
  assert.deepEqual(await pages({ limit: 1, query: { state: ['running'] } }), [[2], [0]])
  assert.deepEqual(await pages({ query: { state: ['paused'], template: 'base' } }), [[1]])
  assert.deepEqual(await pages({ query: { template: 'shop' } }), [[]])
  assert.deepEqual(await pages({ query: { startedAfter: (await Sandbox.getInfo(ids[2])).startedAt } }), [[2]])

  const saved = await source.listSnapshots().nextItems()
  assert.deepEqual(saved, [{ snapshotId: 'ready:default', names: ['ready:default'] }])
  await source.kill()
  const revived = await create(t, { metadata: { own: 'only' } }, 'ready')
  assert.equal(await look(revived), 'yes one dep repo/.git/HEAD')
  assert.deepEqual((await revived.getInfo()).metadata, { own: 'only' })
  assert.deepEqual([await Sandbox.deleteSnapshot('ready'), await Sandbox.deleteSnapshot('ready')], [true, false])
  assert.deepEqual(await Sandbox.listSnapshots({ name: 'ready' }).nextItems(), [])
  assert.equal(await look(revived), 'yes one dep repo/.git/HEAD')
})

test("a template brings a repository's contract, and a repeated request one sandbox", async (t) => {
  const once = { idempotencyKey: randomUUID() }
  const box = await create(t, once, 'shop')
  assert.equal(await sh(box, 'echo $FROM_TEMPLATE $(cat built)'), 'yes set up')
  assert.equal(await box.files.read('/home/user/built'), 'set up\n')
  assert.equal((await create(t, once, 'shop')).sandboxId, box.sandboxId)
})

test('what is missing is an error, and makes nothing', async () => {
  const metadata = { refused: randomUUID() }
  const refusals: [SandboxOpts, RegExp][] = [
    [{ template: 'code-interpreter-v1' }, /no template or snapshot.*base, shop/],
    [{ mcp: {} }, /MCP/],
    [{ volumeMounts: { '/data': 'volume' } }, /volumes/],
    [{ lifecycle: { onTimeout: { action: 'pause', mode: 'full' } } }, /memory/],
    [{ network: { denyOut: ['192.0.2.1'] } }, /deny only/],
    [{ network: { allowOut: ['192.0.2.0/24'] } }, /range/],
    [{ network: { allowOut: ['example.com'] } }, /not approved/],
    [{ network: { egressProxy: { address: 'proxy.invalid:1080' } } }, /egressProxy/],
    [{ network: { rules: { 'example.com': [{ transform: { headers: { a: 'b' } } }] } } }, /rewrite/],
  ]
  for (const [opts, message] of refusals) await assert.rejects(Sandbox.create({ metadata, ...opts }), message)
  assert.deepEqual(await Sandbox.list({ query: { metadata } }).nextItems(), [])
})
