#!/usr/bin/env bats
# GET /metrics, as Prometheus's own checker reads it, and the `token` command. tests/unit/metrics_test.c has the counting.

load helpers
load serve

scrape() {
    api "$reader" /metrics
    assert_reply 200 "$1"
    "${PROMTOOL:-promtool}" check metrics <reply.body
}

@test "promtool accepts the metrics of an empty store, and of one with every family" {
    reader=$(token prometheus read)
    ada=$(token ada submit --isolation shared --max-running 1)
    serve
    scrape 'sandbatch_queue_depth{token="ada"} 0'
    assert_contains "$(reply_header Content-Type)" 'text/plain; version=0.0.4'
    api "" /metrics && assert_reply 401
    api "$ada" /metrics && assert_reply 403

    # A shared token's separate submissions have one sandbox, which another token of its scope does not get.
    for caller in "$ada" "$ada" "$(token bob submit --scope ada --isolation shared)"; do
        post "$caller" '/v1/jobs?wait=2m' 'command: [true]'
        assert_reply 200 '"succeeded"'
    done
    assert_equal "$(sql "SELECT token, start_mode = 'reused' FROM results" | xargs)" 'ada|0 ada|1 bob|0'
    stop_server "$PID"

    echo '{command: [true], schedule: "@daily"}' >late.yaml
    sb schedule add late.yaml
    sql "UPDATE schedule SET next_ms = 1; INSERT INTO service_day VALUES (1, 'a\"b\\c' || char(10), '', 1, 7, 352800)"
    serve --no-worker
    scrape 'sandbatch_starts_total{mode="reused"} 1'
    assert_contains "$output" 'sandbatch_schedule_overdue_seconds{schedule="late"} '
    assert_contains "$output" 'sandbatch_service_tokens_total{service="a\"b\\c\n"} 7'
    assert_contains "$output" 'sandbatch_service_cost_usd_total{service="a\"b\\c\n"} 0.000352800'
    stop_server "$PID"
}

@test "a token is printed once, listed without its secret, and refused when it makes no sense" {
    secret=$(sb token add ada --role submit --max-running 2)
    assert_equal "$(sb token ls --json | jq -c '[.name, .role, .scope, .policy, .isolation, .max_queued, .max_running]')" \
        '["ada","submit","ada","strict","fresh",100000,2]'
    run -1 grep -rqaF "${secret#sbt_}" "$SANDBATCH_HOME"
    while IFS='|' read -r words message; do
        # shellcheck disable=SC2086 # several words
        run -2 sb token $words
        assert_contains "$output" "$message"
    done <<'CASES'
add ada --role read|called ada already
add bob|--role submit, read or admin
add bob --role root|--role submit, read or admin
add b/b --role read|letters, digits
add bob --role read --scope s|takes no --scope
add bob --role submit --policy nonesuch|nonesuch
add bob --role submit --isolation none|fresh or shared
add bob --role submit --max-queued 0|max-queued
rm bob|no token of that name
CASES
    sb token rm ada
    assert_equal "$(sb token ls --json)" ""
}
