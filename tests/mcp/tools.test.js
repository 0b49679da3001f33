// Every tool, through an official client, on real sandboxes.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {once} from 'node:events';
import {readFileSync} from 'node:fs';
import {createServer} from 'node:http';
import {after, before, describe, it} from 'node:test';
import {fileURLToPath} from 'node:url';

import {PNG_MAGIC, connect, eventually, policy, sql, withSession} from './support.js';

function assertPng(image) {
    assert.equal(image.mimeType, 'image/png');
    assert.equal(Buffer.from(image.data, 'base64').subarray(0, 8).toString('hex'), PNG_MAGIC);
}

// A pip index and an npm registry in one, on loopback.
async function startIndex() {
    execFileSync('python3', [fileURLToPath(new URL('packages.py', import.meta.url)), '.']);
    const [wheel, tarball] = ['squares-1.0-py3-none-any.whl', 'squares-1.0.0.tgz'];
    const server = createServer((request, response) => {
        const version = {name: 'squares', version: '1.0.0', dist: {tarball: `http://${request.headers.host}/${tarball}`}};
        const [type, body] = {
            '/simple/squares/': ['text/html', `<!DOCTYPE html><a href="/${wheel}">${wheel}</a>`],
            '/squares': ['application/json',
                JSON.stringify({name: 'squares', 'dist-tags': {latest: '1.0.0'}, versions: {'1.0.0': version}})],
            [`/${wheel}`]: ['application/zip', readFileSync(wheel)],
            [`/${tarball}`]: ['application/gzip', readFileSync(tarball)],
        }[request.url] ?? ['text/plain'];
        response.writeHead(body ? 200 : 404, {'content-type': type}).end(body);
    }).listen(0, '127.0.0.1').unref();
    await once(server, 'listening');
    return `127.0.0.1:${server.address().port}`;
}

describe('tools', () => {
    let mcp, host, flags;
    before(async () => {
        host = await startIndex();
        policy('agent', `extends: standard\nnetwork: {allow: ["${host}", "localhost:${host.split(':')[1]}"], private: [127.0.0.1/32]}\n`);
        flags = ['--policy', 'agent', '--pip-index', `http://${host}/simple`, '--npm-registry', `http://${host}`];
        mcp = await connect(...flags, '--allow-tool-creation');
    });
    after(() => mcp.close());

    it('lists each tool with a description and both schemas', async () => {
        const tools = await mcp.tools();
        assert.deepEqual(tools.map(tool => tool.name), [
            'execute_python', 'run_sqlite_query', 'render_graphviz', 'run_command', 'read_file', 'write_file',
            'list_files', 'install_package', 'close_sandbox', 'submit_job', 'get_job', 'list_jobs', 'cancel_job',
            'read_artifact', 'query_results', 'create_tool', 'delete_tool']);
        for (const tool of tools)
            assert.ok(tool.description && tool.inputSchema.properties && tool.outputSchema.properties.error, tool.name);
    });

    it('execute_python runs an ordinary job, in a fresh sandbox each time', async () => {
        const first = await mcp.ok('execute_python', {
            code: `import sys; open("left", "w"); open("out/result.json", "w").write('{"a": [1]}')
print(sys.stdin.read(), open("in/a.txt").read(), list(open("in/b.bin", "rb").read()), "\${{ x }} 😀")`,
            stdin: 'héllo',
            files: [{name: 'a.txt', text: 'text'}, {name: 'b.bin', base64: 'AP8='}],
        });
        assert.equal(first.stdout, 'héllo text [0, 255] ${{ x }} 😀\n');
        assert.deepEqual(first.result, {a: [1]});
        assert.ok(first.text.includes(first.stdout));
        assert.equal(sql(`SELECT name, status, scope, policy, runtime FROM results WHERE id = ${first.job_id}`),
            'execute_python|succeeded|mcp|agent|runsc');
        const second = await mcp.fails('execute_python', {code: 'open("left")'}, 'exit_code', /FileNotFoundError/);
        assert.equal(second.exit_code, 1);
    });

    it('execute_python says why a silent script gives nothing back', async () => {
        assert.match((await mcp.ok('execute_python', {code: '1 + 1'})).text, /printed nothing/);
        assert.doesNotMatch((await mcp.ok('execute_python', {code: 'open("out/a", "w")'})).text, /printed nothing/);
    });

    it('run_sqlite_query types the columns of CSV, and joins it with a database', async () => {
        execFileSync('sqlite3', ['shop.db', "DROP TABLE IF EXISTS city; CREATE TABLE city AS SELECT '007' zip, 'Gouda' name"]);
        const {result} = await mcp.ok('run_sqlite_query', {
            query: 'CREATE VIEW v AS SELECT * FROM data JOIN city USING (zip); SELECT name, zip, max(n), sum(price) FROM v;',
            csv: 'zip,n,price\n007,9,1.5\n007,10,\n008,11,2\n',
            files: [{name: 'shop.db', base64: readFileSync('shop.db', 'base64')}],
        });
        assert.deepEqual(result.columns, ['name', 'zip', 'max(n)', 'sum(price)']);
        assert.deepEqual(result.rows, [['Gouda', '007', 10, 1.5]]);
        await mcp.fails('run_sqlite_query', {query: 'SELECT * FROM t', csv: 'a;b\n1;2'}, 'exit_code', /Tables: data\(a, b\)/);
    });

    it('run_sqlite_query reads files as spreadsheets save them, and says what it guessed', async () => {
        const saved = Buffer.from('sep=;\r\nPrices;\r\nk;n\r\nCaf\xe9;1,5\r\nb;1.002,5\r\nc;NA\r\n;\r\n', 'latin1');
        const file = {name: 'eu.csv', base64: saved.toString('base64')};
        const query = 'SELECT min(k), sum(n), max(n), count(*), (SELECT sum(n) FROM data) FROM eu', csv = 'n\n"1,200"\n30\n';
        await assert.rejects(mcp.ok('run_sqlite_query', {query, csv, files: [file]}), /encoding: windows-1252/);
        const {result, text} = await mcp.ok('run_sqlite_query', {query, csv, files: [{...file, encoding: 'windows-1252'}]});
        assert.deepEqual(result.rows, [['Café', 1004, 1002.5, 3, 1230]]);
        assert.match(text, /column "n": "NA" on line 6 was read as NULL/);
        assert.match(text, /column "n": "1,200" on line 2 was read as 1200/);
    });

    it('run_sqlite_query says when it adds up a column of text', async () => {
        const query = "SELECT SUM(2 * [Time spent]), sum(paid = 'TRUE'), count(k) FROM data";
        const {stdout} = await mcp.ok('run_sqlite_query', {query, csv: 'k,Time spent,paid\na,1:30,TRUE\n'});
        assert.match(stdout, /^Note: column "Time spent" of data is text, such as "1:30"[^\n]*\n$/);
    });

    it('a picture that is too wide for clients stays a file', async () => {
        const code = `open("out/a.png", "wb").write(bytes.fromhex("${PNG_MAGIC}") + b"\\0\\0\\0\\rIHDR" + (8001).to_bytes(4, "big") * 2)`;
        const {job_id, images, text} = await mcp.ok('execute_python', {code});
        assert.match(text, /Images not shown: 1.*8000 pixels/);
        const read = await mcp.ok('read_artifact', {job_id, path: 'a.png'});
        assert.deepEqual([images, read.images, read.encoding], [[], [], 'base64']);
    });

    it('run_sqlite_query takes a blank number for NULL', async () => {
        const {result} = await mcp.ok('run_sqlite_query', {query: 'SELECT avg(n), count(n) FROM data', csv: 'a, n\nx, 2\ny, \nz, 4\n'});
        assert.deepEqual(result.rows, [[3, 2]]);
    });

    it("run_sqlite_query reads a live database's log, and warns without it", async () => {
        execFileSync('sqlite3', ['open.db', 'PRAGMA journal_mode = wal', 'CREATE TABLE t AS SELECT 1', 'PRAGMA wal_checkpoint',
            'INSERT INTO t VALUES (2)', '.system cp open.db live.db', '.system cp open.db-wal live.db-wal']);
        const count = (...names) => mcp.ok('run_sqlite_query',
            {query: 'SELECT count(*) FROM t', files: names.map(name => ({name, base64: readFileSync(name, 'base64')}))});
        const [whole, part] = [await count('live.db', 'live.db-wal'), await count('live.db')];
        assert.deepEqual([whole.result.rows, whole.stdout, part.result.rows], [[[2]], '', [[1]]]);
        assert.match(part.text, /If there is a live.db-wal/);
    });

    it('run_sqlite_query keeps the rows that do not fit as an artifact', async () => {
        const query = 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 500) SELECT i FROM n';
        const {result, job_id, stdout} = await mcp.ok('run_sqlite_query', {query, max_rows: 2});
        assert.deepEqual(result, {columns: ['i'], rows: [[1], [2]], row_count: 500, truncated: true});
        assert.match((await mcp.ok('read_artifact', {job_id, path: 'out/rows.csv'})).content, /499\r\n500\r\n$/);
        assert.match(stdout, /^2 of 500 rows are shown/);
        const later = await mcp.ok('run_sqlite_query', {query: `${query}; SELECT 7`, max_rows: 2});
        assert.deepEqual([later.result.rows, later.stdout], [[[7]], '']);
    });

    it('run_sqlite_query says that a blank file of JSON Lines has no rows', async () => {
        await mcp.fails('run_sqlite_query', {query: 'SELECT 1', files: [{name: 'a.jsonl', text: '\n'}]}, 'exit_code', /it has no rows/);
    });

    it('render_graphviz returns an image, or the syntax error', async () => {
        const drawn = await mcp.ok('render_graphviz', {dot: 'digraph { a -> b }'});
        assertPng(drawn.images[0]);
        assert.equal(drawn.stderr, '');
        await mcp.fails('render_graphviz', {dot: 'digraph { a -> }'}, 'exit_code', /syntax error in line 1/);
    });

    it('writes a file, installs a package, plots, and reads the image', async () => {
        await mcp.ok('write_file', {path: 'data/values.txt', content: '1 2 3'});
        await mcp.ok('write_file', {path: '/workspace/plot.py', content: `import squares, matplotlib.pyplot as plt
values = squares.of(map(int, open("data/values.txt").read().split()))
plt.plot(values); plt.savefig("plot.png"); print(values)`});
        await mcp.fails('run_command', {command: 'python3 plot.py'}, 'exit_code', /Call install_package/);
        assert.match((await mcp.ok('install_package', {packages: ['squares']})).stdout, /installed squares-1.0/);
        const plotted = await mcp.ok('run_command', {command: 'python3 plot.py && squares && cp plot.png out/'});
        assert.equal(plotted.stdout, '[1, 4, 9]\n[49]\n');
        const read = await mcp.ok('read_file', {path: 'plot.png'});
        assertPng(read.images[0]);
        assert.deepEqual(plotted.images, read.images);

        const {entries} = await mcp.ok('list_files');
        assert.deepEqual(entries.find(entry => entry.path.endsWith('.txt')), {path: 'data/values.txt', type: 'file', size: 5});
        const again = await mcp.ok('execute_python', {code: 'import squares; squares.main()', sandbox: 'default'});
        assert.deepEqual([again.stdout, again.images], ['[49]\n', []]);
    });

    it('execute_python installs its packages once, and runs offline', async () => {
        const call = {code: 'import os, squares; print(squares.of([3]), "http_proxy" in os.environ)', packages: ['squares']};
        const [first, second] = [await mcp.ok('execute_python', call), await mcp.ok('execute_python', call)];
        assert.deepEqual([first.stdout, second.stdout, second.job_id], ['[9] False\n', '[9] False\n', first.job_id + 1]);
        await mcp.fails('execute_python', {...call, sandbox: 'default'}, 'refused', /call install_package/);
    });

    it('install_package installs from npm, and takes no flag for a package', async () => {
        await mcp.ok('install_package', {manager: 'npm', packages: ['squares']});
        assert.equal((await mcp.ok('run_command', {command: `node -p "require('squares')(5)"`})).stdout, '25\n');
        await mcp.fails('install_package', {packages: ['--version']}, 'exit_code', /Invalid requirement/);
    });

    it('install_package asks the manager where its index is, and keeps to the policy', async () => {
        policy('own', `extends: standard\nnetwork: {allow: ["${host}", pypi.invalid, npm.invalid], private: [127.0.0.1/32]}\n`);
        await withSession(['--policy', 'own'], async own => {
            await own.ok('write_file', {path: '.npmrc', content: `registry=http://${host}/`});
            await own.ok('install_package', {manager: 'npm', packages: ['squares']});
            // pip names its public index, which this policy refuses before any job can connect.
            const refused = await own.call('install_package', {manager: 'pip', packages: ['squares']});
            assert.match(JSON.stringify(refused), /pypi.*policy/);
        });
    });

    it('reaches a host only in the call that names it, and says which was refused', async () => {
        const code = `import os, urllib.request; os.environ["no_proxy"] = ""
print(urllib.request.urlopen("http://${host}/squares").status)`;
        assert.equal((await mcp.ok('execute_python', {code, allow_hosts: [host], sandbox: 'default'})).stdout, '200\n');
        await mcp.fails('execute_python', {code, sandbox: 'default'}, 'exit_code', /only the hosts in its allow_hosts/);
        const allow_hosts = [host.replace('127.0.0.1', 'localhost')];
        const {error} = await mcp.fails('execute_python', {code, allow_hosts}, 'host_refused', /allow_hosts/);
        assert.ok(error.message.includes(host));
    });

    it('a kept sandbox can be given a host under a policy that extends strict', async () => {
        policy('narrow', `network: {allow: ["${host}"], private: [127.0.0.1/32]}\n`);
        await withSession(['--policy', 'narrow'], async narrow => {
            await narrow.ok('run_command', {command: 'true'});
            const command = `curl -fsS --noproxy '' http://${host}/simple/squares/`;
            assert.match((await narrow.ok('run_command', {command, allow_hosts: [host]})).stdout, /squares-1.0/);
        });
    });

    it('variables last in a session, and a note says when it is lost', async () => {
        const python = (code, session = true) => mcp.ok('execute_python', {code, session, sandbox: 'notebook'});
        await python('total = 41');
        assert.equal((await python('print("total" in dir())', false)).stdout, 'False\n');
        await mcp.ok('run_command', {sandbox: 'notebook', command: 'echo 1 > one'});
        assert.equal((await python('print(total + int(open("one").read()))')).stdout, '42\n');
        assert.match((await python('import os; os._exit(0)')).notes.join(), /session has ended/);
        assert.equal((await python('print("total" in dir())')).stdout, 'False\n');
        await mcp.ok('close_sandbox', {sandbox: 'notebook'});
    });

    it('steps that are sent together run in order, and close_sandbox drops their files', async () => {
        const sandbox = 'other';
        const [, , read] = await Promise.all([
            mcp.ok('write_file', {sandbox, path: 'a', content: Buffer.alloc(2e6, 255).toString('base64'), encoding: 'base64'}),
            mcp.ok('run_command', {sandbox, command: 'cat >> a', stdin: 'end'}),
            mcp.ok('read_file', {sandbox, path: 'a', offset: 2e6 - 1}),
        ]);
        assert.deepEqual([read.encoding, Buffer.from(read.content, 'base64').toString('latin1')], ['base64', '\xffend']);
        await mcp.fails('read_file', {sandbox, path: 'out'}, 'refused', /not a regular file/);
        assert.equal((await mcp.ok('close_sandbox', {sandbox})).closed, true);
        await mcp.fails('read_file', {sandbox, path: 'a'}, 'exit_code', /no file or folder "a"/);
    });

    it('read_file refuses a folder that holds a file of its name, and list_files passes one it cannot enter', async () => {
        const sandbox = 'folders';
        await mcp.ok('run_command', {sandbox, command: 'mkdir app shut && echo a >app/app && touch shut/b && chmod 644 shut'});
        await mcp.fails('read_file', {sandbox, path: 'app'}, 'refused', /not a regular file/);
        assert.equal((await mcp.ok('read_file', {sandbox, path: 'app/app'})).content, 'a\n');
        const {entries} = await mcp.ok('list_files', {sandbox});
        assert.deepEqual(entries.filter(entry => entry.path.includes('/')),
            [{path: 'app/app', type: 'file', size: 2}, {path: 'shut/b', type: 'other'}]);
        await mcp.ok('close_sandbox', {sandbox});
    });

    it('queues a manifest, and reads its jobs back', async () => {
        const {jobs, count} = await mcp.ok('submit_job', {manifest: `name: part
matrix: {n: [2, 3]}
command: echo $((MATRIX_N * 10)) > out/result.json
---
name: total
inputs: [{from: part}]
command: find in -name result.json | xargs cat | sort | tee out/all.txt`});
        assert.deepEqual([count, ...jobs.map(job => job.name)], [3, 'part', 'part', 'total']);
        const total = await mcp.ok('get_job', {job_id: jobs[2].id, wait_seconds: 300});
        assert.deepEqual([total.status, total.artifacts], ['succeeded', [{path: 'all.txt', size: 6}]]);
        assert.equal((await mcp.ok('read_artifact', {job_id: jobs[2].id, path: 'all.txt'})).content, '20\n30\n');

        const page = await mcp.ok('list_jobs', {name: 'pa*', status: 'succeeded', limit: 1});
        const rest = await mcp.ok('list_jobs', {name: 'pa*', offset: page.next_offset});
        assert.deepEqual([...page.jobs, ...rest.jobs].map(job => job.id), [jobs[1].id, jobs[0].id]);
        const table = await mcp.ok('query_results', {query: "SELECT sum(result) AS sum FROM results WHERE name = 'part'"});
        assert.deepEqual([table.columns, table.rows, table.truncated], [['sum'], [[50]], false]);
        await mcp.fails('submit_job', {manifest: 'command: x\nlimts: {}'}, 'refused', /manifest:2:1: .*"limits"/);
    });

    it('get_job shows a running job, and cancel_job stops it', async () => {
        const {job_id} = await mcp.ok('submit_job', {manifest: {command: 'echo up; sleep 600', limits: {timeout: '10m'}}});
        await eventually(async () => (await mcp.ok('get_job', {job_id})).stdout === 'up\n');
        assert.equal((await mcp.ok('cancel_job', {job_id})).status, 'cancelled');
        await mcp.fails('get_job', {job_id}, 'cancelled');
    });

    it('a long call reports progress, lets others pass, and can be cancelled', async () => {
        const abort = new AbortController(), progress = [];
        const long = mcp.call('execute_python', {code: 'import time; time.sleep(600)', timeout_seconds: 600},
            {signal: abort.signal, onprogress: update => progress.push(update)});
        assert.equal((await mcp.ok('execute_python', {code: 'print(1)'})).stdout, '1\n');
        await eventually(() => /is running/.test(progress.at(-1)?.message));
        abort.abort();
        await assert.rejects(long);
        const id = progress[0].message.match(/^job (\d+)/)[1];
        await eventually(() => sql(`SELECT status FROM results WHERE id = ${id}`) === 'cancelled');
    });

    it('a made tool is announced, checked, run in the sandbox, kept over a restart, and deleted', async () => {
        const tool = {
            name: 'add',
            description: 'Adds ten.',
            input_schema: {type: 'object', properties: {n: {type: 'integer'}}, required: ['n']},
            code: 'import os\ndef run(n): return {"sum": n + 10, "cwd": os.getcwd(), "uid": os.getuid()}',
        };
        await mcp.ok('create_tool', tool);
        await eventually(() => mcp.toolChanges === 1);
        await mcp.fails('add', {n: '1'}, 'invalid_arguments', /n: must be of type integer, not string/);
        await withSession(flags, async restarted => {
            assert.deepEqual((await restarted.tools()).find(({name}) => name === 'add').inputSchema, tool.input_schema);
            assert.deepEqual((await restarted.ok('add', {n: 1})).result, {sum: 11, cwd: '/workspace', uid: 1000});
            await assert.rejects(restarted.call('delete_tool', {name: 'add'}), {code: -32602});
        });
        await mcp.ok('delete_tool', {name: 'add'});
        await eventually(() => mcp.toolChanges === 2);
        await assert.rejects(mcp.call('add', {n: 1}), {code: -32602});
    });

    it('binary output and a wrong argument are answered, and the session goes on', async () => {
        await mcp.fails('execute_python', {code: 1}, 'invalid_arguments', /code: must be of type string, not integer/);
        const {job_id, stdout, notes} =
            await mcp.ok('execute_python', {code: 'import sys; sys.stdout.buffer.write(bytes(range(256)))'});
        assert.match(stdout, /^\ufffd\x01.*ABC.*\ufffd$/s);
        assert.match(notes[0], /base64/);
        const {content} = await mcp.ok('read_artifact', {job_id, stream: 'stdout'});
        assert.deepEqual([...Buffer.from(content, 'base64')], [...Array(256).keys()]);
    });

    it('images stay within what the client accepts', async () => {
        const code = `for n, size in enumerate([3_000_000, 3_000_000, 3_000_000, 9_000_000]):
    open(f"out/{n}.png", "wb").write(bytes.fromhex("${PNG_MAGIC}").ljust(size, b"%d" % n))`;
        const {job_id, images, notes} = await mcp.ok('execute_python', {code});
        assert.equal(images.length, 2);
        assert.match(notes.join(), /Images not shown: 2/);
        assertPng((await mcp.ok('read_artifact', {job_id, path: '2.png'})).images[0]);
        await mcp.fails('read_artifact', {job_id, path: '3.png'}, 'too_large');
        assert.equal((await mcp.ok('read_artifact', {job_id, path: '3.png', offset: 8_999_997})).content, '333');
    });
});
