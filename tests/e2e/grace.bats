#!/usr/bin/env bats
# limits.grace and $SANDBATCH_DEADLINE.

load helpers
load queue

saver() {
    cat >save.py <<'END'
import os, signal, sys, time
def save(*_):
    time.sleep(0.3)
    open("out/saved", "w").write("saved")
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
print("ready", flush=True)
time.sleep(600)
END
}

@test "at the time-out every process gets SIGTERM, and the job ends when the last has exited" {
    saver
    job <<<'{code: [save.py], command: "echo $SANDBATCH_DEADLINE >out/deadline; python3 save.py | cat; echo on",
        limits: {timeout: 3s, grace: 10m}}'
    assert_equal "$(last "status, run_ms BETWEEN 3300 AND 60000, stdout") $(sb get 1 saved)" "timeout|1|ready saved"
    assert_equal "$(last "$(sb get 1 deadline) - strftime('%s', started_at) - startup_ms / 1000 BETWEEN 1 AND 5")" 1
}

@test "a job that ignores SIGTERM is killed after the grace, and one with no grace gets no signal" {
    job <<<'{command: "trap \"echo term\" TERM; while :; do sleep 9; done", limits: {timeout: 1s, grace: 1s}}'
    assert_equal "$(last "status, run_ms >= 2000, stdout")" "timeout|1|term"
    job <<<'{command: "trap \"echo term\" TERM; sleep 9", limits: {timeout: 500ms}}'
    assert_equal "$(last "status, stdout")" "timeout|"
}

@test "a cancel gives the grace too, also in a shared interpreter, and a worker that is told to stop does not wait" {
    saver
    sb submit --allow-path . - <<'END'
- {code: [save.py], command: [python3, save.py], isolation: shared, limits: {grace: 10m}}
- {command: 'trap "echo term" TERM; echo ready; while :; do sleep 9; done', limits: {grace: 10m}}
END
    worker -j 2
    until_printed 1 ready
    until_printed 2 ready
    sb cancel 1 2
    run -1 sb wait 1
    assert_equal "$(sb get 1 saved)" saved
    until_printed 2 term
    stop "$PID"
    assert_equal "$(sql "SELECT status FROM results" | xargs)" "cancelled cancelled"
}

@test "a grace is no way round the policy's longest time-out" {
    policy tested $'extends: strict\nmax: {timeout: 10s}'
    job <<<'{command: [true], limits: {timeout: 8s, grace: 3s}}'
    assert_contains "$stderr" 'timeout and grace together are more than the 10s that policy "tested" allows'
}
