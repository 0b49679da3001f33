#!/usr/bin/env bats
# As much at once as a worker and an MCP server can be given, for ThreadSanitizer to watch. See run.sh.

load ../e2e/helpers
load ../e2e/gateway

@test "the program under test is watched" {
    TSAN_OPTIONS=help=1 run sb --version
    assert_contains "$output" ThreadSanitizer
}

@test "a worker runs, gathers, fires, notifies, cancels and stops, all at once" {
    make_site
    echo served >"$SITE/file"
    serve PLAIN 127.0.0.2
    policy online "{extends: strict, network: {allow: ['$PLAIN'], private: [127.0.0.2/32]}, guardrails: {secrets: redact, pii: flag}}"
    echo "on_finish: cat >>'$PWD/finished'" >"$SANDBATCH_HOME/config.yaml"
    echo '{name: fired, schedule: {cron: "@yearly", catch_up: latest}, command: [echo]}' >fired.yaml
    sb schedule add fired.yaml
    sql "UPDATE schedule SET next_ms = next_ms - 2 * 366 * 86400000"
    cat >jobs.yaml <<END
{name: endless, command: sleep 600, limits: {timeout: 10m}, matrix: {n: [1, 2]}, priority: 1}
---
{name: fresh, command: echo \$MATRIX_N | tee out/n, matrix: {n: {range: [1, 6]}}}
---
{name: shared, command: [echo], isolation: shared, matrix: {n: {range: [1, 6]}}}
---
{name: gathers, command: ls in, inputs: [{from: fresh}]}
---
{name: online, command: "curl -sf $PLAIN/file $PLAIN/file", network: {allow: ['$PLAIN']}, matrix: {n: [1, 2]}}
END
    start "$SANDBATCH" work -j 6 --warm 2
    sb submit --policy online jobs.yaml
    eventually sql_is "SELECT count(*) FROM results WHERE name = 'endless' AND status = 'running'" 2
    sb cancel "$(sql "SELECT min(id) FROM results WHERE name = 'endless'")"
    EVENTUALLY_SECONDS=300 eventually sql_is "SELECT count(*) FROM results WHERE finished_at IS NOT NULL AND reason_code <> 'missed'" 17
    assert_equal "$(sql "SELECT name, status, reason, stderr FROM results WHERE status <> 'succeeded' AND name NOT IN ('endless', 'fired')")" ""
    assert_equal "$(sql "SELECT count(*) FROM results WHERE status = 'succeeded'")" 16
    eventually test -s finished
    stop "$PID"
    assert_equal "$(sql "SELECT status FROM results WHERE name = 'endless' ORDER BY id" | xargs)" "cancelled queued"
}

@test "an MCP server answers calls of every kind at once, and ends in the middle of others" {
    timeout 600 node "$BATS_TEST_DIRNAME/busy_server.mjs" 3>&-
}
