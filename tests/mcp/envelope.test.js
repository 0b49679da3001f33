// What a call may not do, and how it is told.
import assert from 'node:assert/strict';
import {mkdirSync, symlinkSync, writeFileSync} from 'node:fs';
import {resolve} from 'node:path';
import {after, before, describe, it} from 'node:test';

import {connect, eventually, policy, sandbatch, sql, withSession} from './support.js';

describe('under the default policy', () => {
    let mcp;
    before(async () => {
        mkdirSync('allowed');
        writeFileSync('allowed/sales.csv', 'n\n1\n2\n');
        writeFileSync('private.txt', 'private');
        symlinkSync('../private.txt', 'allowed/link.txt');
        mcp = await connect('--allow-path', 'allowed', '--allow-tool-creation');
    });
    after(() => mcp.close());

    it('install_package is not offered', async () => {
        assert.ok(!(await mcp.tools()).some(tool => tool.name === 'install_package'));
        await assert.rejects(mcp.call('install_package', {packages: ['x']}), {code: -32602});
    });

    it('long output keeps its head and tail, and the rest can be read', async () => {
        const whole = [...Array(6000).keys()].map(n => `é${n}\n`).join('');
        const answer = await mcp.ok('execute_python', {code: 'for n in range(6000): print(f"é{n}")'});
        const [, head, cut, offset, tail] = answer.stdout.match(/^(.*)\n\[\.\.\. (\d+) bytes cut at offset (\d+): call read_artifact .*\]\n(.*)$/s);
        assert.ok(answer.text.length < 10_500 && whole.startsWith(head) && whole.endsWith(tail));
        assert.equal(Buffer.byteLength(head + tail) + answer.stdout_cut_bytes, Buffer.byteLength(whole));
        assert.equal(Number(cut), answer.stdout_cut_bytes);
        let text = head;
        for (let page = {next_offset: Number(offset)}; page.next_offset; text += page.content)
            page = await mcp.ok('read_artifact', {job_id: answer.job_id, stream: 'stdout', offset: page.next_offset});
        assert.equal(text, whole);
    });

    it('a time-out and a memory kill name the argument to raise', async () => {
        await mcp.fails('execute_python', {code: 'while True: pass', timeout_seconds: 0.3}, 'time_limit', /raise timeout_seconds.*(24h|1d)/);
        await mcp.fails('execute_python', {code: 'b"x" * 2**30', memory_mb: 128}, 'memory_limit', /raise memory_mb.*4G/);
    });

    it('a kept sandbox outlives a time-out, and its loss is told', async () => {
        await mcp.fails('run_command', {command: 'touch mine; sleep 600', timeout_seconds: 3}, 'time_limit');
        await mcp.ok('run_command', {command: 'test -e mine'});
        await mcp.fails('run_command', {command: `python3 -c 'b"x" * 2**30'`}, 'memory_limit');
        assert.match((await mcp.ok('run_command', {command: 'test ! -e mine'})).notes[0], /new, empty sandbox.*memory/);
    });

    it('a loss cancels the calls that wait, and is told even after another sandbox has taken the place', async () => {
        for (const sandbox of ['b', 'c', 'd'])
            await mcp.ok('write_file', {sandbox, path: 'a', content: ''});
        // This holds the sandbox up until both of the others are queued.
        const held = mcp.call('run_command', {sandbox: 'd', command: 'sleep 600'});
        const killed = mcp.fails('run_command', {sandbox: 'd', command: `python3 -c 'b"x" * 2**30'`}, 'memory_limit');
        const waiting = mcp.fails('run_command', {sandbox: 'd', command: 'true'}, 'sandbox_closed', /gone with its files/);
        const steps = "SELECT id FROM results WHERE sandbox AND status IN ('queued', 'running') ORDER BY id";
        await eventually(() => sql(steps).split('\n').length === 3);
        sandbatch('cancel', sql(`${steps} LIMIT 1`));
        await Promise.all([held, killed, waiting]);

        await mcp.ok('write_file', {sandbox: 'e', path: 'a', content: ''});
        for (const sandbox of ['b', 'c', 'e'])
            await mcp.ok('close_sandbox', {sandbox});
        assert.match((await mcp.ok('run_command', {sandbox: 'd', command: 'test ! -e a'})).notes[0], /new, empty.*memory/);
        await mcp.ok('close_sandbox', {sandbox: 'd'});
    });

    it('no argument raises a limit or opens the network past the policy', async () => {
        await mcp.fails('execute_python', {code: '1', memory_mb: 1e6}, 'refused', /4G/);
        await mcp.fails('run_command', {command: 'true', timeout_seconds: 1e300}, 'refused');
        await mcp.fails('run_command', {command: 'true', allow_hosts: ['localhost']}, 'refused', /operator's to change/);
        await mcp.fails('execute_python', {code: '1', policy: 'open'}, 'invalid_arguments', /policy: there is no such/);
        await mcp.fails('submit_job', {manifest: {command: 'true', schedule: '@daily'}}, 'refused', /operator/);
    });

    it('a manifest chooses no policy, runtime or image', async () => {
        policy('wide', 'extends: open\n');
        await mcp.fails('submit_job', {manifest: {command: 'true', policy: 'wide', network: 'full'}}, 'refused', /"strict"/);
        const {job_id, notes} =
            await mcp.ok('submit_job', {manifest: {command: 'true', policy: 'wide', runtime: 'docker', image: 'other'}});
        assert.equal(sql(`SELECT policy, runtime, image FROM results WHERE id = ${job_id}`), 'strict|runsc|host');
        assert.equal(notes.filter(note => note.includes('overruled')).length, 3);
    });

    it('only allowed host files can be read', async () => {
        const {result} = await mcp.ok('run_sqlite_query', {query: 'SELECT sum(n) FROM sales', files: [{path: 'sales.csv'}]});
        assert.deepEqual(result.rows, [[3]]);
        for (const path of [resolve('private.txt'), '../private.txt', 'link.txt', `${process.env.SANDBATCH_HOME}/sandbatch.db`]) {
            await mcp.fails('execute_python', {code: '1', files: [{path}]}, 'refused');
            await mcp.fails('submit_job', {manifest: {command: 'true', code: [path]}}, 'refused');
        }
        await mcp.fails('read_file', {path: resolve('private.txt')}, 'exit_code', /no file/);
        await mcp.fails('write_file', {path: '../x', content: ''}, 'refused', /below \/workspace/);
        await mcp.fails('read_file', {path: 'a\0b'}, 'invalid_arguments', /NUL/);
    });

    it('a job in another scope looks like one that does not exist', async () => {
        sandbatch('exec', '--scope', 'theirs', '--', 'sh', '-c', 'echo secret | tee out/secret');
        const theirs = Number(sql("SELECT id FROM results WHERE scope = 'theirs'"));
        for (const [tool, args] of [
            ['get_job', job_id => ({job_id})],
            ['cancel_job', job_id => ({job_id})],
            ['read_artifact', job_id => ({job_id, path: 'secret'})],
            ['read_artifact', job_id => ({job_id, stream: 'stdout'})],
            ['submit_job', id => ({manifest: {command: 'true', needs: [`${id}`]}})],
            ['submit_job', id => ({manifest: {command: 'true', inputs: [{from: `${id}`}]}})],
        ]) {
            const text = async id => (await mcp.fails(tool, args(id), 'refused')).text.replaceAll(id, 'ID');
            assert.equal(await text(theirs), await text(99999));
        }
        assert.ok(!(await mcp.ok('list_jobs', {limit: 100})).jobs.some(job => job.id === theirs));
        for (const from of ['results WHERE id', ...['attempts', 'artifacts', 'events'].map(view => `${view} WHERE job_id`)]) {
            assert.notEqual(sql(`SELECT count(*) FROM ${from} = ${theirs}`), '0');
            assert.deepEqual((await mcp.ok('query_results', {query: `SELECT * FROM ${from} = ${theirs}`})).rows, []);
        }
        for (const table of ['main.results', 'job', 'blob', 'tool', 'sqlite_schema'])
            await mcp.fails('query_results', {query: `SELECT * FROM ${table}`}, 'refused');
    });

    it('query_results is read-only, and bounded in rows, size, memory and time', async () => {
        const endless = 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)';
        const refused = (query, pattern) => mcp.fails('query_results', {query}, 'refused', pattern);
        const slow = refused("SELECT instr(printf('%.*c', 6e7, 'a'), printf('%.*c', 3e7, 'a') || 'b')", /more than 5s/);
        await refused('DELETE FROM results');
        await refused("ATTACH 'other.db' AS other", /read-only/);
        await refused(`SELECT ${Array(20).fill('zeroblob(6e7) || random()')}`, /256M of memory/);
        const few = await mcp.ok('query_results', {query: `${endless} SELECT i FROM n`, max_rows: 2});
        assert.deepEqual([few.rows, few.truncated], [[[1], [2]], true]);
        const wide = await mcp.ok('query_results', {query: `${endless} SELECT hex(zeroblob(5000)) FROM n`});
        assert.ok(wide.truncated && wide.rows.length > 0 && wide.text.length < 10_500);
        await slow;
    });

    it('a made tool is capped, sound, and shadows nothing', async () => {
        const tool = {name: 'mine', description: 'd', input_schema: {type: 'object'}, code: 'def run(): 1 / 0'};
        const refused = (change, pattern) => mcp.fails('create_tool', {...tool, ...change}, 'refused', pattern);
        for (const name of ['execute_python', 'Run_Command', 'install_package'])
            await refused({name}, /built-in/);
        await mcp.fails('delete_tool', {name: 'get_job'}, 'refused', /built-in/);
        await refused({name: 'a b'}, /only letters/);
        await refused({description: 'x\u{e0041}'}, /invisible/);
        await refused({code: '#'.repeat(70_000)}, /64K/);
        await refused({input_schema: {type: 'object', description: 'x'.repeat(9000)}}, /8K/);
        await refused({input_schema: {type: 'object', properties: {a: 'string'}}}, /properties.a: a schema is an object/);
        await mcp.fails('create_tool', {...tool, code: 'def run(:'}, 'exit_code', /SyntaxError/);

        await mcp.ok('create_tool', tool);
        await mcp.fails('mine', {}, 'exit_code', /tool.py", line 1.*ZeroDivisionError/s);
        await refused({}, /already/);
        await mcp.ok('create_tool', {...tool, code: 'def run(): return 2', replace: true});
        assert.equal((await mcp.ok('mine')).result, 2);
        await withSession(['--scope', 'theirs'], other => assert.rejects(other.call('mine'), {code: -32602}));
    });
});

it('a guardrail says what to leave out', async () => {
    policy('guarded', 'guardrails: {secrets: block}\n');
    const token = `ghp_${'Zq8Lw3Xv7Tn1Rb5Yk9Md2Hs6Fc4Jg0PaEuVi'}`;
    await withSession(['--policy', 'guarded'], async mcp => {
        for (const code of [`key = "${token}"`, `print("${[...token].reverse().join('')}"[::-1])`])
            assert.ok(!JSON.stringify(await mcp.fails('execute_python', {code}, 'guardrail', /Leave what/)).includes(token));
    });
});

it('an answer names each artifact that was redacted', async () => {
    policy('redacting', 'guardrails: {pii: redact}\n');
    const code = 'for n in range(8): open(f"out/{n}.txt", "w").write("@".join(["ann", "example.org"]))';
    await withSession(['--policy', 'redacting'], async mcp => {
        const {notes} = await mcp.ok('execute_python', {code});
        assert.equal(notes.filter(note => /^out\/\d.txt .*redacted/.test(note)).length, 8);
    });
});

it('a held job waits for the operator, and made tools are capped at 32', async () => {
    policy('reviewed', 'approval: required\n');
    await withSession(['--policy', 'reviewed', '--scope', 'reviewed', '--allow-tool-creation'], async mcp => {
        for (const [tool, args] of [['execute_python', {code: 'print(1)'}], ['run_command', {command: 'echo 1'}],
            ['submit_job', {manifest: 'command: echo 1'}]]) {
            const {job_id} = await mcp.fails(tool, args, 'awaiting_approval', /sandbatch approve \d+/);
            await mcp.fails('get_job', {job_id}, 'awaiting_approval');
            sandbatch('approve', `${job_id}`);
            assert.equal((await mcp.ok('get_job', {job_id, wait_seconds: 300})).stdout, '1\n');
        }
        const tool = n => ({name: `t${n}`, description: 'd', input_schema: {type: 'object'}, code: 'def run(): pass'});
        for (let n = 0; n < 32; n++)
            await mcp.ok('create_tool', tool(n));
        await mcp.fails('create_tool', tool(32), 'refused', /32 made tools/);
    });
});

it('a call that outlasts --max-wait returns its job', async () => {
    await withSession(['--max-wait', '300ms'], async mcp => {
        let answer = await mcp.ok('execute_python', {code: 'import time; time.sleep(2); print("done")'});
        assert.match(answer.text, new RegExp(`not finished.*get_job with job_id ${answer.job_id}`));
        while (answer.status !== 'succeeded')
            answer = await mcp.ok('get_job', {job_id: answer.job_id, wait_seconds: 600});
        assert.equal(answer.stdout, 'done\n');
    });
});
