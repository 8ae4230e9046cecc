import { after, type TestContext } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox, type SandboxOpts } from 'e2b'

// A loaded machine may take long to start a Pod.
export const patient = { timeoutMs: 900_000, requestTimeoutMs: 300_000 }

// create makes a sandbox that is killed when the test ends.
export async function create(t: TestContext, opts: SandboxOpts = {}, template = 'base') {
  const box = await Sandbox.create(template, { ...patient, ...opts })
  t.after(() => Sandbox.kill(box.sandboxId, patient))
  return box
}

// shared makes a sandbox for all the tests of a file.
export async function shared(opts: SandboxOpts = {}) {
  const box = await Sandbox.create({ ...patient, ...opts })
  after(() => box.kill())
  return box
}

export async function sh(box: Sandbox, script: string) {
  return (await box.commands.run(script)).stdout.trim()
}

export async function until(what: string, holds: () => unknown) {
  for (const deadline = Date.now() + 120_000; !(await holds()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`)
  }
}
