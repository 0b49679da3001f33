#!/usr/bin/env bats
# What must hold whichever front door a job came through.

load helpers
load queue

@test "on_finish hears of a job that an MCP server ran with no worker" {
    echo "on_finish: jq -r .name >>$PWD/told" >"$SANDBATCH_HOME/config.yaml"
    call='{jsonrpc: "2.0", id: 1, method: "tools/call", params: {name: $tool, arguments: $given, _meta: {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}}}'
    {
        jq -nc --arg tool execute_python --argjson given '{"code": "1"}' "$call"
        jq -nc --arg tool submit_job --argjson given '{"manifest": "{name: queued, command: echo}"}' "$call | .id = 2"
        eventually awk 'END { exit NR < 2 }' told
    } | sb mcp --warm 0 >answers
    assert_equal "$(sort told | xargs)" "execute_python queued"
}

@test "a kept sandbox's steps have the policy that it was opened with, whatever becomes of the file" {
    policy own $'extends: strict\nexecutable_workspace: true'
    box=$(sb sandbox open --policy own 3>&-)
    policy own $'extends: strict\nexecutable_workspace: false'
    run sb sandbox exec "$box" -- sh -c 'cp /bin/echo . && ./echo ran'
    rm "$SANDBATCH_HOME/policies/own.yaml"
    sb sandbox exec "$box" -- true || true
    sb sandbox close "$box"
    assert_equal "$output" ran
    assert_equal "$(sql "SELECT count(*), count(DISTINCT policy_id) FROM job WHERE status = 'succeeded'")" "3|1"
}

@test "a signal cancels only the jobs that the command itself created" {
    echo '{key: once, command: "echo up; sleep 600", limits: {timeout: 10m}}' >keyed.yaml
    echo '{command: "sleep 600", limits: {timeout: 10m}}' >own.yaml
    start "$SANDBATCH" run keyed.yaml
    first=$PID
    until_printed 1 up
    start "$SANDBATCH" run keyed.yaml own.yaml
    until_status 2 running
    kill -TERM "$PID"
    wait "$PID" || status=$?
    assert_status 1
    assert_equal "$(sql 'SELECT status, attempts FROM results' | xargs)" "running|1 cancelled|1"

    start "$SANDBATCH" run keyed.yaml >second.out 2>&1
    eventually grep -q up second.out
    stop "$PID"
    assert_contains "$(cat second.out)" "job 1 (keyed) goes on"
    assert_equal "$(sql 'SELECT cancel_code IS NULL FROM job WHERE id = 1')" 1
    stop "$first"
    assert_equal "$(attempts 1)" cancelled
}
