#!/usr/bin/env bats
# The recipes in examples/agents, with the real programs. Their packages, the repository and the model are served on
# loopback, and the agents run only inside a sandbox.

load ../e2e/helpers
load ../e2e/gateway

setup_file() {
    cd "$ROOT/tests/agents" || return
    cmp -s package-lock.json node_modules/.installed || { npm ci && cp package-lock.json node_modules/.installed; }
}

# serve_with NAME PROGRAM [ARGUMENT...]: like `serve`.
serve_with() {
    start /usr/bin/python3 "$ROOT/tests/$2" 127.0.0.2 "$BATS_TEST_TMPDIR/$1" "${@:3}"
    eventually test -s "$BATS_TEST_TMPDIR/$1.at"
    export "$1=$(<"$BATS_TEST_TMPDIR/$1.at")"
}

setup() {
    common_setup
    export SITE=$BATS_TEST_TMPDIR/site ANTHROPIC_API_KEY=the-real-key OPENAI_API_KEY=the-real-key GEMINI_API_KEY=the-real-key
    export GIT_{AUTHOR,COMMITTER}_NAME=Tester GIT_{AUTHOR,COMMITTER}_EMAIL=tester@example.org GIT_LOGIN=unused:unused
    serve INDEX 127.0.0.2
    /usr/bin/python3 "$ROOT/tests/agents/registry.py" "$SITE" "$INDEX"
    serve_with MODEL agents/model.py

    git init -q -b main app
    printf 'def add(a, b):\n    return a - b\n' >app/add.py
    git -C app add . && git -C app commit -qm "Add add"
    git clone -q --bare app served/team/app.git
    serve_with GIT hosts/git_server.py "$PWD/served"

    cp -r "$ROOT/examples/agents/." .
    sed -i "s|https://git.example.org|http://$GIT|" ./*.yaml
    policy tested "$(sed -E "s|url: https://[^/]*|url: http://$MODEL|
        s|^network: .*|network: {allow: [], private: [127.0.0.2]}|
        s|^fetch: .*|fetch: {allow: ['$GIT']}|
        s|^setup: .*|setup: {allow: [], npm_registry: 'http://$INDEX/npm'}|" policy.yaml)"
}

run_recipe() { run -0 --separate-stderr sb run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested "$1"; }

# check_night RECIPE MICRODOLLARS-FOR-A-CALL OUTPUTS-THAT-A-REPLAY-MAY-CHANGE
check_night() {
    run_recipe "$1"
    local id calls
    id=$(last id) calls=$(seen MODEL | wc -l)
    assert_equal "$(last "status, cause")$(events gateway_refused)" "succeeded|"
    assert_equal "$(sb show --json "$id" | jq -r '.repos[0].commit')" "$(git -C app rev-parse main)"
    assert_equal "$(sb state get notes notes.md)" "fixed add"

    sb apply "$id" --repo app --branch night
    assert_equal "$(git -C app diff --name-only main night) $(git -C app show night:add.py | tail -1)" "add.py     return a + b"

    ((calls >= 2))
    assert_equal "$(last "CAST(round(cost_usd * 1e6) AS INTEGER), input_tokens, cached_input_tokens, output_tokens")" \
        "$((calls * $2))|$((calls * 1000))|$((calls * 600))|$((calls * 50))"

    run -0 --separate-stderr sb retry --replay --diff --json "$id"
    assert_equal "$(jq -c "[.differences - $3, .departure, .warnings]" <<<"$output")" "[[],null,[]]"
    assert_equal "$(seen MODEL | wc -l)" "$calls"
}

@test "Claude Code: a commit in, a branch out, at the right cost, and the same again in a replay" {
    check_night claude-code.yaml $((300 * 3 + 180 + 375 + 50 * 15)) '[]'
}

@test "Codex: the same, and with its own sandbox on it gets a finding" {
    check_night codex.yaml $((400 * 2 + 120 + 50 * 10)) '["stderr"]' # which has its session's id, and timings

    sed -i 's/--dangerously-bypass-approvals-and-sandbox/--sandbox=workspace-write/' codex.yaml
    run_recipe codex.yaml
    assert_equal "$(last "status, cause")" "succeeded|nested_sandbox"
    assert_equal "$(sql "SELECT count(*) FROM findings WHERE kind = 'nested_sandbox'")" 1
}

@test "Gemini CLI: the same" {
    check_night gemini-cli.yaml $((400 * 1 + 60 + 50 * 8)) '[]'
}
