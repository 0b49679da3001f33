#!/usr/bin/env bats
# The MCP server. The tests proper are in tests/mcp/, since the official clients are Node packages.
# shellcheck disable=SC2154 # bats's `run` sets $stderr

load helpers
load serve

setup_file() {
    cd "$ROOT/tests/mcp" || return
    # 2.x of the client declares Node 20. On Debian 12's Node 18 npm warns, and the tests show whether it works.
    node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
        echo "# warning: @modelcontextprotocol/client wants Node 20 or later, and this is $(node --version)" >&3
    cmp -s package-lock.json node_modules/.installed || { npm ci && cp package-lock.json node_modules/.installed; }
}

# suite NAME [CLIENT]: prints all but the cases that passed, which would bury the one that failed.
suite() {
    MCP_CLIENT=${2:-sdk} timeout 900 node "$ROOT/tests/mcp/$1.test.js" 3>&- |
        sed '/^ *# Subtest: /d; /^ *ok [0-9]/,/^ *\.\.\.$/d'
    return "${PIPESTATUS[0]}"
}

# bats test_tags=slow
@test "every tool works through the official client that shakes hands" { suite tools sdk; }

@test "every tool works through the official stateless client" { suite tools client; }

@test "no call leaves the envelope, and each refusal says what to change" { suite envelope; }

@test "each revision is spoken, and each bad message gets the protocol's answer" { suite wire; }

@test "the server leaves nothing but its submitted jobs, however it ends" { suite lifetime; }

# bats test_tags=slow
@test "the tools work over HTTP through both official clients, within a token's bounds" {
    serve
    URL=$URL suite http
    stop_server "$PID"
}

@test "a bad flag stops the server before it speaks" {
    run --separate-stderr sb mcp --policy nothing </dev/null
    assert_status 2
    assert_contains "$stderr" nothing
    run --separate-stderr sb mcp --allow-path missing </dev/null
    assert_status 2
    assert_contains "$stderr" missing
    run --separate-stderr sb mcp --pip-index http://localhost:8000/simple </dev/null
    assert_status 2
    assert_contains "$stderr" 'policy "strict" does not let pip reach localhost:8000'
    assert_equal "$output" ""
}
