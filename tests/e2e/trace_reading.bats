# Reading a trace: the manual's example, HTTP, scopes, the page's data and the report.

load helpers
load serve

without_times() { sed -E 's/ +[0-9]+\.[0-9]{3}s/ T/g'; }

@test "the manual's example and its three queries give what it says" {
    assert_equal "$(PATH=$(dirname "$SANDBATCH"):$PATH bash <(doc_block tracing sh 1) 2>/dev/null | without_times)" "$(doc_block tracing text 1 | without_times)"
    assert_contains "$(sb query --json "$(doc_block tracing sql 1)" | jq -c .argv)" '["cat","/root/.ssh/id_rsa"]'
    assert_equal "$(sb query --json "$(doc_block tracing sql 2)" | jq -r .target)" /workspace/out/list
    assert_equal "$(sb query --json "$(doc_block tracing sql 3)" | jq -r '.argv[0] + " " + .error')" "cat ENOENT"
}

@test "a trace is in the job's JSON and the page's, and only its scope can query it" {
    mine=$(token mine submit)
    serve
    post "$mine" '/v1/jobs?wait=60s' '{trace: true, command: [touch, out/a]}' -H 'Content-Type: application/yaml'
    for path in /v1/jobs/1 '/v1/jobs/1?trace=true' /page/jobs/1; do
        api "$mine" "$path"
        assert_equal "$(reply '[.trace.entries[] | [.depth, .kind, .text, .outcome]]')" \
            '[[0,"process","touch out/a","exit 0"],[1,"write","/workspace/out/a",null]]'
    done
    count="SELECT (SELECT count(*) FROM processes) || '/' || (SELECT count(*) FROM accesses WHERE kind = 'write') AS n"
    assert_equal "$(sb query --json --scope "$(last scope)" "$count" | jq -r .n)" 1/1
    assert_equal "$(sb query --json --scope other "$count" | jq -r .n)" 0/0
}
