#!/usr/bin/env bats
# Workers that die, are stopped, or have too little room.

load helpers
load queue

sleeper() { queue <<<"{command: 'echo up; sleep 600', limits: {timeout: 1h}${1:+, $1}}"; }

# The processes that run this home's sandboxes.
sandbox_pids() { grep -lsaF -- "$SANDBATCH_HOME/run/" /proc/[0-9]*/cmdline | cut -d/ -f3; }

# all_gone PID...
all_gone() {
    local pid
    for pid; do
        ! grep -qsaF -- "$SANDBATCH_HOME/run/" "/proc/$pid/cmdline" || return 1
    done
}

@test "while a worker is suspended, time limits hold and run times stay true" {
    queue <<'END'
- {name: endless, command: "echo up; sleep 600", limits: {timeout: 4s}}
- {name: overruns, command: "echo up; sleep 6", limits: {timeout: 4s}}
- {name: quick, command: "echo up; sleep 2", limits: {timeout: 7s}}
END
    worker -j 3
    local id
    for id in 1 2 3; do until_printed "$id" up; done
    kill -STOP "$PID"
    sleep 9
    kill -CONT "$PID"
    eventually sql_is "SELECT count(finished_at) FROM results" 3
    assert_equal "$(sql "SELECT status, run_ms BETWEEN 2000 AND 7000 FROM results ORDER BY id" | xargs)" "timeout|1 timeout|1 succeeded|1"
}

@test "a killed worker's sandbox stops by itself, and the next worker runs the job again" {
    sleeper
    worker
    until_printed 1 up
    local pids
    mapfile -t pids < <(sandbox_pids)
    ! all_gone "${pids[@]}" || fail "found no sandbox to watch"
    crash "$PID"
    eventually all_gone "${pids[@]}"
    mkdir -p "$SANDBATCH_HOME/tmp/sandbatch-scratch-0dead0" # as if it had been making a patch; the teardown looks

    worker
    eventually sql_is "SELECT status, attempts FROM results" "running|2"
    assert_equal "$(sql "SELECT status, reason_code, stdout FROM attempts WHERE attempt = 1")" "interrupted|worker_died|up"
    assert_equal "$(sb logs --attempt 1 1)" up
    sb cancel 1
    until_status 1 cancelled
}

@test "a worker that is already running takes over from one that dies" {
    sleeper
    worker
    local first=$PID
    until_printed 1 up
    worker
    crash "$first"
    eventually sql_is "SELECT status, attempts FROM results" "running|2"
}

@test "run sweeps up after a killed run, and leaves its job queued" {
    echo "{command: 'echo up; sleep 600', limits: {timeout: 1h}}" >slow.yaml
    start "$SANDBATCH" run slow.yaml
    until_printed 1 up
    crash "$PID"
    sb exec -- true
    assert_equal "$(sql "SELECT status FROM results WHERE id = 1") $(attempts 1)" "queued interrupted"
    assert_nothing_left
}

@test "a job that outlives worker after worker is given up in the end" {
    sleeper
    local round
    for round in 1 2 3 4 5 6; do
        worker
        eventually sql_is "SELECT status, attempts FROM results" "running|$round"
        crash "$PID"
    done
    sb work --drain
    assert_equal "$(last "status, reason_code, attempts")" "error|worker_died|6"
}

@test "an interrupted job that had network access runs again only if its retries allow" {
    policy net "extends: standard"
    sleeper "policy: net, network: {allow: [example.org]}"
    sleeper "policy: net, network: {allow: [example.org]}, retries: {max: 1, backoff: 10ms}"
    worker -j 2
    until_printed 1 up
    until_printed 2 up
    crash "$PID"
    worker -j 2
    eventually sql_is "SELECT status, attempts FROM results" $'error|1\nrunning|2'
    assert_contains "$(sql "SELECT reason FROM results WHERE id = 1")" "network access"
}

@test "SIGTERM finishes the running job and starts no more" {
    queue <<<"command: echo up; sleep 2; echo done"
    queue <<<"command: date"
    worker -j 1
    until_status 1 running
    kill -TERM "$PID"
    wait "$PID"
    assert_equal "$(sql "SELECT status, attempts FROM results")" $'succeeded|1\nqueued|0'
}

@test "a second SIGTERM interrupts the job, which stays queued with its output kept" {
    sleeper
    worker 2>worker.log
    until_printed 1 up
    kill -TERM "$PID"
    eventually test -s worker.log # two signals that are pending together count as one
    kill -TERM "$PID"
    wait "$PID" || true
    assert_equal "$(last status)" queued
    assert_equal "$(sql "SELECT status, reason_code, stdout FROM attempts")" "interrupted|worker_stopped|up"
}

@test "jobs start by priority, and then in order" {
    printf -- '---\n{name: %s, command: date, priority: %s}\n' low -1 first 0 urgent 5 second 0 | queue
    sb work --drain -j 1
    assert_equal "$(start_order)" "urgent first second low"
}

@test "a job that has waited long enough passes newer ones of a higher priority" {
    faketime -f -1h env ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0" "$SANDBATCH" submit - \
        <<<"{name: old, command: date}"
    queue <<<"{name: new, command: date, priority: 2}"
    sb work --drain -j 1
    assert_equal "$(start_order)" "old new"
}

@test "a worker admits no more than its memory holds" {
    queue <<<"{command: sleep 0.3, limits: {memory: 400M}, matrix: {n: [1, 2, 3, 4]}}"
    sb work --drain -j 4 --memory 1G
    assert_equal "$(peak_concurrency) $(sql "SELECT DISTINCT status FROM results")" "2 succeeded"
}

@test "a worker admits no more than its CPUs hold" {
    queue <<<"{command: sleep 0.3, limits: {cpus: 0.5}, matrix: {n: [1, 2, 3, 4]}}"
    sb work --drain -j 4 --cpus 1
    assert_equal "$(peak_concurrency) $(sql "SELECT DISTINCT status FROM results")" "2 succeeded"
}

@test "small jobs do not starve a large one, and one larger than the worker runs alone" {
    printf -- '---\n{name: %s, command: date, limits: {memory: %s}}\n' a 256M large 900M b 256M huge 2G c 256M | queue
    sb work --drain -j 4 --memory 1G
    assert_equal "$(start_order)" "a large b huge c"
    assert_equal "$(peak_concurrency) $(sql "SELECT DISTINCT status FROM results")" "1 succeeded"
}
