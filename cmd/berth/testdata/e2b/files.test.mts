import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'
import { FileNotFoundError, InvalidArgumentError, type FilesystemEvent } from 'e2b'
import { sh, shared, until } from './support.mts'

const box = await shared()
const { files } = box

for (const dir of ['/home/user/work', '/tmp/work']) {
  test(`files in ${dir} are written and read in every form`, async () => {
    const written = await files.write(`${dir}/deep/a.txt`, 'é')
    assert.deepEqual([written.path, written.name, written.type], [`${dir}/deep/a.txt`, 'a.txt', 'file'])
    assert.equal(await sh(box, `cat ${dir}/deep/a.txt`), 'é')
    const noise = randomBytes(300_000)
    await files.write(`${dir}/noise`, new Blob([noise]).stream())
    assert.ok(noise.equals(await files.read(`${dir}/noise`, { format: 'bytes' })))
    assert.ok(noise.equals(await new Response(await files.read(`${dir}/noise`, { format: 'stream' })).bytes()))
    await files.write(`${dir}/zipped`, 'small', { gzip: true })
    assert.equal(await (await files.read(`${dir}/zipped`, { format: 'blob', gzip: true })).text(), 'small')
    const odd = `${dir}/a "b" %20 ü`
    await files.writeFiles([{ path: `${dir}/empty`, data: '' }, { path: odd, data: 'odd' }])
    assert.deepEqual([await files.read(`${dir}/empty`), await files.read(odd)], ['', 'odd'])
    await assert.rejects(files.read(`${dir}/none`), FileNotFoundError)
    await assert.rejects(files.read(dir), InvalidArgumentError)
    await assert.rejects(files.write(dir, ''), InvalidArgumentError)
  })

  test(`an upload to ${dir} that breaks off changes nothing`, async () => {
    await files.write(`${dir}/kept`, 'old')
    const url = await box.uploadUrl(`${dir}/kept`)
    const body = '--x\r\nContent-Disposition: form-data; name="file"; filename="kept"\r\n\r\nhalf of the new'
    const headers = { 'Content-Type': 'multipart/form-data; boundary=x' }
    assert.equal((await fetch(url, { method: 'POST', body, headers })).status, 400)
    assert.equal(await files.read(`${dir}/kept`), 'old')
  })

  test(`entries in ${dir} are made, listed, moved and removed`, async () => {
    const top = `${dir}/tree`
    assert.deepEqual([await files.makeDir(`${top}/a/b`), await files.makeDir(`${top}/a/b`)], [true, false])
    await sh(box, `cd ${top}; printf 12345 >a/f; chmod 640 a/f; ln -s ${top}/a link; ln -s f a/to-f`)
    await assert.rejects(files.makeDir(`${top}/a/f`), InvalidArgumentError)
    const listed = async (depth: number) =>
      (await files.list(top, { depth })).map((e) => `${e.type} ${e.path.slice(top.length)}`)
    assert.deepEqual(await listed(1), ['dir /a', 'symlink /link'])
    assert.deepEqual(await listed(2), ['dir /a', 'dir /a/b', 'file /a/f', 'symlink /a/to-f', 'symlink /link'])
    const info = await files.getInfo(`${top}/a/f`)
    assert.deepEqual([info.name, info.size, info.mode, info.permissions], ['f', 5, 0o640, '-rw-r-----'])
    assert.ok(Math.abs(Number(info.modifiedTime) - Date.now()) < 600_000)
    assert.equal((await files.getInfo(`${top}/link`)).symlinkTarget, `${top}/a`)

    await files.write(`${top}/link/to-f`, 'through')
    assert.deepEqual([await files.read(`${top}/a/f`), (await files.getInfo(`${top}/a/f`)).mode], ['through', 0o640])
    await files.remove(`${top}/link`)
    assert.equal((await files.rename(`${top}/a/f`, `${top}/new/g`)).path, `${top}/new/g`)
    assert.deepEqual([await files.exists(`${top}/a/f`), await files.exists(`${top}/new/g`)], [false, true])
    await assert.rejects(files.rename(`${top}/none`, `${top}/x`), FileNotFoundError)
    await assert.rejects(files.list(`${top}/none`), FileNotFoundError)
    await files.remove(top)
    await files.remove(top)
    await assert.rejects(files.getInfo(top), FileNotFoundError)
  })

  test(`${dir} is watched`, async () => {
    const top = `${dir}/watched`
    await files.makeDir(top)
    const events: FilesystemEvent[] = []
    const heard = (text: string) => until(text, () => events.some((e) => `${e.type} ${e.name}` === text))
    const watch = await files.watchDir(top, (e) => void events.push(e), { recursive: true, includeEntry: true })
    await files.write(`${top}/a`, 'text')
    await heard('write a')
    assert.deepEqual(events.map((e) => [e.type, e.entry?.path]), [['create', `${top}/a`], ['write', `${top}/a`]])
    await sh(box, `cd ${top}; mkdir -p d/e; touch d/e/f; chmod +x a; mv a b; rm b`)
    for (const event of ['create d/e/f', 'chmod a', 'rename a', 'remove b']) await heard(event)
    await watch.stop()
    await assert.rejects(files.watchDir(`${top}/none`, () => {}), FileNotFoundError)
  })
}

test('a relative path starts in the home', async () => {
  assert.equal((await files.write('~/tilde', '1')).path, '/home/user/tilde')
  assert.equal(await files.read('tilde'), '1')
  await files.rename('tilde', '/tmp/moved')
  assert.deepEqual([await files.exists('tilde'), await files.read('/tmp/moved')], [false, '1'])
})

test('the rest of the sandbox is as a command finds it', async () => {
  assert.equal((await files.read('/etc/passwd')).trim(), await sh(box, 'cat /etc/passwd'))
  assert.equal(await files.exists(`${process.env.BERTH_HOME}/config.toml`), false)
  if (await sh(box, 'touch /etc/probe 2>/dev/null && echo writable; true')) await files.write('/etc/new', '')
  else await assert.rejects(files.write('/etc/new', ''), /permission denied/)
  await assert.rejects(files.read('/dev/zero'), InvalidArgumentError)
  await assert.rejects(files.remove('/home/user'), InvalidArgumentError)
  await assert.rejects(files.watchDir('/etc', () => {}), /berth has no way to watch/)
  await assert.rejects(files.write('tagged', '', { metadata: { a: 'b' } }), /berth has no metadata/)
})

test('a signed URL is good for one path, one way and its time', async () => {
  const form = new FormData()
  form.append('file', new Blob(['<script>']), 'elsewhere')
  const upload = await box.uploadUrl('signed.html', { useSignatureExpiration: 600 })
  assert.equal((await fetch(upload, { method: 'POST', body: form })).status, 200)
  assert.equal(await files.exists('elsewhere'), false)
  const download = await box.downloadUrl('signed.html')
  const got = await fetch(download)
  assert.deepEqual([await got.text(), got.headers.get('content-type')], ['<script>', 'application/octet-stream'])
  for (const refused of [
    fetch(upload),
    fetch(download, { method: 'POST', body: form }),
    fetch(download.replace('signed.html', 'tilde')),
    fetch(download.replace(/&signature=.*/, '')),
    fetch(await box.downloadUrl('signed.html', { useSignatureExpiration: -5 })),
  ]) {
    assert.equal((await refused).status, 401)
  }
})
