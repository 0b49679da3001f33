#!/usr/bin/env bats
# The commands that run jobs and wait for them: run, exec, work, wait and logs.

load helpers
load start_modes

@test "run streams a lone job's output, and its row is in the stock shell" {
    echo 'command: "echo out; echo err >&2"' >nightly.yaml
    run --separate-stderr sb run nightly.yaml
    assert_status 0
    assert_equal "$output" out
    assert_contains "$stderr" $'err\n'
    assert_equal "$(last 'id, name, status, runtime, image, policy, start_mode, attempts')" "1|nightly|succeeded|runsc|host|strict|cold|1"
    assert_equal "$(sql "SELECT count(*) FROM results WHERE finished_at > datetime('now', '-1 hour')")" 1
}

@test "output appears while the job is still running, and Ctrl-C cancels the job and cleans up" {
    printf 'command: "echo begun; sleep 600"\n' >job.yaml
    start "$SANDBATCH" run job.yaml >out 2>err
    eventually grep -q begun out
    kill -INT "$PID"
    wait "$PID" || status=$?
    assert_status 1
    assert_equal "$(last 'status, reason_code, stdout')" "cancelled|cancelled|begun"
    assert_equal "$(leftovers)" ""
}

@test "run sleeps while its job does" {
    start "$SANDBATCH" exec -- sh -c 'echo begun; sleep 600' >out 2>err
    eventually grep -q begun out
    ticks() { awk '{ print $14 + $15 }' "/proc/$PID/stat"; }
    local before
    before=$(ticks)
    sleep 2
    # A slow machine can only lower this figure. A loop that spins takes 200.
    (($(ticks) - before < 30)) || fail "used $(($(ticks) - before)) ticks"
}

@test "Ctrl-C also cancels the jobs that have not started" {
    printf 'command: [sleep, "600"]\nmatrix: {n: [1, 2, 3]}\n' >job.yaml
    start "$SANDBATCH" run -j 1 job.yaml >out 2>err
    eventually sql_is "SELECT count(*) FROM results WHERE status = 'running'" 1
    kill -INT "$PID"
    wait "$PID" || true
    assert_equal "$(sql 'SELECT status, count(*) FROM results GROUP BY 1')" "cancelled|3"
}

@test "several jobs give a record each, and the exit code says whether all succeeded" {
    printf 'name: good\ncommand: ["true"]\n---\nname: bad\ncommand: ["false"]\n' >two.yaml
    run --separate-stderr sb run --json two.yaml
    assert_status 1
    assert_equal "$(jq -r '"\(.name) \(.status) \(.exit_code)"' <<<"$output")" $'good succeeded 0\nbad failed 1'
}

@test "run says why a job is tried again" {
    job <<<'{command: "[ $SANDBATCH_ATTEMPT = 2 ] || exit 7", retries: {max: 1, backoff: 3s}}'
    assert_status 0
    assert_contains "$stderr" "after: exited with code 7"
}

@test "a helper's failure is seen although our parent ignored SIGCHLD" {
    echo 'on_finish: ["false"]' >"$SANDBATCH_HOME/config.yaml"
    run -0 env --ignore-signal=CHLD "$SANDBATCH" exec -- true
    assert_contains "$output" "false exited with code 1"
}

@test "run --quiet prints nothing unless the job fails" {
    job --quiet <<<'command: [echo, fine]'
    assert_equal "$status|$output|$stderr" "0||"
    job --quiet <<<'command: "echo broken; exit 4"'
    assert_equal "$status|$output" "1|broken"
    assert_contains "$stderr" "exited with code 4"
}

@test "output goes to the end of a file that stdout already is" {
    { echo before && sb_exec -- echo job && echo after; } >log
    assert_equal "$(cat log)" $'before\njob\nafter'
}

@test "a reader that leaves early does not end the job" {
    sb_exec -- seq 100000 | head -n 1 >first
    assert_equal "$(cat first) $(last status)" "1 succeeded"
}

@test "exec has the exit codes of timeout and Docker" {
    run -42 sb_exec -- sh -c 'exit 42'
    run -124 sb_exec --timeout 200ms -- sleep 600
    run -125 sb_exec --memory lots -- true
    run -126 sb_exec -- /etc
    run -127 sb_exec -- no-such-tool
    assert_contains "$output" no-such-tool
    run -143 sb_exec -- sh -c 'kill $$'
}

@test "exec takes stdin, files and variables from its flags" {
    echo data >table.txt
    echo 'cat - in/table.txt; echo $WHO' >tool.sh
    run --separate-stderr sb_exec -i --input table.txt --code tool.sh -e WHO=me -l team=a --name mine -- sh tool.sh <<<piped
    assert_equal "$output|$stderr" $'piped\ndata\nme|'
    assert_equal "$(last 'name, labels')" 'mine|{"team":"a"}'
}

@test "submit queues, work --drain runs, and wait and logs report" {
    echo 'command: "echo out; echo err >&2"' >job.yaml
    run -0 sb submit job.yaml
    assert_equal "$output $(last status)" "1 queued"
    run -1 sb wait --timeout 100ms 1
    sb work --drain
    run -0 sb wait --json 1
    assert_equal "$(jq -r .status <<<"$output")" succeeded
    run --separate-stderr sb logs 1
    assert_equal "$output|$stderr" "out|err"
}

@test "run runs only its own jobs" {
    echo 'command: ["true"]' >other.yaml
    sb submit other.yaml
    job <<<'command: ["true"]'
    assert_equal "$(sql 'SELECT status FROM results ORDER BY id')" $'queued\nsucceeded'
}

@test "run hands its job to a running worker, and takes it back if that worker stops" {
    start_worker -j 1
    # Only the worker can find runsc, so only it can have run this.
    SANDBATCH_RUNSC=/nowhere job <<<'command: [echo, handed]'
    assert_equal "$status $output" "0 handed"

    echo 'command: [sleep, "600"]' >long.yaml
    sb submit long.yaml
    eventually sql_is "SELECT status FROM results WHERE id = 2" running
    start "$SANDBATCH" exec -- echo taken >out
    eventually sql_is "SELECT status FROM results WHERE id = 3" queued
    kill -TERM "$WORKER"
    wait "$PID"
    assert_equal "$(cat out)" taken
    sb cancel 2
}

@test "without runsc there is one message with the remedy, exit code 3, and no other way of running" {
    SANDBATCH_RUNSC=/nowhere/runsc job <<<'command: [echo, ran]'
    assert_equal "$status|$output" "3|"
    assert_contains "$stderr" "SANDBATCH_RUNSC names /nowhere/runsc"
    assert_equal "$(last 'status, reason_code, exit_code, stdout_bytes')" "error|start_failed||"
}

@test "a runsc that fails is quoted, and what it left running is removed" {
    printf '#!/bin/sh\nsetsid sh -c "sleep 600; :" "$1/" <&- >&- 2>&- &\necho "no such platform" >&2\nexit 1\n' >runsc
    chmod +x runsc
    SANDBATCH_RUNSC=$PWD/runsc job <<<'command: ["true"]'
    assert_status 3
    assert_contains "$(last reason)" "no such platform"
    assert_equal "$(leftovers)" ""
}

@test "a runsc that hangs can be interrupted, and is never asked for the kvm platform" {
    printf '#!/bin/sh\necho "$@" >%s/arguments\nsleep 600\n' "$PWD" >runsc
    chmod +x runsc
    SANDBATCH_RUNSC=$PWD/runsc start "$SANDBATCH" exec -- true 2>err
    eventually test -s arguments
    assert_lacks "$(cat arguments)" kvm
    kill -INT "$PID"
    wait "$PID" || status=$?
    assert_equal "$status $(last status)" "130 cancelled"
}

@test "the sandbox of a killed run ends by itself, and the next run sweeps its cgroup" {
    start "$SANDBATCH" exec -- sh -c 'echo begun; sleep 600' >out
    eventually grep -q begun out
    crash "$PID"
    no_sandbox_process() { ! leftovers | grep -q runsc-sandbox; }
    eventually no_sandbox_process
    assert_contains "$(leftovers)" /sys/fs/cgroup/
    sb_exec -- true
    assert_equal "$(leftovers)" ""
    assert_equal "$(sql 'SELECT status FROM attempts WHERE job_id = 1')" interrupted
}

@test "eleven sandboxes at once do not mistake each other's names" {
    job -j 11 <<<'{command: [sleep, "1"], matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}, limits: {memory: 128M}}'
    assert_status 0
    assert_equal "$(sql 'SELECT status, count(*) FROM results GROUP BY 1')" "succeeded|11"
}

@test "sixty processes fit in the default limit" {
    job <<<'command: "for i in $(seq 60); do sleep 600 & done; echo all"'
    assert_equal "$(last 'status, stdout')" "succeeded|all"
}

@test "the sandbox's cgroup holds memory without swap, and CPU" {
    start "$SANDBATCH" exec --memory 200M --cpus 0.5 -- sh -c 'echo begun; sleep 600' >out 2>err
    eventually grep -q begun out
    local values
    values=$(leftovers | grep ^/sys/fs/cgroup | while read -r folder; do
        grep -hs . "$folder"/{memory.limit_in_bytes,memory.memsw.limit_in_bytes,cpu.cfs_quota_us} \
            "$folder"/{memory.max,memory.swap.max,cpu.max} || true
    done | sort -u | xargs)
    [[ $values == "209715200 50000" || $values == "0 209715200 50000 100000" ]] || fail "found $values"
}

@test "a home with spaces and accents in its path works" {
    export SANDBATCH_HOME="$BATS_TEST_TMPDIR/mes données, 2026"
    run -0 sb exec -- echo fine
    assert_equal "$output" fine
}

@test "the examples do their work" {
    run -0 sb run "$ROOT/examples/hello.yaml"
    assert_contains "$output" "Hello from Python 3"
    sb run "$ROOT/examples/sales-report/job.yaml"
    assert_equal "$(last "json_extract(result, '$.total'), json_extract(result, '$.best_region')")" "866.0|Americas"
    assert_contains "$(sb get 2 report.md)" "| Europe | 257.00 | 30% |"
}
