#!/usr/bin/env bats
# The examples of schedules, pipelines and matrices, as they stand in examples/.

load helpers
load queue

@test "the crontab line fires a schedule and runs its job under a real cron daemon" {
    printf 'command: echo tick\nschedule: {cron: "@yearly", timezone: Europe/Amsterdam}\n' >job.yaml
    sb schedule add job.yaml
    make_due job
    { echo "SANDBATCH_HOME=$SANDBATCH_HOME" && cat "$ROOT/examples/crontab/crontab"; } >lines
    start unshare --mount "$BATS_TEST_DIRNAME/examples_cron.sh" lines
    EVENTUALLY_SECONDS=90 until_status 1 succeeded
    assert_equal "$(last "schedule, stdout")" "job|tick"
}

@test "the scheduled agent installs once, remembers, delivers, and never sees the key" {
    local example=$ROOT/examples/scheduled-agent key="Bearer made-up-$RANDOM$RANDOM" server
    local policy=$SANDBATCH_HOME/policies/log-agent.yaml
    start /usr/bin/python3 "$BATS_TEST_DIRNAME/examples_model.py" port "$key"
    eventually test -s port
    server=http://127.0.0.2:$(cat port)
    sed "s|https://api.example.org|$server|; s|^setup: .*|setup: {pip_index: '$server/simple', private: [127.0.0.2]}|" \
        "$example/policy.yaml" >"$policy"
    echo "$key" >"$SANDBATCH_HOME/policies/llm.key"
    sb schedule add "$example/job.yaml" --deliver reports
    for _ in 1 2; do
        make_due log-agent
        sb work --drain
    done
    local answer="('/checkout', 3) ('/invoice', 1) [redacted:email_address]"
    assert_equal "$(cut -d'|' -f2 reports/log-agent/latest/report.md)" "Answer"$'\n'"$answer"$'\n'"$answer"
    assert_equal "$(sql "SELECT name, status FROM results" | xargs)" "setup|succeeded log-agent|succeeded log-agent|succeeded"
    assert_equal "$(sql "SELECT count(*), sum(input_tokens + output_tokens), sum(request LIKE '%you answered%') FROM service_calls")" "4|480|2"
    assert_equal "$(ls reports)" log-agent
    assert_equal "$(sb health | grep -v 'nearly full')" ""
    rm "$SANDBATCH_HOME/policies/llm.key"
    store_lacks "$key"
}

@test "the pipeline cleans, totals and reports" {
    sb run "$ROOT/examples/pipeline/pipeline.yaml"
    assert_equal "$(sb get 3 report.md)" "| Region | Revenue | Share |
|---|--:|--:|
| North | 150.00 | 50% |
| South | 104.75 | 35% |
| West | 45.25 | 15% |

2 rows were left out."
}

@test "the shards read a mounted dataset by the rows of a CSV file, and are merged although one fails" {
    run -1 sb run "$ROOT/examples/shards/job.yaml" --allow-path "$ROOT/examples/shards/readings" --deliver results
    assert_equal "$(tr -d '\r' <results/summary/latest/summary.csv)" 'station,status,readings,highest
Harbour,succeeded,3,21.0
"Ridge, north",failed,,
Valley,succeeded,2,27.5'
    assert_contains "$(sql "SELECT stderr FROM results WHERE status = 'failed'")" "sensor fault"
}

@test "the matrix finds the waits that queueing theory predicts" {
    sb run "$ROOT/examples/matrix/matrix.yaml"
    assert_equal "$(sql "SELECT count(DISTINCT result) FROM results")" 6
    # Erlang's C formula gives 2.67 minutes for three desks at 20 calls an hour.
    assert_equal "$(sql "SELECT result ->> 'mean_wait_minutes' BETWEEN 2.2 AND 3.2 FROM results
                         WHERE params ->> 'desks' || '/' || (params ->> 'calls_an_hour') = '3/20'")" 1
}
