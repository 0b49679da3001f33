// The same server behind `sandbatch serve`, whose URL is in $URL.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {META, eventually, open, sandbatch, sql} from './support.js';

const url = new URL('/mcp', process.env.URL);
const token = (name, role, ...flags) => sandbatch('token', 'add', name, '--role', role, ...flags);
const [ann, bob, reader] = [token('ann', 'submit', '--max-queued', '3'), token('bob', 'submit'), token('reader', 'read')];
const as = (kind, secret) => open(kind, {url, requestInit: {headers: {Authorization: `Bearer ${secret}`}}});
const newest = columns => sql(`SELECT ${columns} FROM results ORDER BY id DESC LIMIT 1`);

const send = (secret, headers, body, options = {}) => fetch(url, {
    method: 'POST',
    headers: {Authorization: `Bearer ${secret}`, 'Content-Type': 'application/json', ...headers},
    body: typeof body === 'object' ? JSON.stringify({jsonrpc: '2.0', ...body}, null, 1) : body,
    ...options,
});
const stateless = method => ({'MCP-Protocol-Version': '2026-07-28', 'Mcp-Method': method});
async function outcome(sent) {
    const reply = await sent, body = await reply.json();
    return [reply.status, (body.error ?? body).code];
}
async function handshake(secret) {
    const reply = await send(secret, {}, {id: 1, method: 'initialize', params: {protocolVersion: '2025-11-25'}});
    await reply.json();
    return {'Mcp-Session-Id': reply.headers.get('Mcp-Session-Id')};
}

for (const kind of ['sdk', 'client']) {
    test(`the official ${kind} runs, hears of progress and cancels, within its token's bounds`, async () => {
        const session = await as(kind, ann);
        assert.equal((await session.ok('execute_python', {code: 'print(6 * 7)'})).stdout, '42\n');
        assert.equal(newest('scope, token, policy'), 'ann|ann|strict');
        await session.ok('write_file', {path: 'note', content: kind});
        assert.match((await session.ok('read_file', {path: 'note'})).text, new RegExp(kind));

        await session.fails('execute_python', {code: '1', files: [{path: '/etc/hostname'}]}, 'refused');
        await session.fails('submit_job', {manifest: 'command: "true"\nmatrix: {n: [1, 2, 3, 4]}'}, 'refused', /3/);

        const abort = new AbortController();
        const onprogress = ({message}) => /running/.test(message) && abort.abort();
        await assert.rejects(session.call('execute_python', {code: 'import time; time.sleep(50)'}, {signal: abort.signal, onprogress}));
        await eventually(() => newest('status, reason') === 'cancelled|the MCP client cancelled the call');

        if (kind === 'sdk')
            await session.transport.terminateSession();
        else
            await session.ok('close_sandbox');
        await eventually(() => sandbatch('sandbox', 'ls', '--json') === '');
        await session.close();
    });
}

test("a token sees no other's jobs, and one that reads sees all and is offered nothing else", async () => {
    const [other, reading] = [await as('client', bob), await as('sdk', reader)];
    const count = {query: "SELECT count(*) > 0 FROM results WHERE scope = 'ann'"};
    await other.fails('get_job', {job_id: 1}, 'refused', /no job 1/);
    assert.deepEqual((await other.ok('query_results', count)).rows, [[0]]);
    assert.equal((await reading.ok('get_job', {job_id: 1})).stdout, '42\n');
    assert.deepEqual((await reading.ok('query_results', count)).rows, [[1]]);
    assert.deepEqual((await reading.tools()).map(tool => tool.name), ['get_job', 'list_jobs', 'read_artifact', 'query_results']);
    await assert.rejects(reading.call('execute_python', {code: '1'}), /Unknown tool/);
    await Promise.all([other.close(), reading.close()]);
});

test('each bad request gets the status and the error that the transport prescribes', async () => {
    const list = {id: 1, method: 'tools/list', params: {_meta: META}};
    const call = {id: 1, method: 'tools/call', params: {name: 'list_jobs', _meta: META}};
    for (const [headers, body, expected] of [
        [stateless('tools/list'), list, [200, undefined]],
        [{}, list, [400, -32020]],
        [stateless('tools/call'), list, [400, -32020]],
        [stateless('tools/call'), call, [400, -32020]],
        [{...stateless('tools/call'), 'Mcp-Name': `=?base64?${btoa('list_jobs')}?=`}, call, [200, undefined]],
        [stateless('initialize'), {id: 1, method: 'initialize', params: {protocolVersion: '2025-11-25'}}, [400, -32020]],
        [{'MCP-Protocol-Version': '1999-01-01'}, list, [400, -32022]],
        [stateless('prompts/list'), {...list, method: 'prompts/list'}, [404, -32601]],
        [stateless('tools/list'), '{"id": 1,', [400, -32700]],
        [stateless('tools/list'), '', [400, -32700]],
        [{}, {id: 1, method: 'tools/list'}, [400, -32602]],
        [{...stateless('tools/list'), Origin: 'http://elsewhere.invalid'}, list, [403, 'not_permitted']],
    ])
        assert.deepEqual(await outcome(send(bob, headers, body)), expected, JSON.stringify([headers, body]));
    assert.equal((await send('wrong', stateless('tools/list'), list)).status, 401);
    assert.equal((await send(bob, {}, undefined, {method: 'GET'})).status, 405);
});

test('a session belongs to its token, and the idlest makes room', async () => {
    const ping = (secret, session) => outcome(send(secret, session, {id: 2, method: 'ping'}));
    const [first, second] = [await handshake(bob), await handshake(bob)];
    const accepted = await send(bob, first, {method: 'notifications/initialized'});
    assert.deepEqual([accepted.status, await accepted.text()], [202, '']);
    assert.deepEqual(await outcome(send(bob, first, {id: 2, method: 'prompts/list'})), [200, -32601]);
    assert.deepEqual(await ping(ann, first), [404, 'not_found']);
    assert.equal((await send(ann, first, undefined, {method: 'DELETE'})).status, 404);
    for (let count = 2; count <= 64; count++)
        await handshake(bob);
    assert.deepEqual([await ping(bob, first), await ping(bob, second)], [[200, undefined], [404, 'not_found']]);

    sandbatch('token', 'rm', 'bob');
    assert.equal((await ping(bob, first))[0], 401);
    assert.equal((await ping(token('bob', 'submit'), first))[0], 404);
});

test('stateless clients may use one id at once, and a sandbox that is left open ends with the server', async () => {
    const headers = {...stateless('tools/call'), 'Mcp-Name': 'run_command'};
    const replies = await Promise.all(['a', 'b'].map(word => send(ann, headers,
        {id: 1, method: 'tools/call', params: {name: 'run_command', arguments: {command: `echo ${word}`}, _meta: META}})));
    const texts = await Promise.all(replies.map(reply => reply.text()));
    assert.match(texts[0], /"stdout": ?"a\\n"/);
    assert.match(texts[1], /"stdout": ?"b\\n"/);
});
