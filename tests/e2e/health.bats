#!/usr/bin/env bats
# What tells an operator that something is amiss: missed firings, the view `workers`, and `health`.

load helpers
load queue

# causes: what `health` complains of. The disk of the machine that runs the tests is not theirs to judge.
causes() { sb health --json | jq -r 'select(.cause != "disk_nearly_full") | .cause' | xargs; }

@test "a worker's absence shows in health and schedule ls, and its missed firings reach both hooks" {
    policy gate "{extends: strict, approval: required}" # so that nothing need run
    printf 'command: date\npolicy: gate\nschedule: {cron: "@yearly"}\n' >job.yaml
    echo "on_finish: cat >>$PWD/global" >"$SANDBATCH_HOME/config.yaml"
    run -2 sb schedule add job.yaml --on-finish ''
    sb schedule add job.yaml --on-finish "test -e $PWD/mended && cat >>$PWD/own"
    assert_equal "$(causes)" ""
    assert_lacks "$(sb schedule ls)" overdue

    sql "UPDATE schedule SET next_ms = strftime('%s', 'now', 'start of year', '-3 years') * 1000"
    run -1 sb health
    assert_contains "$output" 'the schedule "job" is overdue'
    assert_contains "$(sb schedule ls | tr '[:upper:]' '[:lower:]')" overdue
    assert_equal "$(sb schedule ls --json | jq .overdue)" true

    sb work --drain
    assert_equal "$(jq -r '[.status, .reason_code, .schedule, .reason[:9]] | join("|")' global)" "skipped|missed|job|3 firings"
    assert_equal "$(causes)" hook_stuck
    touch mended
    sql "UPDATE outbox SET due_ms = 0 WHERE failures"
    queue <<<"{command: date, policy: gate}"
    sb cancel 3
    sb work --drain
    assert_equal "$(jq .id own | xargs), $(jq .id global | xargs), $(causes)" "1, 1 3, "
}

@test "workers says who is busy, and health sees one that is missing, dead or silent, and a stuck delivery" {
    sb submit --deliver to - <<<"{command: sleep 600, limits: {timeout: 1h}}"
    assert_equal "$(causes)" no_worker
    worker -j 3
    eventually sql_is "SELECT pid, alive, running, slots, drain FROM workers" "$PID|1|1|3|0"
    assert_equal "$(causes)" ""

    sql "UPDATE worker SET seen_ms = seen_ms - 600000"
    assert_equal "$(sql "SELECT alive FROM workers") $(causes)" "0 worker_silent"
    crash "$PID"
    assert_equal "$(causes)" no_worker

    rmdir to
    sb cancel 1
    sb work --drain
    assert_equal "$(sql "SELECT count(*) FROM workers") $(causes)" "0 delivery_stuck"
}

@test "health is silent on a roomy disk, and names one that is nearly full, or a home with no store" {
    for _ in 1 2; do run -1 sb health --home mistyped; done
    assert_contains "$output" "there is no store in $PWD/mistyped"
    mkdir small
    # shellcheck disable=SC2016
    run -0 unshare --mount sh -c 'mount -t tmpfs -o size=20M small small && export SANDBATCH_HOME=$PWD/small/home
        "$SANDBATCH" gc --quiet; "$SANDBATCH" health; echo $?
        head -c $(($(df --output=avail -B1 small | tail -1) - 1500000)) /dev/zero >small/filler
        "$SANDBATCH" health; echo $?'
    assert_equal "${#lines[@]} ${lines[0]} ${lines[2]}" "3 0 1"
    assert_contains "${lines[1]}" "is nearly full"
}

@test "a schedule that a wrong clock has put a month ahead is reported, and the next worker brings it back" {
    echo '{command: date, schedule: {cron: "@yearly"}}' >yearly.yaml
    echo '{command: date, schedule: {cron: "0 4 * * *"}}' >job.yaml
    sb schedule add yearly.yaml
    sb schedule add job.yaml
    sql "UPDATE schedule SET next_ms = next_ms + 30 * 86400000 WHERE name = 'job'"
    assert_equal "$(causes)" schedule_ahead
    run -0 sb work --drain
    assert_contains "$output" "the clock has gone back, so the schedule job fires next"
    assert_lacks "$output" yearly
    assert_equal "$(sql "SELECT next_at <= datetime('now', '+1 day') FROM schedules WHERE name = 'job'") $(causes)" "1 "
}
