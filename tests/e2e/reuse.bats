#!/usr/bin/env bats
# Sandboxes that serve more than one job: kept ones, and `isolation: shared`.

load helpers

teardown() {
    if [ -n "${BOX-}" ]; then sb sandbox close "$BOX"; fi
    common_teardown
}

open_box() { BOX=$(sb sandbox open --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested "$@" 3>&-); }
box_is() { [ "$(sb sandbox ls --all --json | jq -r .state)" = "$1" ]; }

@test "files last from step to step, processes do not, and each step is a row" {
    open_box -e WHO=me --name notebook
    sb sandbox exec "$BOX" -- sh -c 'echo $WHO >note; echo 1 >out/first; sleep 600 &'
    run -3 sb sandbox exec "$BOX" -- sh -c 'cat note; echo 2 >out/second; grep -l ^sleep /proc/[0-9]*/comm; exit 3'
    assert_equal "$output" me
    assert_equal "$(sql 'SELECT name, status, start_mode FROM results' | xargs)" \
        "notebook|succeeded|cold notebook|succeeded|reused notebook|failed|reused"
    assert_equal "$(sql 'SELECT job_id, path FROM artifacts' | xargs)" "2|first 3|second"
}

@test "put and get carry files and folders byte for byte" {
    open_box
    mkdir -p lib/deep
    head -c 100K /dev/urandom >lib/deep/data.bin
    sb sandbox put "$BOX" lib
    printf 'a\033[31m' | sb sandbox put "$BOX" - /workspace/notes/raw.txt
    assert_equal "$(sb sandbox get "$BOX" notes/raw.txt)" $'a\033[31m'
    sb sandbox get "$BOX" lib -o back
    diff -r lib back
    run -1 sb sandbox get "$BOX" missing.txt
    assert_contains "$output" 'no file or folder "missing.txt"'
    sb sandbox exec "$BOX" -- sh -c 'mkdir empty; touch notes/more.txt'
    run -2 sb sandbox get "$BOX" empty
    assert_contains "$output" '"empty" holds no regular file'
    run -2 sb sandbox get "$BOX" notes
    assert_contains "$output" '"notes" is a folder of 2 files'
    run -2 sb sandbox put "$BOX" lib ../escape
    run -2 sb sandbox put "$BOX" - notes/ <<<text
    assert_contains "$output" "needs a name"
}

@test "a step's time-out, or a put that does not fit, does not end the sandbox" {
    open_box --disk 1M
    run -124 sb sandbox exec --timeout 2s "$BOX" -- sh -c 'echo kept >note; sleep 600'
    head -c 2M /dev/urandom >big.bin
    run -1 sb sandbox put "$BOX" big.bin
    assert_contains "$output" "No space left"
    assert_equal "$(sb sandbox exec "$BOX" -- cat note)" kept
}

@test "a session keeps variables, and each step has its own input, output and ending" {
    open_box --session
    step() { run --separate-stderr sb sandbox exec "${@:2}" "$BOX" -- python3 -c "$1"; }
    step $'import os, subprocess, sys\ndef fail(): return 1 / 0\nn = input(); subprocess.Popen(["sleep", "600"])' -i <<<$'7\n8'
    run -0 sb sandbox exec "$BOX" -- sh -c 'echo "WORD = 1" >made.py; echo "print(n, sys.argv)" >show.py; ! grep -qs "^.* (sleep) [^Z]" /proc/*/stat'
    step 'import made; print(n, made.WORD, repr(sys.stdin.read()), os.getenv("WHO")); sys.exit(3)' -e WHO=me
    assert_equal "$status $output$stderr" "3 7 1 '' me"
    step 'print(os.getenv("WHO")); fail()'
    assert_equal "$status $output" "1 None"
    assert_contains "$stderr" "def fail(): return 1 / 0"
    assert_lacks "$stderr" .sandbatch-python
    assert_equal "$(sb sandbox exec "$BOX" -- python3 show.py a)" "7 ['show.py', 'a']"

    step 'import signal; signal.alarm(600); os.system("sleep 600 &"); open(0).read(); sys.stdout.close(); os.close(1)'
    assert_equal "$status $output$stderr" "0 "
    step 'print(n, input(), signal.alarm(0)); os.kill(os.getpid(), 11)' -i <<<9
    assert_equal "$status $output" "139 7 9 0"
    assert_contains "$stderr" "session has ended"
    step 'print("n" in dir()); import time; time.sleep(600)' --timeout 5s
    assert_equal "$status $output" "124 False"
    assert_equal "$(sql "SELECT job_id, kind FROM findings" | xargs)" "8|session_lost 9|session_lost"
}

@test "a Python step runs in the session however it is spelled, or is refused with the cause" {
    open_box --session
    step() { run --separate-stderr sb sandbox exec -i "$BOX" -- "$@" <<<'n += 1'; }
    step python3 -c 'import sys; n = 0; open("python-path", "w").write(sys.executable)'
    step python3 -u -c 'n += 1'
    step "$(sb sandbox get "$BOX" python-path)" -Buc 'n += 1'
    step python3 -
    step python3 -O -c 'n += 1'
    assert_status 126
    assert_contains "$stderr" "cannot take the option -O"
    step env python3 -O -c 'print("n" in dir())'
    assert_equal "$status $output" "0 False"

    # A timer of the kernel's kills it between two steps.
    step python3 -c 'import ctypes; libc, timer = ctypes.CDLL(None), ctypes.c_void_p(); print(n)
libc.timer_create(1, (ctypes.c_int * 16)(0, 0, 9, 0), ctypes.byref(timer))
libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 1, 0), None)'
    assert_equal "$status $output" "0 3"
    sleep 1.2
    step python3 -c 'n = 5'
    assert_status 126
    assert_contains "$stderr" "session has ended since the last step"
    step python3 -c 'n = 6'
    step python3 -c 'print(n)'
    assert_equal "$status $output" "0 6"
}

@test "a closed sandbox is gone, and refuses further steps" {
    open_box
    box_is open
    sb sandbox close "$BOX"
    run -125 sb sandbox exec "$BOX" -- true
    assert_contains "$output" closed
    assert_equal "$(sb sandbox ls --json)" ""
}

@test "an idle sandbox expires" {
    open_box --idle 1s
    eventually box_is closed
}

@test "a sandbox whose keeper is killed is closed, and its step is not run again" {
    open_box
    start "$SANDBATCH" sandbox exec "$BOX" -- sh -c 'echo begun; sleep 600' >out 2>err
    eventually grep -q begun out
    local keeper
    keeper=$(ls "$SANDBATCH_HOME/run/owners")
    kill -KILL "${keeper%-*}"
    wait "$PID" || status=$?
    assert_equal "$status $(last attempts)" "125 1"
    box_is closed
}

SHARED='{isolation: shared, matrix: {n: [1, 2, 3]}, limits: {memory: 128M}, command: "
  find /workspace /tmp /dev/shm -name left*; grep -l ^sleep /proc/[0-9]*/comm; echo $MATRIX_N;
  mkdir -p left/deep $HOME/left; touch /tmp/left /dev/shm/left; chmod 0 left; sleep 600 & chmod 500 /workspace"}'

@test "a shared matrix reuses a sandbox, with nothing left between its jobs" {
    job -j 1 <<<"$SHARED"
    assert_equal "$(sql 'SELECT start_mode, isolation, stdout FROM results' | xargs)" \
        "cold|shared|1 reused|shared|2 reused|shared|3"
}

@test "a shared sandbox never passes to another submission" {
    echo "$SHARED" >job.yaml
    sb submit --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    sb submit --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    sb work --drain -j 1
    assert_equal "$(sql 'SELECT start_mode FROM results' | xargs)" "cold reused reused cold reused reused"
}

@test "a job that brings a shared sandbox down costs only itself" {
    job -j 1 <<'END'
script: "import os; data = b'x' * int(os.environ['MATRIX_SIZE'])"
matrix: {size: [1, 1000000000, 2]}
isolation: shared
limits: {memory: 128M}
END
    assert_equal "$(sql 'SELECT status, start_mode FROM results' | xargs)" "succeeded|cold oom|reused succeeded|cold"
}

@test "the retries of a shared matrix share sandboxes, and stay in its run" {
    sb submit - <<<'{command: exit 1, isolation: shared, matrix: {n: [1, 2, 3]}}'
    sb work --drain -j 1
    sb retry 1 2 3
    sb work --drain -j 1
    assert_equal "$(sql 'SELECT start_mode FROM results WHERE parent_id' | xargs)" "cold reused reused"
    assert_equal "$(sql 'SELECT DISTINCT run_id FROM job')" 1
}
