#!/usr/bin/env bats
# How the host schedules gVisor: as batch work, and a shared sandbox on a CPU of its own.

load helpers

setup() {
    common_setup
    read -r FIRST SECOND _ < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))')
    [ -n "$SECOND" ] || skip "it needs two CPUs"
    unshare --net true || skip "it needs root"
    CPUS=$FIRST,$SECOND
    # Claims on CPUs are known within one network namespace, and other tests make some too.
    start unshare --net sleep 600
    NETWORK=/proc/$PID/ns/net
    eventually test ! "$NETWORK" -ef /proc/self/ns/net
}

need_host() { [ "$(stat -Lc %i /proc/self/ns/pid)" = $((0xEFFFFFFC)) ] || skip "nothing is pinned in a container"; }
start_sandbatch() { start nsenter --net="$NETWORK" taskset -c "$CPUS" "${WRAPPER[@]}" "$SANDBATCH" "$@"; }

# hold COUNT KEYS: one more `run` starts that many jobs at once, which stay.
hold() {
    printf '{command: [sleep, "600"], matrix: {n: [%s]}, %s}' "$(seq -s, "$1")" "$2" >job.yaml
    start_sandbatch run -j "$1" job.yaml
    RUNNING=$((${RUNNING-0} + $1))
    eventually sandboxes_are "$RUNNING"
}

# A line for each sandbox: its kernel's scheduling policy and CPUs.
sandboxes() {
    local parents pid
    parents=$(pgrep -d, -f -- " --root=$SANDBATCH_HOME/.* run --bundle ") || return 0
    for pid in $(pgrep -P "$parents" -f ^runsc-sandbox); do
        python3 -c 'import os, sys
pid = int(sys.argv[1])
print("batch" if os.sched_getscheduler(pid) == os.SCHED_BATCH else "other", *sorted(os.sched_getaffinity(pid)))' "$pid"
    done | sort
}

sandboxes_are() { [ "$(sandboxes | wc -l)" = "$1" ]; }
scheduled_on() { [ "$(sandboxes)" = "$(printf 'batch %s\n' "$@" | sort)" ]; }
assert_sandboxes() { EVENTUALLY_SECONDS=10 eventually scheduled_on "$@" || fail "they are: $(sandboxes)"; }

# bats test_tags=slow
@test "no two shared sandboxes are pinned to one CPU, even by two commands, and a killed one's CPU is free again" {
    need_host
    hold 1 "isolation: shared"
    local first=$PID
    hold 2 "isolation: shared"
    assert_sandboxes "$FIRST" "$SECOND" "$FIRST $SECOND"

    sb cancel 2 3
    stop "$PID"
    crash "$first"
    sb cancel 1
    sb work --drain
    RUNNING=0
    eventually sandboxes_are 0
    hold 2 "isolation: shared"
    assert_sandboxes "$FIRST" "$SECOND"
}

@test "a fresh sandbox, and a shared one that may use two CPUs, is not pinned" {
    hold 1 "isolation: fresh"
    hold 1 "isolation: shared, limits: {cpus: 2}"
    assert_sandboxes "$FIRST $SECOND" "$FIRST $SECOND"
}

# bats test_tags=slow
@test "a worker keeps to its own CPUs, and frees one with the sandbox that had it" {
    need_host
    CPUS=$SECOND
    start_sandbatch work
    eventually test -e "$SANDBATCH_HOME/run/serving"
    claims() { nsenter --net="$NETWORK" grep -o 'sandbatch-cpu-.*' /proc/self/net/unix || true; }
    hold 1 "isolation: shared"
    assert_equal "$(claims)" "sandbatch-cpu-$SECOND"
    sb cancel 1
    none_is_claimed() { [ -z "$(claims)" ]; }
    eventually none_is_claimed
}

@test "nothing is pinned in a container" {
    WRAPPER=(unshare --pid --fork --mount-proc)
    hold 1 "isolation: shared"
    assert_sandboxes "$FIRST $SECOND"
    sb cancel 1
    eventually sandboxes_are 0
}
