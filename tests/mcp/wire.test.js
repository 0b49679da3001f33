// The protocol itself, with messages that the official clients would not send.
import assert from 'node:assert/strict';
import {readdirSync} from 'node:fs';
import {it} from 'node:test';

import {META, bare} from './support.js';

const VERSION = 'io.modelcontextprotocol/protocolVersion';
const shakeHands = (server, protocolVersion) => server.ask('initialize', {protocolVersion, capabilities: {}}, {});
const request = (id, params) => `{"method":"tools/call","params":${params},"jsonrpc":"2.0","id":${id}}`;

it('discovery and listing create no store and start nothing', async t => {
    const server = bare(t, '--policy', 'standard');
    const {result} = await server.ask('server/discover');
    assert.deepEqual(result.supportedVersions, ['2026-07-28', '2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05']);
    assert.deepEqual([result.resultType, result.cacheScope], ['complete', 'private']);
    const tools = Object.fromEntries((await server.ask('tools/list')).result.tools.map(tool => [tool.name, tool]));
    assert.deepEqual(tools.install_package.inputSchema.properties.manager.enum, ['pip', 'npm']);
    assert.equal(tools.create_tool, undefined);
    assert.deepEqual(readdirSync(process.env.SANDBATCH_HOME).filter(name => /^(run|sandbatch\.db)/.test(name)), []);
});

it('a handshake agrees on the version asked for, or on the latest that has one', async t => {
    const server = bare(t);
    assert.equal((await server.ask('tools/list', {}, {})).error.code, -32602);
    for (const [asked, agreed = asked] of [['2024-11-05'], ['2025-03-26'], ['2025-06-18'], ['2025-11-25'],
        ['2026-07-28', '2025-11-25'], ['1999', '2025-11-25']])
        assert.equal((await shakeHands(server, asked)).result.protocolVersion, agreed);
    assert.deepEqual((await server.ask('ping', {}, {})).result, {});
    assert.deepEqual(Object.keys((await server.ask('tools/list', {}, {})).result), ['tools']);
});

it('a stateless request is held to its _meta', async t => {
    const server = bare(t);
    const {error} = await server.ask('tools/list', {}, {...META, [VERSION]: '1999'});
    assert.deepEqual([error.code, error.data.requested, error.data.supported[0]], [-32022, '1999', '2026-07-28']);
    assert.equal((await server.ask('tools/list', {}, {[VERSION]: '2026-07-28'})).error.code, -32602);
    assert.equal((await server.ask('ping')).error.code, -32601);
});

it('each bad message gets its error, with its id if that shows, and the server carries on', async t => {
    const server = bare(t);
    await shakeHands(server, '2025-11-25');
    for (const [message, code, id] of [
        ['{"jsonrpc": "2.0", "id": 1, "meth', -32700],
        [Buffer.from([0xff, 0x00, 0xfe]), -32700],
        [request(7, '{"name":"\\ud800"}'), -32700, 7],
        ['42', -32600],
        ['[]', -32600],
        ['{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600],
        ['{"id":"a","method":"ping"}', -32600, 'a'],
        [request(8, `{"id":1,"name":"${'\\"}'.repeat(4e6)}"}`), -32600, 8],
        [request(9, '['.repeat(1e5) + ']'.repeat(1e5)), -32600, 9],
        ['{"jsonrpc":"2.0","id":10,"method":"resources/list"}', -32601, 10],
        [request(11, '[]'), -32602, 11],
        [request(12, '{"name":"list_jobs","arguments":"{}"}'), -32602, 12],
        [request(13, '{"name":"nothing"}'), -32602, 13],
    ]) {
        server.write(message);
        const answer = await server.next();
        assert.deepEqual([answer.error.code, answer.id], [code, id], `${message}`.slice(0, 80));
    }
    for (const unanswered of ['', '\r', '{"jsonrpc":"2.0","method":"nothing"}', '{"jsonrpc":"2.0","id":1,"result":{}}',
        '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":[]}}'])
        server.write(unanswered);
    assert.equal((await server.call('execute_python', {code: 'print(1)', stdin: null})).stdout, '1\n');
});

it('2025-03-26 has batches, and null for an unreadable id', async t => {
    const server = bare(t);
    await shakeHands(server, '2025-03-26');
    server.write(`[${request(5, '{"name":"list_jobs"}')},{"jsonrpc":"2.0","method":"x"},{"jsonrpc":"2.0","id":6,"method":"ping"}]`);
    assert.deepEqual((await server.next()).map(answer => answer.id).sort(), [5, 6]);
    server.write('{');
    assert.equal((await server.next()).id, null);
});

it('a cancelled call is not answered, and a subscription is ended at the close', async t => {
    const server = bare(t);
    const listening = server.send('subscriptions/listen', {notifications: {promptsListChanged: true}});
    assert.deepEqual((await server.next()).params.notifications, {});
    const requestId = server.start('run_command', {command: 'sleep 600'});
    server.write(JSON.stringify({jsonrpc: '2.0', method: 'notifications/cancelled', params: {requestId}}));
    assert.equal((await server.call('run_command', {command: 'echo next'})).stdout, 'next\n');
    server.child.stdin.end();
    const last = await server.next();
    assert.deepEqual([last.id, last.result.resultType], [listening, 'complete']);
});
