#!/usr/bin/env bats
# Real programs, unchanged, on runsc and on Docker (see need_daemon). tests/full/real_programs.bats has the heavy ones.

load helpers
load images
load real_programs

@test "pytest, Node's test runner, Ruby's minitest and git run as they are" {
    cat >test_it.py <<'END'
import http.server, os, subprocess, threading, urllib.request

def test_a_script_in_a_temporary_folder(tmp_path, capfd):
    script = tmp_path / "run"
    script.write_text("#!/bin/sh\necho ran\n")
    script.chmod(0o755)
    subprocess.run([script], check=True)
    assert capfd.readouterr().out == "ran\n"

def test_a_server_on_localhost():
    server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert b"test_it.py" in urllib.request.urlopen(f"http://localhost:{server.server_port}/").read()

def test_a_terminal():
    assert all(map(os.isatty, os.openpty()))
END
    cat >it.test.js <<'END'
require("node:test")("a server on localhost", async () => {
  const server = require("node:http").createServer((_, reply) => reply.end("hi")).listen(0);
  const text = await (await fetch(`http://localhost:${server.address().port}`)).text();
  server.closeAllConnections();
  server.close();
  require("node:assert").equal(text, "hi");
});
END
    cat >it_test.rb <<'END'
require "minitest/autorun"
require "tempfile"
describe("Ruby") { it("forks and writes") { Tempfile.create { |file| Process.wait(fork { file.syswrite("x") }); _(file.size).must_equal 1 } } }
END
    everywhere $'3 passed\n# pass 1\n1 runs, 1 assertions, 0 failures\nhook\nmerged two' <<'END'
python3 -m pytest -q | grep -o '^3 passed'
node --test it.test.js | grep '^# pass'
ruby it_test.rb | grep -o '^1 runs.*0 failures'
git config --global user.name tester && git config --global user.email tester@example.org
git init -q -b main one && cd one && echo one >file && git add . && git commit -qm one
git clone -q . /tmp/two && cd /tmp/two && printf '#!/bin/sh\necho hook\n' >.git/hooks/pre-commit && chmod +x .git/hooks/pre-commit
echo two >file && git commit -qam two 2>&1
cd /workspace/one && git pull -q /tmp/two && git gc -q && git fsck && echo "merged $(cat file)"
END
}
