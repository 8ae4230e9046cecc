import assert from 'node:assert/strict'
import { test } from 'node:test'
import { CommandExitError, InvalidArgumentError, NotFoundError, TimeoutError } from 'e2b'
import { sh, shared, until } from './support.mts'

const box = await shared({ envs: { EVERY: 'sandbox', BOTH: 'sandbox' } })
const running = async (pid: number) => (await box.commands.list()).some((p) => p.pid === pid)
const bytes = (text: string) => new TextEncoder().encode(text)

test('run gives the streams apart, and the exit code', async () => {
  let seen = ''
  const result = await box.commands.run('echo é; echo err >&2', { onStdout: (text) => void (seen += text) })
  assert.deepEqual([result.stdout, result.stderr, result.exitCode, seen], ['é\n', 'err\n', 0, 'é\n'])
  await assert.rejects(box.commands.run('echo why >&2; exit 3'), { exitCode: 3, stderr: 'why\n' })
})

test('run starts in /home/user, with the variables', async () => {
  assert.equal(await sh(box, 'pwd; echo ~ $E2B_SANDBOX_ID'), `/home/user\n/home/user ${box.sandboxId}`)
  await box.files.makeDir('sub')
  const opts = { cwd: 'sub', envs: { BOTH: 'own' }, user: 'user' }
  const { stdout } = await box.commands.run('echo $PWD $EVERY $BOTH', opts)
  assert.equal(stdout, '/home/user/sub sandbox own\n')
  await assert.rejects(box.commands.run('true', { cwd: '/nowhere' }), InvalidArgumentError)
})

test('a profile is read, and loses nothing of PATH', async (t) => {
  await box.files.write('.profile', 'PATH=/added:/usr/bin:/bin')
  t.after(() => box.files.remove('.profile'))
  const envs = { PATH: "/tool's dir:/other:/usr/bin" }
  const want = "/tool's dir:/other:/added:/usr/bin:/bin"
  assert.equal((await box.commands.run('echo "$PATH"', { envs })).stdout, `${want}\n`)
  let screen = ''
  const shell = await box.pty.create({ cols: 80, rows: 24, envs, onData: (data) => void (screen += Buffer.from(data)) })
  await box.pty.sendInput(shell.pid, bytes('echo "<$PATH>"; exit\n'))
  await shell.wait()
  assert.ok(screen.includes(`<${want}>`), screen)
})

test('there is no root', async () => {
  await assert.rejects(box.commands.run('touch by-root', { user: 'root' }), /no root/)
  await assert.rejects(box.files.write('by-root', '', { user: 'root' }), /no root/)
  assert.equal(await box.files.exists('by-root'), false)
})

test('a long output arrives whole', async () => {
  const { stdout } = await box.commands.run('seq 600000')
  assert.ok(stdout === Array.from({ length: 600_000 }, (_, i) => `${i + 1}\n`).join(''))
})

test('run returns when the command leaves something behind', async () => {
  const pid = await sh(box, 'sleep 600 >/dev/null 2>&1 & echo $!')
  await box.commands.run(`kill ${pid}`)
})

test('a time-out ends the command', async () => {
  const slow = await box.commands.run('sleep 600', { background: true, timeoutMs: 5000 })
  await assert.rejects(slow.wait(), TimeoutError)
  await until('it has ended', async () => !(await running(slow.pid)))
})

test('a background command is listed, and killed by its pid', async () => {
  const p = await box.commands.run('echo $$; sleep 600', { background: true })
  await until('it has said its pid', () => p.stdout === `${p.pid}\n`)
  const listed = (await box.commands.list()).find((each) => each.pid === p.pid)
  assert.deepEqual([listed?.args, listed?.cwd], [['-l', '-c', 'echo $$; sleep 600'], '/home/user'])
  assert.equal(await box.commands.kill(p.pid), true)
  await assert.rejects(p.wait(), CommandExitError)
  assert.equal(await p.kill(), false)
  await assert.rejects(box.commands.connect(p.pid), NotFoundError)
})

test('a command outlives its connection, and takes input', async () => {
  const first = await box.commands.run('cat; echo end', { background: true, stdin: true })
  await first.sendStdin('one\n')
  await until('it has echoed', () => first.stdout === 'one\n')
  await first.disconnect()
  const second = await box.commands.connect(first.pid)
  await box.commands.sendStdin(first.pid, bytes('two\n'))
  const input = box.commands.streamInput(first.pid)
  await input.send('three\n')
  await until('the stream is read while it is open', () => second.stdout?.includes('three'))
  await input.send('four\n')
  await input.close()
  await box.commands.closeStdin(first.pid)
  assert.equal((await second.wait()).stdout, 'two\nthree\nfour\nend\n')
})

test('input that would be dropped is refused', async () => {
  const p = await box.commands.run('sleep 600', { background: true })
  await assert.rejects(p.sendStdin('lost'))
  await p.kill()
  await assert.rejects(box.commands.streamInput(p.pid).close(), NotFoundError)
})

test('a terminal is resized, left and joined again', async () => {
  let screen = ''
  const onData = (data: Uint8Array) => void (screen += Buffer.from(data).toString())
  const first = await box.pty.create({ cols: 80, rows: 24, envs: { WHO: 'me' }, onData })
  await box.pty.sendInput(first.pid, bytes('echo $WHO $TERM $(stty size)\n'))
  await until('it has answered', () => screen.includes('me xterm-256color 24 80'))
  await box.pty.resize(first.pid, { cols: 100, rows: 30 })
  await first.disconnect()
  const second = await box.pty.connect(first.pid, { onData })
  const input = box.pty.streamInput(first.pid)
  await input.send(bytes('stty size; exit 0\n'))
  await input.close()
  assert.equal((await second.wait()).exitCode, 0)
  assert.match(screen, /30 100/)

  const doomed = await box.pty.create({ cols: 80, rows: 24, onData })
  assert.equal(await box.pty.kill(doomed.pid), true)
  await assert.rejects(doomed.wait(), CommandExitError)
  assert.equal(await box.pty.kill(doomed.pid), false)
})

test('metrics show what the commands use', async () => {
  const busy = await box.commands.run('while :; do :; done', { background: true })
  await until('it shows', async () => (await box.getMetrics())[0].cpuUsedPct > 0)
  const [now] = await box.getMetrics({ start: new Date(0), end: new Date(Date.now() + 60_000) })
  assert.ok(now.cpuCount > 0 && 0 < now.memUsed && now.memUsed < now.memTotal && now.diskUsed < now.diskTotal)
  await assert.rejects(box.getMetrics({ end: new Date(1000_000) }), /no history/)
  await busy.kill()
})

test('git works on a repository in the home', async () => {
  const repo = '/home/user/repo'
  await box.git.init(repo, { initialBranch: 'main' })
  await box.git.configureUser('Test', 'test@example.com')
  await box.files.write(`${repo}/a.txt`, 'a')
  await box.git.add(repo)
  await box.git.commit(repo, 'first')
  await box.git.createBranch(repo, 'side')
  const status = await box.git.status(repo)
  assert.deepEqual([status.currentBranch, status.isClean], ['side', true])
  await box.files.write(`${repo}/.git/info/exclude`, 'ignored\n')
  assert.equal(await box.files.read(`${repo}/.git/HEAD`), 'ref: refs/heads/side\n')
  await box.files.remove(repo)
  assert.equal(await box.files.exists(repo), false)
})
