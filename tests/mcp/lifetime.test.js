// How the server starts working, and what it leaves when it ends.
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {existsSync, readFileSync, readdirSync, writeFileSync} from 'node:fs';
import {it} from 'node:test';

import {META, bare, eventually, sandbatch, sql} from './support.js';

const {SANDBATCH, SANDBATCH_HOME} = process.env;
// Sleeps in its first attempt only.
const SUBMITTED = {name: 'submitted', command: 'echo up; [ $SANDBATCH_ATTEMPT != 1 ] || sleep 600', limits: {timeout: '10m'}};

for (const [ending, end] of Object.entries({
    'stdin closes': child => child.stdin.end(),
    'SIGTERM comes': child => child.kill('SIGTERM'),
    'SIGKILL comes': child => child.kill('SIGKILL'),
})) {
    it(`when ${ending}, calls are cancelled, submitted jobs stay queued, and nothing is left`, async t => {
        const scope = ending.split(' ')[0], server = bare(t, '--scope', scope);
        const statuses = () => sql(`SELECT group_concat(status) FROM (SELECT status FROM results
            WHERE scope = '${scope}' AND name <> 'sandbox' ORDER BY name)`);
        const {job_id} = await server.call('submit_job', {manifest: SUBMITTED});
        server.start('execute_python', {code: 'import time; time.sleep(600)', timeout_seconds: 600});
        server.start('run_command', {command: 'sleep 600', timeout_seconds: 600});
        await eventually(() => statuses() === 'running,running,running' && sandbatch('logs', `${job_id}`) === 'up');

        end(server.child);
        await server.exited;
        const left = () => ['owners', 'wakeups'].flatMap(folder => readdirSync(`${SANDBATCH_HOME}/run/${folder}`));
        if (scope === 'SIGKILL')
            await eventually(() => !left().length && !statuses().includes('running')); // the folder goes first
        assert.deepEqual([statuses(), left()], ['cancelled,cancelled,queued', []]);

        // A worker or the next server goes on with it, and with nothing else.
        if (scope === 'stdin')
            await bare(t, '--scope', scope).call('get_job', {job_id, wait_seconds: 300});
        else
            sandbatch('work', '--drain');
        assert.equal(statuses(), 'cancelled,cancelled,succeeded');
    });
}

it('the pool is warm after the first call', async t => {
    const server = bare(t, '--preload', 'decimal');
    const call = () => server.call('execute_python', {code: 'import sys; print("decimal" in sys.modules)'});
    assert.equal((await call()).start_mode, 'cold');
    let answer;
    await eventually(async () => (answer = await call()).start_mode === 'warm');
    assert.equal(answer.stdout, 'True\n');
});

it('it works beside a worker', async t => {
    const worker = spawn(SANDBATCH, ['work'], {stdio: 'ignore'}), exited = once(worker, 'exit');
    t.after(() => (worker.kill(), exited));
    const server = bare(t);
    const {job_id} = await server.call('submit_job', {manifest: 'command: echo 1'});
    assert.equal((await server.call('get_job', {job_id, wait_seconds: 300})).stdout, '1\n');
    assert.equal((await server.call('execute_python', {code: 'print(2)'})).stdout, '2\n');
});

it('a client that has stopped reading cannot keep it from ending', async () => {
    const child = spawn(SANDBATCH, ['mcp'], {stdio: ['pipe', 'pipe', 'inherit']});
    child.stdin.end(`${JSON.stringify({jsonrpc: '2.0', id: 1, method: 'tools/list', params: {_meta: META}})}\n`.repeat(50));
    assert.deepEqual(await once(child, 'exit'), [0, null]);
});

it('a slow hook does not hold up kept sandboxes', async t => {
    const config = `${SANDBATCH_HOME}/config.yaml`, folder = process.cwd();
    const before = existsSync(config) ? readFileSync(config, 'utf8') : '';
    writeFileSync(config, `${before}\non_finish: touch ${folder}/called; until test -e ${folder}/go; do sleep 0.1; done\n`);
    t.after(() => writeFileSync(config, before));
    const server = bare(t);
    await server.call('write_file', {sandbox: 'a', path: 'a', content: ''});
    await eventually(() => existsSync('called'));
    assert.equal((await server.call('close_sandbox', {sandbox: 'a'})).closed, true);
    assert.equal((await server.call('run_command', {sandbox: 'b', command: 'echo on'})).stdout, 'on\n');
    assert.equal(sql('SELECT sum(failures) FROM outbox'), '0'); // no hook has timed out meanwhile
    writeFileSync('go', '');
});
