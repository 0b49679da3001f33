#!/usr/bin/env bats
# An ordinary user on runsc: in cgroups that were delegated by hand, and with none. The tests themselves need root.
# shellcheck disable=SC2016,SC2034,SC2154 # jobs' commands are quoted on purpose; helpers and bats share variables

load helpers
load images

setup_file() {
    # The user cannot reach bats's folders, or perhaps the build.
    PLACE=$(mktemp -d)
    export PLACE
    cp -r "$(dirname "$SANDBATCH")"/../{bin,libexec} "$PLACE"
    cp "$(command -v "${SANDBATCH_RUNSC:-runsc}")" "$PLACE/runsc"
    chmod -R a+rX "$PLACE"
}

teardown_file() { rm -rf "$PLACE"; }

setup() {
    export SANDBATCH_HOME=$PLACE/$BATS_TEST_NUMBER/home
    install -d -m 700 -o nobody "$SANDBATCH_HOME"
    cd "$PLACE" || return
    STARTED=() DELEGATED=() RUNSC=$PLACE/runsc AROUND=()
}

teardown() {
    local clean=0 folder
    common_teardown || clean=1
    for folder in "${DELEGATED[@]}"; do
        # This fails if a process or a cgroup was left in it.
        [ ! -d "$folder" ] || rmdir "$folder" || clean=1
    done
    return "$clean"
}

unified() { [ -f /sys/fs/cgroup/cgroup.controllers ]; }

# delegate CONTROLLER...: gives the user a cgroup with those controllers, for as_user to start in.
delegate() {
    local name=sandbatch-test-${PLACE##*.}-$BATS_TEST_NUMBER controller top
    if unified; then
        echo '+memory +pids +cpu' >/sys/fs/cgroup/cgroup.subtree_control
        top=/sys/fs/cgroup/$name
        mkdir -p "$top/user"
        for controller; do [ "$controller" = cpuacct ] || echo "+$controller" >"$top/cgroup.subtree_control"; done
        JOINED=("$top/user") DELEGATED=("$top/user" "$top")
    else
        for controller; do
            top=/sys/fs/cgroup/$controller$(sed -nE "s/^[0-9]+:([^:]*,)?$controller(,[^:]*)?://p" /proc/self/cgroup)
            [ -d "$top" ] || top=/sys/fs/cgroup/$controller
            mkdir -p "$top/$name"
            DELEGATED+=("$top/$name")
        done
        JOINED=("${DELEGATED[@]}")
    fi
    chown -R nobody "${JOINED[@]}"
}

delegate_all() { delegate memory pids cpu cpuacct; }
allow_rlimits() { echo 'allow_rlimits_only: true' >"$SANDBATCH_HOME/config.yaml"; }

# Replaces the shell with sandbatch, as the user and with as little environment as cron gives.
become_user() {
    local folder
    for folder in "${JOINED[@]}"; do echo 0 >"$folder/cgroup.procs"; done
    exec setpriv --reuid nobody --regid nogroup --clear-groups "${AROUND[@]}" \
        env -i ASAN_OPTIONS="$ASAN_OPTIONS" UBSAN_OPTIONS="$UBSAN_OPTIONS" SANDBATCH_RUNSC="$RUNSC" \
        "$PLACE/bin/sandbatch" --home "$SANDBATCH_HOME" "$@"
}

as_user() { (become_user "$@"); }

# Root must not be the one to make SQLite's side files.
sql() { setpriv --reuid nobody --regid nogroup --clear-groups sqlite3 -init /dev/null -cmd '.timeout 20000' "$SANDBATCH_HOME/sandbatch.db" "$@"; }

enforced() { sql "SELECT enforced ->> 'memory', enforced ->> 'swap', enforced ->> 'cpus' FROM attempts ORDER BY job_id DESC LIMIT 1"; }
cgroup_name() { if unified; then echo 'cgroup v2'; else echo 'cgroup v1'; fi; }

# With its guest stopped, a sandbox cannot notice that its channel has closed.
kill_worker_under_deaf_sandbox() {
    start become_user exec -- sh -c 'echo up; sleep 1; kill -STOP 1; sleep 600' >"$BATS_TEST_TMPDIR/out"
    eventually grep -q up "$BATS_TEST_TMPDIR/out"
    sleep 2
    crash "$PID"
    assert_contains "$(leftovers)" runsc
}

@test "an ordinary user's job can be root, and finds the owners of an image that the user imported" {
    delegate_all
    run --separate-stderr as_user exec --policy standard --user root -- sh -ec 'useradd ada; echo >/usr/bin/new; su ada -c "id -un"'
    assert_equal "$status $output" "0 ada"
    local root=$BATS_TEST_TMPDIR/root
    tiny_root "$root"
    mkdir -p "$root/etc" "$root/home/ada"
    cp "$(type -P find)" "$root/bin/"
    ldd "$root/bin/find" | grep -o '/[^ ]*' | xargs cp --parents --target-directory "$root"
    install -o 1234 -g 99 -m 2640 /dev/null "$root/home/ada/note"
    tar -C "$root" -c . | as_user image import owned - >/dev/null
    run --separate-stderr as_user exec --policy standard --image owned --user root -- find /home -type f -printf '%U:%G %m'
    assert_equal "$output" "1234:99 2640"
    run --separate-stderr as_user exec --image owned -- find /home
    assert_equal "$output" /home
}

@test "in a delegated cgroup a job runs as uid 1000, and the cgroup holds its limits" {
    delegate_all
    run --separate-stderr as_user exec -- sh -c 'id -u; id -g; echo kept >out/file; touch /etc/file || echo refused'
    assert_status 0
    assert_equal "$output|$(sql 'SELECT path FROM artifacts')" $'1000\n1000\nrefused|file'
    assert_equal "$(enforced)" "$(cgroup_name)|$(cgroup_name)|$(cgroup_name)"

    run --separate-stderr as_user exec --memory 128M --disk 80M -- awk '/^MemTotal/ { print $2 }' /proc/meminfo
    assert_equal "$output" 131072

    run as_user exec --memory 128M -- python3 -c 'b"x" * (512 << 20)'
    assert_equal "$(last 'status, peak_memory_bytes > 0 OR peak_memory_bytes IS NULL')" "oom|1"
}

@test "an ordinary user's shared jobs are protected from each other" {
    delegate_all
    local folder=$PLACE/$BATS_TEST_NUMBER
    install -m 644 "$ROOT/tests/e2e/programs/hostile_neighbour.py" "$folder"
    install -m 644 /dev/stdin "$folder/job.yaml" <<'END'
{command: [python3, hostile_neighbour.py], code: [hostile_neighbour.py], isolation: shared, matrix: {n: [1, 2]}}
END
    as_user run -q -j 1 "$folder/job.yaml"
    assert_equal "$(last 'status, start_mode, stdout, stderr')" "succeeded|reused|2 others, allowed: []|"
}

@test "a home on a mount with nosuid and nodev will do, or an old runsc is named as the cause" {
    delegate_all
    export -f become_user
    run unshare --mount bash -ec "$(declare -p JOINED AROUND RUNSC)"'
        mount --bind "$SANDBATCH_HOME" "$SANDBATCH_HOME"
        mount -o remount,bind,nosuid,nodev,noatime "$SANDBATCH_HOME"
        become_user exec -- sh -c "grep \" / \" /proc/mounts | tail -n 1"'
    if [[ $("$RUNSC" --version) == *"version 0.0~2022"* ]]; then
        assert_contains "$status $output" "125 sandbatch: job 1 (exec): error: runsc ended while starting, as old builds do"
    else
        [[ $status == 0 && $output =~ \ ro[,\ ] ]] || fail "the job did not see a read-only root"
    fi
}

@test "with no cgroup a job is refused, in one message with the cause and the remedies" {
    run --separate-stderr as_user exec -- echo ran
    assert_status 125
    assert_equal "$output|$(wc -l <<<"$stderr")" "|1"
    assert_contains "$stderr" "no cgroup can be had"
    assert_contains "$stderr" "cannot write to /sys/fs/cgroup"
    assert_contains "$stderr" "run as root"
    assert_contains "$stderr" "allow_rlimits_only: true"
}

@test "with the operator's opt-in rlimits hold, and nothing else is claimed" {
    allow_rlimits
    run as_user exec --memory 128M -- python3 -c 'b"x" * (512 << 20)'
    assert_contains "$output" MemoryError
    assert_equal "$(last status)" failed
    assert_equal "$(enforced)" "RLIMIT_AS, for each process||RLIMIT_CPU, for each process"

    run as_user exec --cpus 0.01 --timeout 60s -- sh -c 'while :; do :; done'
    assert_equal "$(last 'status, signal IN (9, 24)')" "failed|1"
}

@test "the opt-in does not weaken a job that can have a cgroup" {
    delegate_all
    allow_rlimits
    as_user exec -- true
    assert_equal "$(enforced)" "$(cgroup_name)|$(cgroup_name)|$(cgroup_name)"
}

@test "a cgroup without the cpu controller is refused, or with the opt-in holds the rest" {
    delegate memory pids
    run as_user exec -- true
    assert_status 125
    assert_contains "$output" "CPU time"
    allow_rlimits
    as_user exec -- true
    assert_equal "$(enforced)" "$(cgroup_name)|$(cgroup_name)|RLIMIT_CPU, for each process"
}

@test "with no cgroup, a sandbox that no longer answers is destroyed" {
    allow_rlimits
    run as_user exec --timeout 1s -- sh -c 'kill -STOP 1; sleep 600'
    assert_status 124
    assert_equal "$(leftovers)" ""
}

@test "with no cgroup, a dead worker's sandbox is swept, and a process that took over an id is spared" {
    allow_rlimits
    kill_worker_under_deaf_sandbox
    start setpriv --reuid nobody --regid nogroup --clear-groups sleep 600
    local records=("$SANDBATCH_HOME"/run/owners/*/*/processes) line
    line=$(sed -n "1s/^[0-9]*/$PID/p" "${records[0]}")
    echo "$line" >>"${records[0]}"

    as_user cancel 1
    as_user work --drain
    assert_equal "$(leftovers)" ""
    [[ $(ps -o state= "$PID") == S ]]
}

@test "in a delegated cgroup, a dead worker's sandbox is swept" {
    delegate_all
    kill_worker_under_deaf_sandbox
    # On v2 the dead worker has left its leaf, which the next one to run a job uses and removes.
    if unified; then JOINED=("${JOINED[0]}/supervisor"); fi
    as_user cancel 1
    as_user work --drain
    assert_equal "$(leftovers)" ""
    as_user exec -- true
}

@test "restricted user namespaces give one message with the cause and the remedy" {
    allow_rlimits
    # The limit belongs to the outer of two namespaces made here, and the inner one only drops root's powers.
    AROUND=(unshare --map-root-user sh -ec 'echo 1 >/proc/sys/user/max_user_namespaces; exec "$@"' -
        unshare --map-user 65534 --map-group 65534)
    run --separate-stderr as_user exec -- true
    assert_status 125
    assert_equal "$(wc -l <<<"$stderr")" 1
    assert_contains "$stderr" "runsc needs a user namespace"
    assert_contains "$stderr" "user.max_user_namespaces"
}

@test "a missing runsc gives one message with the cause and the remedy" {
    RUNSC=$PLACE/absent
    run --separate-stderr as_user exec -- true
    assert_status 125
    assert_equal "$(wc -l <<<"$stderr")" 1
    assert_contains "$stderr" "SANDBATCH_RUNSC names $PLACE/absent"

    local program
    program=$(realpath "$(PATH=$PATH:/usr/local/bin:/usr/bin command -v runsc)")
    run unshare --mount sh -ec 'for file in "$0" /usr/bin/runsc /usr/local/bin/runsc; do
        [ ! -e "$file" ] || mount --bind /dev/null "$file"; done; exec "$@"' "$program" \
        env -u SANDBATCH_RUNSC "$SANDBATCH" --home "$BATS_TEST_TMPDIR/home" exec -- true
    assert_status 125
    assert_contains "$output" "runsc (gVisor) is not installed; install it with"
}

@test "root of a user namespace with no other user runs jobs" {
    delegate_all
    AROUND=(unshare --map-root-user)
    run --separate-stderr as_user exec -- id -u
    assert_equal "$status $output" "0 1000"
}

@test "a job that would start from a snapshot starts without one" {
    delegate_all
    install -d -o nobody "$SANDBATCH_HOME/policies"
    policy saved $'extends: strict\nsnapshots: true'
    run --separate-stderr as_user exec --policy saved --preload json -- python3 -c 'print(6 * 7)'
    assert_equal "$status $output $(last start_mode)" "0 42 cold"
}

@test "doctor names the remedies for a missing cgroup, and warns of what rlimits do not hold" {
    run --separate-stderr as_user doctor --runtime runsc --json
    assert_status 3
    assert_contains "$(jq -r .remedy <<<"$output")" allow_rlimits_only
    allow_rlimits
    run --separate-stderr as_user doctor --runtime runsc --json
    assert_status 0
    # An old runsc has a warning of its own, under settings.
    assert_equal "$(jq -r 'select(.result != "ok" and .check != "settings") | .check + "=" + .result' <<<"$output" | xargs)" \
        "cpus=warning memory=warning root_memory=warning"
}

# bats test_tags=slow
@test "a job is traced without root too" {
    delegate_all
    as_user exec --trace -- touch out/a
    assert_equal "$(sql "SELECT argv, target FROM processes JOIN accesses USING (pid) WHERE kind = 'write'")" \
        '["touch","out/a"]|/workspace/out/a'
}

# On runsc 2022, `ls FILE` fails in any job.
# bats test_tags=slow,needs-runsc-2024
@test "an ordinary user builds a Dockerfile, and root jobs see its owners" {
    delegate_all
    tiny_root tiny
    mkdir context
    echo data >context/file
    printf '%s\n' 'FROM tiny' 'COPY --chown=7:8 --chmod=600 file /app/' 'RUN cat /app/file >/app/copy' >context/Dockerfile
    chmod -R a+rX tiny context
    as_user image import tiny tiny
    as_user image build built context
    run -0 --separate-stderr as_user exec --policy standard --user root --image built -- \
        sh -c 'cat /app/copy; set -- $(ls -ln /app/file); echo $1 $3 $4'
    assert_equal "$(xargs <<<"$output")" "data -rw------- 7 8"
}
