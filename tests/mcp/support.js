// Reaches an MCP server through one of the official clients, or bare. tests/e2e/mcp.bats sets the environment.
import assert from 'node:assert/strict';
import {execFileSync, spawn} from 'node:child_process';
import {once} from 'node:events';
import {writeFileSync} from 'node:fs';
import {createInterface} from 'node:readline';
import {setTimeout as sleep} from 'node:timers/promises';

const {SANDBATCH, SANDBATCH_HOME, MCP_CLIENT} = process.env;
export const PNG_MAGIC = '89504e470d0a1a0a';

export const sandbatch = (...args) => execFileSync(SANDBATCH, args, {encoding: 'utf8'}).trim();
export const sql = query =>
    execFileSync('sqlite3', ['-cmd', '.timeout 20000', `${SANDBATCH_HOME}/sandbatch.db`, query], {encoding: 'utf8'}).trim();
export const policy = (name, text) => writeFileSync(`${SANDBATCH_HOME}/policies/${name}.yaml`, text);

export async function eventually(condition) {
    for (const deadline = Date.now() + 90_000; !(await condition()); await sleep(50))
        assert.ok(Date.now() < deadline, `never happened: ${condition}`);
}

// `server` is a command, or a URL and the options for it.
const clients = {
    // 1.x shakes hands.
    async sdk(server, onToolsChanged) {
        const {Client} = await import('@modelcontextprotocol/sdk/client/index.js');
        const {StdioClientTransport} = await import('@modelcontextprotocol/sdk/client/stdio.js');
        const {StreamableHTTPClientTransport} = await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
        const {ToolListChangedNotificationSchema} = await import('@modelcontextprotocol/sdk/types.js');
        const client = new Client({name: 'test', version: '1'});
        client.setNotificationHandler(ToolListChangedNotificationSchema, onToolsChanged);
        const transport = server.url ? new StreamableHTTPClientTransport(server.url, server) : new StdioClientTransport(server);
        await client.connect(transport);
        return {client, transport, callTool: (params, options) => client.callTool(params, undefined, options)};
    },
    // 2.x probes, and then speaks the stateless revision.
    async client(server, onToolsChanged) {
        const {Client, StreamableHTTPClientTransport} = await import('@modelcontextprotocol/client');
        const {StdioClientTransport} = await import('@modelcontextprotocol/client/stdio');
        const client = new Client({name: 'test', version: '1'}, {versionNegotiation: {mode: 'auto'}});
        client.setNotificationHandler('notifications/tools/list_changed', onToolsChanged);
        const transport = server.url ? new StreamableHTTPClientTransport(server.url, server) : new StdioClientTransport(server);
        await client.connect(transport);
        assert.equal(client.getNegotiatedProtocolVersion(), '2026-07-28');
        await client.listen({toolsListChanged: true});
        return {client, transport, callTool: (params, options) => client.callTool(params, options)};
    },
};

// On a loaded machine an install may outlast the usual wait.
export const connect = (...flags) =>
    open(MCP_CLIENT, {command: SANDBATCH, args: ['mcp', '--max-wait', '5m', ...flags], env: process.env, stderr: 'pipe'});

// A session whose results the client has checked against the tools' output schemas.
export async function open(kind, server) {
    const session = {toolChanges: 0};
    const {client, transport, callTool} = await clients[kind](server, () => void session.toolChanges++);
    let stderr = '';
    transport.stderr?.on('data', data => stderr += data);
    await client.listTools();

    async function call(name, args = {}, options = {}) {
        const {content, structuredContent, isError} = await callTool({name, arguments: args}, {timeout: 330_000, ...options});
        assert.equal(isError, 'error' in structuredContent);
        return {...structuredContent, text: content[0].text, images: content.slice(1)};
    }
    return Object.assign(session, {
        call,
        transport,
        tools: async () => (await client.listTools()).tools,
        async ok(name, args, options) {
            const answer = await call(name, args, options);
            assert.equal(answer.error, undefined, answer.text);
            return answer;
        },
        async fails(name, args, code, pattern = /./) {
            const answer = await call(name, args);
            assert.equal(answer.error?.code, code, answer.text);
            assert.match(answer.text, pattern);
            return answer;
        },
        async close() {
            await client.close();
            assert.doesNotMatch(stderr, /Sanitizer|runtime error/);
        },
    });
}

// Runs `body` with a session of its own.
export async function withSession(flags, body) {
    const session = await connect(...flags);
    try {
        return await body(session);
    } finally {
        await session.close();
    }
}

export const META = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': {},
};

// The server with no client in between, for what no client would send. It ends with the test `t`.
export function bare(t, ...flags) {
    const child = spawn(SANDBATCH, ['mcp', ...flags], {stdio: ['pipe', 'pipe', 'inherit']});
    const lines = createInterface({input: child.stdout})[Symbol.asyncIterator]();
    const exited = once(child, 'exit');
    let nextId = 1;
    const server = {
        child,
        exited,
        write: data => child.stdin.write(Buffer.concat([Buffer.from(data), Buffer.from('\n')])),
        next: async () => JSON.parse((await lines.next()).value),
        send(method, params = {}, _meta = META) {
            server.write(JSON.stringify({method, params: {...params, _meta}, jsonrpc: '2.0', id: nextId}));
            return nextId++;
        },
        start: (name, args) => server.send('tools/call', {name, arguments: args}),
        ask: (...request) => (server.send(...request), server.next()),
        call: async (name, args) => (server.start(name, args), (await server.next()).result.structuredContent),
    };
    t.after(async () => {
        child.stdin.end();
        const [code, signal] = await exited;
        assert.ok(code === 0 || signal === 'SIGKILL', `the server exited with ${code ?? signal}`);
    });
    return server;
}
