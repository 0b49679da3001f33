// Many calls at once on one MCP server. busy.bats sets the environment.
import assert from 'node:assert/strict';
import {it} from 'node:test';

import {META, bare, eventually, sql} from '../mcp/support.js';

it('every call is answered', async t => {
    const server = bare(t, '--max-wait', '5m', '--allow-tool-creation');
    async function all(...calls) {
        const ids = calls.map(call => server.start(...call)), answers = new Map();
        while (answers.size < ids.length) {
            const {id, result} = await server.next();
            if (ids.includes(id))
                answers.set(id, result.structuredContent);
        }
        for (const answer of answers.values())
            assert.equal(answer.error, undefined, JSON.stringify(answer));
        return ids.map(id => answers.get(id));
    }
    const fresh = n => ['execute_python', {code: `print(${n})`}];
    const kept = (sandbox, n) => ['run_command', {sandbox, command: `echo ${n}`}];
    const submit = n => ['submit_job', {manifest: {command: `echo ${n}`}}];
    const endless = {command: 'sleep 600', timeout_seconds: 600, sandbox: 'endless'};

    const cancelled = server.start('run_command', endless);
    const first = await all(fresh(0), kept('a', 1), kept('b', 2), kept('a', 3), fresh(4), submit(5), submit(6));
    server.write(JSON.stringify({jsonrpc: '2.0', method: 'notifications/cancelled', params: {requestId: cancelled, _meta: META}}));
    const waits = first.slice(5).map(({job_id}) => ['get_job', {job_id, wait_seconds: 300}]);
    const second = await all(...waits, fresh(7), kept('a', 8), ['close_sandbox', {sandbox: 'b'}], ['list_jobs', {}],
                             ['query_results', {query: 'SELECT count(*) FROM results'}]);
    assert.equal([...first.slice(0, 5), ...second.slice(0, 4)].map(answer => answer.stdout.trim()).join(''), '012345678');

    server.start('run_command', {...endless, sandbox: 'a'});
    server.start('execute_python', {code: 'import time; time.sleep(600)', timeout_seconds: 600});
    await eventually(() => sql("SELECT count(*) FROM results WHERE status = 'running'") === '2');
});
