// Uses the sandbox service through E2B's own client, as TestE2BClient has set it up.
// The template "base" has bash, a few tools and /agent. Its command's pid is in /command.pid. Its users are root and ada.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import http from 'node:http'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'

import { Sandbox, Template } from 'e2b'

const gateway = new URL(process.env.E2B_API_URL)
const [otherKey] = process.argv.slice(2)
const hour = 3_600_000

const create = (options) => Sandbox.create({ timeoutMs: hour, ...options })
const output = async (sandbox, command, options) => (await sandbox.commands.run(command, options)).stdout
const fails = (promise, name, message = /./) => assert.rejects(promise, { name, message })
const ids = (sandboxes) => sandboxes.map((s) => s.sandboxId)

async function until(what, holds) {
  for (const deadline = Date.now() + 120_000; !(await holds()); await sleep(20)) {
    assert(Date.now() < deadline, `still waiting until ${what}`)
  }
}

// allot calls Allot's own API, for what E2B's cannot do or see.
async function allot(sandbox, path = '', body) {
  const response = await fetch(new URL(`/v1/sandboxes/${sandbox.sandboxId}${path}`, gateway), {
    method: body ? 'POST' : 'GET',
    headers: { Authorization: `Bearer ${process.env.E2B_API_KEY}` },
    body: JSON.stringify(body),
  })
  const answer = await response.json()
  assert(response.ok, answer.message)
  return answer
}

// call reaches a host name at the gateway, as a browser does for any name under localhost.
const call = (host, path, headers) =>
  http.get({ host: gateway.hostname, port: gateway.port, path, agent: false, headers: { Host: `${host}:${gateway.port}`, ...headers } })

async function visit(host, path, headers) {
  const [response] = await once(call(host, path, headers), 'response')
  return { status: response.statusCode, text: Buffer.concat(await response.toArray()).toString() }
}

// rpc makes a call that only the Python client has.
async function rpc(sandbox, procedure, message) {
  const response = await fetch(new URL(procedure, gateway), {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', 'E2b-Sandbox-Id': sandbox.sandboxId, 'X-Access-Token': sandbox.envdAccessToken },
    body: JSON.stringify(message),
  })
  return response.json()
}

const box = await create({ envs: { GREETING: 'hello', PLACE: 'sandbox' }, metadata: { owner: 'ada & co', step: '1=2' } })
after(() => box.kill())

test('create, get and list', async () => {
  const info = await box.getInfo()
  assert.deepEqual([info.templateId, info.state, info.metadata], ['base', 'running', { owner: 'ada & co', step: '1=2' }])
  assert.equal(Math.round((info.endAt - info.startedAt) / hour), 1)
  assert(await box.isRunning())
  assert.deepEqual(ids(await Sandbox.list({ query: { metadata: info.metadata, state: ['running'] } }).nextItems()), [box.sandboxId])
  assert.deepEqual(await Sandbox.list({ query: { metadata: { owner: 'ada' } } }).nextItems(), [])
  assert.deepEqual([await Template.exists('base'), await Template.exists('other')], [true, false])
  await fails(Sandbox.create('other'), 'SandboxError', /404.*other/)
})

test('keys', async () => {
  await fails(create({ apiKey: 'the-token-of-nobody' }), 'AuthenticationError')
  await fails(Sandbox.connect(box.sandboxId, { apiKey: otherKey }), 'SandboxNotFoundError')
  assert.equal(await Sandbox.kill(box.sandboxId, { apiKey: otherKey }), false)
  assert.deepEqual(await Sandbox.list({ apiKey: otherKey }).nextItems(), [])
  const stranger = new Sandbox({ sandboxId: box.sandboxId, envdVersion: '0.6.4', envdAccessToken: 'wrong' })
  await fails(stranger.commands.run('true'), 'AuthenticationError')
  await fails(stranger.files.list('/'), 'AuthenticationError')
  await fails(stranger.files.read('/etc/passwd'), 'AuthenticationError')
})

test('what is not there says so', async () => {
  await fails(box.getMetrics(), 'SandboxError', /501: unimplemented/)
  await fails(box.createSnapshot(), 'SandboxError', /501: unimplemented/)
  await fails(box.pause({ keepMemory: false }), 'SandboxError', /501: unimplemented/)
  await fails(create({ network: { allowOut: ['example.com'] } }), 'SandboxError', /allowOut/)
  await fails(box.files.write('/tmp/tagged', '', { metadata: { a: 'b' } }), 'SandboxError', /501: unimplemented/)
  assert.equal((await rpc(box, '/process.Process/Unheard', {})).code, 'unimplemented')
})

test('commands in the foreground', async () => {
  assert.equal(await output(box, 'echo $GREETING $PLACE $PWD', { envs: { PLACE: 'command' }, cwd: '/etc' }), 'hello command /etc\n')
  await assert.rejects(box.commands.run('echo out; echo err >&2; exit 3'), {
    name: 'CommandExitError', message: 'exit status 3', exitCode: 3, stdout: 'out\n', stderr: 'err\n',
  })
  assert.equal(await output(box, 'cat'), '')
  assert.equal(await output(box, 'seq 500000'), Array.from({ length: 500000 }, (_, i) => `${i + 1}\n`).join(''))
  assert.equal(await output(box, 'echo $UID $PWD', { user: 'ada' }), '1000 /home/ada\n')
  assert.equal(await output(box, 'echo $UID', { user: 'user' }), '0\n')
  await fails(box.commands.run('true', { user: 'nobody-here' }), 'InvalidArgumentError', /nobody-here/)
  await fails(box.commands.run('true', { cwd: '/nowhere' }), 'InvalidArgumentError', /nowhere/)
})

test('a command is killed at its timeout', async () => {
  await fails(box.commands.run('sleep 1000', { timeoutMs: 500 }), 'TimeoutError')
  await until('it has gone', async () => (await box.commands.list()).length === 0)
})

test('commands in the background', async () => {
  const cat = await box.commands.run('cat', { background: true, stdin: true, timeoutMs: 0, envs: { A: 'b' } })
  const listed = (await box.commands.list()).find((process) => process.pid === cat.pid)
  assert.deepEqual([listed.cmd, listed.args, listed.envs], ['/bin/bash', ['-l', '-c', 'cat'], { A: 'b' }])
  await cat.sendStdin('one\n')
  await until('it echoes', () => cat.stdout === 'one\n')
  await cat.disconnect()
  const again = await box.commands.connect(cat.pid)
  await box.commands.sendStdin(cat.pid, 'two\n')
  await again.closeStdin()
  assert.equal((await again.wait()).stdout, 'two\n')

  const sleeper = await box.commands.run('sleep 1000', { background: true })
  assert.equal(await sleeper.kill(), true)
  await assert.rejects(sleeper.wait(), { name: 'CommandExitError', exitCode: -1, message: 'signal: killed' })
  assert.equal(await sleeper.kill(), false)
  await fails(box.commands.connect(99999), 'NotFoundError')

  const polite = await box.commands.run('trap "exit 9" TERM; echo ready; read', { background: true, stdin: true })
  await until('it is ready', () => polite.stdout)
  assert.deepEqual(await rpc(box, '/process.Process/SendSignal', { process: { pid: polite.pid }, signal: 'SIGNAL_SIGTERM' }), {})
  await assert.rejects(polite.wait(), { exitCode: 9 })
})

test('a terminal', async () => {
  let screen = ''
  const onData = (data) => void (screen += Buffer.from(data))
  const shell = await box.pty.create({ cols: 80, rows: 24, onData, timeoutMs: 0 })
  const type = (text) => box.pty.sendInput(shell.pid, Buffer.from(text))
  await type('stty size; echo $TERM\n')
  await until('it tells its size', () => screen.includes('24 80\r\nxterm-256color'))
  await shell.disconnect()
  const again = await box.pty.connect(shell.pid, { onData })
  await box.pty.resize(shell.pid, { cols: 120, rows: 40 })
  await type('stty size; exit 0\n')
  await again.wait()
  assert.match(screen, /40 120/)
  const other = await box.pty.create({ cols: 80, rows: 24, onData })
  assert.equal(await box.pty.kill(other.pid), true)
  await fails(other.wait(), 'CommandExitError')
})

test('files', async () => {
  assert.deepEqual({ ...(await box.files.write('/work/a b/é.txt', 'text')), metadata: undefined }, {
    name: 'é.txt', path: '/work/a b/é.txt', type: 'file', metadata: undefined,
  })
  assert.equal(await box.files.read('/work/a b/é.txt'), 'text')
  const several = await box.files.write([{ path: '/work/one', data: '1' }, { path: '/work/deep/"two"', data: '' }])
  assert.deepEqual(several.map((file) => file.path), ['/work/one', '/work/deep/"two"'])
  assert.equal(await box.files.read('/work/deep/"two"'), '')
  const bytes = randomBytes(2 << 20)
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    await box.files.write('/tmp/bytes', new Blob([bytes]), options)
    assert(bytes.equals(await box.files.read('/tmp/bytes', { format: 'bytes', gzip: options.gzip })))
    await box.files.remove('/tmp/bytes')
  }
  await box.files.write('/tmp/streamed', new Blob(['streamed']).stream())
  assert.equal(await new Response(await box.files.read('/tmp/streamed', { format: 'stream' })).text(), 'streamed')

  assert.equal((await box.files.write('notes', 'mine', { user: 'ada' })).path, '/home/ada/notes')
  const info = await box.files.getInfo('~/notes', { user: 'ada' })
  assert.deepEqual([info.type, info.size, info.mode, info.permissions, info.owner], ['file', 4, 0o644, '-rw-r--r--', 'ada'])
  await box.files.write('near', 'by', { user: 'user' })
  assert.equal(await output(box, 'cat near'), 'by')
  await fails(box.files.read('/work/none'), 'FileNotFoundError')
  await fails(box.files.read('/work'), 'InvalidArgumentError')
})

test('folders', async () => {
  assert.deepEqual([await box.files.makeDir('/tree/branch'), await box.files.makeDir('/tree/branch')], [true, false])
  await box.commands.run('echo > /tree/branch/leaf; ln -s branch/leaf /tree/link')
  await fails(box.files.makeDir('/tree/branch/leaf'), 'InvalidArgumentError')
  const list = async (options) => (await box.files.list('/tree', options)).map((entry) => `${entry.type} ${entry.path}`)
  assert.deepEqual(await list(), ['dir /tree/branch', 'symlink /tree/link'])
  assert.deepEqual(await list({ depth: 2 }), ['dir /tree/branch', 'file /tree/branch/leaf', 'symlink /tree/link'])
  assert.equal((await box.files.getInfo('/tree/link')).symlinkTarget, 'branch/leaf')
  assert.equal((await box.files.rename('/tree/branch', '/tree/new/bough')).path, '/tree/new/bough')
  assert.equal(await box.files.exists('/tree/new/bough/leaf'), true)
  await fails(box.files.rename('/tree/branch', '/tree/other'), 'FileNotFoundError')
  await box.files.remove('/tree')
  await box.files.remove('/tree')
  assert.equal(await box.files.exists('/tree'), false)
  await fails(box.files.list('/tree'), 'FileNotFoundError')
})

test('signed URLs', async () => {
  const form = new FormData()
  form.append('file', new Blob(['signed']), 'ignored')
  const upload = await box.uploadUrl('/work/signed')
  assert.equal((await fetch(upload, { method: 'POST', body: form })).status, 200)
  const download = await box.downloadUrl('/work/signed', { useSignatureExpiration: 3600 })
  assert.equal(await (await fetch(download)).text(), 'signed')
  const expired = await box.downloadUrl('/work/signed', { useSignatureExpiration: -10 })
  for (const url of [upload, expired, download.replace('signed', 'one'), `${download}&username=ada`]) {
    assert.equal((await fetch(url)).status, 401, url)
  }
})

test('watching', async () => {
  await box.files.makeDir('/watched/inner')
  const seen = []
  const watch = await box.files.watchDir('/watched', (event) => void seen.push(event), { recursive: true, includeEntry: true })
  const { watcherId } = await rpc(box, '/filesystem.Filesystem/CreateWatcher', { path: '/watched' })
  const saw = (type, name) => until(`${type} ${name} is seen`, () => seen.some((event) => event.type === type && event.name === name))
  await box.files.write('/watched/inner/file', 'x')
  await saw('write', 'inner/file')
  assert.equal(seen.find((event) => event.name === 'inner/file').entry.path, '/watched/inner/file')
  await box.commands.run('echo > /watched/top; rm /watched/inner/file')
  await saw('create', 'top')
  await saw('remove', 'inner/file')
  await watch.stop()

  const polled = []
  const poll = () => rpc(box, '/filesystem.Filesystem/GetWatcherEvents', { watcherId })
  await until('the watcher has both', async () => polled.push(...((await poll()).events ?? [])) >= 2)
  assert.deepEqual(polled.slice(0, 2), [{ name: 'top', type: 'EVENT_TYPE_CREATE' }, { name: 'top', type: 'EVENT_TYPE_WRITE' }])
  assert.deepEqual(await rpc(box, '/filesystem.Filesystem/RemoveWatcher', { watcherId }), {})
  assert.equal((await poll()).code, 'not_found')
  await fails(box.files.watchDir('/nowhere', () => {}), 'FileNotFoundError')
})

async function testPort(address, port) {
  const server = await box.commands.run(`rm -f /count; /agent serve-at '${address}:${port}'`, { background: true, timeoutMs: 0 })
  const host = box.getHost(port)
  assert.equal(host, `${port}-${box.sandboxId}.localhost`)
  await until('it serves', async () => (await visit(host, '/year')).status === 200)
  assert.deepEqual(await visit(host, '/count'), { status: 200, text: '1 1' })

  const [, socket] = await once(call(host, '/socket', {
    Connection: 'Upgrade', Upgrade: 'websocket', Origin: `http://${host}`,
    'Sec-WebSocket-Version': 13, 'Sec-WebSocket-Key': randomBytes(16).toString('base64'),
  }), 'upgrade')
  socket.write(Buffer.from([0x81, 0x81, 0, 0, 0, 0, 0x21])) // "!", under a mask of zeros
  assert.deepEqual([...(await once(socket, 'data'))[0]], [0x81, 1, 0x21])
  socket.destroy()
  await server.kill()
}

test('ports by their host names', async () => {
  await testPort('0.0.0.0', 3000)
  await testPort('127.0.0.1', 3001)
  await testPort('[::1]', 3002)
  assert.equal((await visit(box.getHost(3003), '/')).status, 502)
  assert.equal((await visit(box.getHost(1021), '/logs')).status, 400)
})

test('streams outlast a suspension and a fork', async () => {
  const cat = await box.commands.run('cat', { background: true, stdin: true, timeoutMs: 0 })
  const seen = []
  const watch = await box.files.watchDir('/watched', (event) => void seen.push(event.name), { timeoutMs: 0 })
  await cat.sendStdin('before\n')
  await allot(box, '/suspend', { to: 'stored' })
  await cat.sendStdin('between\n')
  const [fork] = await box.fork({ timeoutMs: hour })
  await cat.sendStdin('after\n')
  await cat.closeStdin()
  assert.equal((await cat.wait()).stdout, 'before\nbetween\nafter\n')
  await box.files.makeDir('/watched/late')
  await until('the change is seen', () => seen.includes('late'))
  await watch.stop()

  assert.notEqual(fork.envdAccessToken, box.envdAccessToken)
  assert.equal(await output(fork, 'echo $GREETING; cat /work/one'), 'hello\n1')
  assert.equal(await fork.files.exists('/watched/late'), false)
  const doomed = await fork.commands.run('sleep 1000', { background: true })
  assert.deepEqual([await fork.kill(), await fork.kill(), await fork.isRunning()], [true, false, false])
  await fails(doomed.wait(), 'TimeoutError')
  await fails(fork.getInfo(), 'SandboxNotFoundError')
  await fails(fork.commands.run('true'), 'SandboxNotFoundError')
  await fails(fork.files.exists('/'), 'TimeoutError')
})

test('a loss is told once, with its cause', async () => {
  await box.commands.run('kill -9 $(cat /command.pid)')
  await until('the loss is recorded', async () => (await allot(box)).losses)
  assert(await box.isRunning())
  await fails(box.commands.run('true'), 'SandboxError', /loss.*command/)
  assert.equal(await box.files.read('/work/one'), '1')
})

test('pause and connect', async () => {
  const reader = await box.commands.run('read line; echo $line', { background: true, stdin: true, timeoutMs: 0 })
  assert.deepEqual([await box.pause(), await box.pause(), await box.isRunning()], [true, false, false])
  await fails(reader.wait(), 'TimeoutError', /paused/)
  await fails(box.files.read('/work/one'), 'TimeoutError', /paused/)
  assert.deepEqual(ids(await Sandbox.list({ query: { state: ['paused'] } }).nextItems()), [box.sandboxId])
  assert.notEqual((await allot(box)).state, 'running')

  const again = await Sandbox.connect(box.sandboxId, { timeoutMs: hour })
  assert.equal((await again.getInfo()).state, 'running')
  const handle = await again.commands.connect(reader.pid)
  await handle.sendStdin('still here\n')
  assert.equal((await handle.wait()).stdout, 'still here\n')
})

test('a timeout kills or pauses', async () => {
  const [killed, kept] = [await create(), await create({ lifecycle: { onTimeout: 'pause', autoResume: true } })]
  await kept.files.write('/kept', 'yes')
  await kept.commands.run('sleep 1000', { background: true, timeoutMs: 0 })
  await Promise.all([killed.setTimeout(1000), kept.setTimeout(1000)])
  await until('one is gone', () => killed.getInfo().then(() => false, (error) => error.name === 'SandboxNotFoundError'))
  await until('the other is saved', async () => ['local', 'stored'].includes((await allot(kept)).state))
  assert.equal((await kept.getInfo()).state, 'paused')
  assert.equal(await kept.files.read('/kept'), 'yes')
  assert.equal((await kept.getInfo()).state, 'running')
  await kept.kill()
})
