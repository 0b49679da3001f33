#!/usr/bin/env bats
# How the host schedules gVisor: as batch work, and on CPUs of its own while a job works.

load helpers

setup() {
    common_setup
    read -r FIRST SECOND _ < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))')
    [ -n "$SECOND" ] || skip "it needs two CPUs"
    unshare --time true || skip "it needs root"
    CPUS=$FIRST,$SECOND
    # Claims on CPUs are known within one time namespace, and other tests make some too.
    start unshare --time sleep 600
    CLAIMS=/proc/$PID/ns/time_for_children
    eventually test ! "$CLAIMS" -ef /proc/self/ns/time
}

BUSY='command: "while :; do :; done"'

need_host() { [ "$(stat -Lc %i /proc/self/ns/pid)" = $((0xEFFFFFFC)) ] || skip "nothing is pinned in a container"; }
start_sandbatch() { start nsenter --time="$CLAIMS" taskset -c "$CPUS" "${WRAPPER[@]}" "$SANDBATCH" "$@"; }

# hold KEYS [LIMITS]: one more `run` starts a job, which stays.
hold() {
    RUNNING=$((${RUNNING-0} + 1))
    echo "{$1, limits: {timeout: 5m, ${2-}}}" >"job$RUNNING.yaml"
    start_sandbatch run --policy standard "job$RUNNING.yaml"
    eventually sql_is "SELECT count(*) FROM results WHERE status = 'running'" "$RUNNING"
}

# A line for each sandbox: the scheduling policy and the CPUs of its threads and its children's, if they all agree.
sandboxes() {
    local parents
    parents=$(pgrep -d, -f -- " --root=$SANDBATCH_HOME/.* run --bundle ") || return 0
    pgrep -P "$parents" -f ^runsc-sandbox | python3 -c 'import glob, os, sys
def threads(pid):
    for task in glob.glob(f"/proc/{pid}/task/*"):
        yield int(os.path.basename(task))
        for child in open(task + "/children").read().split():
            yield from threads(child)
for pid in sys.stdin.read().split():
    for policy, *cpus in {(os.sched_getscheduler(t), *sorted(os.sched_getaffinity(t))) for t in threads(pid)}:
        print("batch" if policy == os.SCHED_BATCH else "other", *cpus)' | sort
}

scheduled_on() { [ "$(sandboxes)" = "$(printf 'batch %s\n' "$@" | sort)" ]; }
assert_sandboxes() { EVENTUALLY_SECONDS=30 eventually scheduled_on "$@" || fail "they are: $(sandboxes)"; }
claimed_cpus() {
    python3 -c 'import fcntl, struct, sys
for cpu in sys.argv[2:]:
    lock = fcntl.fcntl(open(sys.argv[1]), fcntl.F_GETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, int(cpu), 1, 0))
    if struct.unpack("hhqqi", lock)[0] != fcntl.F_UNLCK:
        print(cpu)' "$CLAIMS" "$FIRST" "$SECOND"
}
claims_are() { [ "$(claimed_cpus | xargs)" = "$1" ]; }

# bats test_tags=slow
@test "no two jobs are pinned to one CPU, and one that found none free gets the CPU of one that ends" {
    need_host
    hold "$BUSY"
    hold "$BUSY, isolation: shared" "cpus: 0.5"
    assert_sandboxes "$FIRST" "$SECOND"
    hold "$BUSY"
    assert_sandboxes "$FIRST" "$SECOND" "$FIRST $SECOND"
    sb cancel 1
    assert_sandboxes "$FIRST" "$SECOND"
}

@test "a job that only waits gives up its CPU, and gets it back when it works again" {
    need_host
    CPUS=$SECOND
    hold 'command: "while :; do timeout 1 sh -c \"while :; do :; done\"; sleep 2; done"'
    eventually claims_are "$SECOND"
    eventually claims_are ""
    eventually claims_are "$SECOND"
}

@test "a job gets as many CPUs as its cpus, and a killed worker's are free again" {
    need_host
    hold "$BUSY" "cpus: 1.5"
    eventually claims_are "$FIRST $SECOND"
    crash "$PID"
    eventually claims_are ""
    sb cancel 1
    sb work --drain
}

@test "a sandbox that waits for a job has no CPU" {
    need_host
    start_sandbatch work --warm 1
    eventually test -e "$SANDBATCH_HOME/run/serving"
    sb exec -- true
    eventually compgen -G "$SANDBATCH_HOME/run/owners/*/*/waiting"
    assert_sandboxes "$FIRST $SECOND"
    claims_are ""
}

@test "gVisor counts every CPU, so that a pinned job's threads run side by side, and the job sees its cpus" {
    local isolation
    for isolation in fresh shared; do
        echo "{command: 'grep -c ^processor /proc/cpuinfo; nproc', isolation: $isolation}" >job.yaml
        assert_equal "$(nsenter --time="$CLAIMS" taskset -c "$CPUS" "$SANDBATCH" run job.yaml | xargs)" "2 1"
    done
}

@test "nothing is pinned in a container" {
    WRAPPER=(unshare --pid --fork --mount-proc)
    hold 'command: "echo began; while :; do :; done"'
    has_begun() { sb logs 1 | grep began; }
    eventually has_begun
    assert_sandboxes "$FIRST $SECOND"
    claims_are ""
    sb cancel 1
    has_ended() { [ -z "$(sandboxes)" ]; }
    eventually has_ended
}
