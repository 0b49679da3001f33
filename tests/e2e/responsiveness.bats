#!/usr/bin/env bats
# Slow work never holds up a thread that keeps time. Each test blocks that work outright, and sees the rest go on.

load helpers
load queue
load gateway

# block_reader PATH: makes the path a pipe that gives its reader nothing. The file PATH.reached then says that one waits.
block_reader() {
    rm -f "$1"
    mkfifo "$1"
    # shellcheck disable=SC2016
    start sh -c 'exec 8>"$0"; touch "$1"; exec sleep 600' "$1" "$(basename "$1").reached"
    BLOCKER=$PID
}

# lock_database QUERY: once the query gives a row, holds the write lock until $LOCKER is stopped, and makes ./locked.
lock_database() {
    start /usr/bin/python3 -c 'import signal, sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], timeout=60)
while not db.execute(sys.argv[2]).fetchall():
    time.sleep(0.02)
db.execute("BEGIN IMMEDIATE")
open("locked", "w").close()
signal.pause()' "$SANDBATCH_HOME/sandbatch.db" "$1"
    LOCKER=$PID
}

@test "jobs start, cancels are served and SIGTERM ends the worker while a firing is stuck reading its files" {
    policy slow "extends: strict"
    printf 'command: date\nschedule: {cron: "@yearly"}\n' >job.yaml
    sb schedule add job.yaml --policy slow
    make_due job
    block_reader "$SANDBATCH_HOME/policies/slow.yaml"
    worker
    eventually test -e slow.yaml.reached

    queue <<<"command: echo up; sleep 600"
    until_printed 1 up
    sb cancel 1
    until_status 1 cancelled
    kill -TERM "$PID"
    eventually nothing_left
    wait "$PID"
    assert_equal "$(sql "SELECT count(*) FROM results") $(sql "SELECT next_at <= datetime('now', '1 second') FROM schedules")" "1 1"
}

@test "a firing stores its large inputs before it takes the write lock" {
    head -c 9M /dev/urandom >large
    printf 'command: date\ncode: [large]\nschedule: {cron: "@yearly"}\n' >job.yaml
    policy gate "{extends: strict, approval: required}" # so that it need not run
    sb schedule add job.yaml --policy gate
    make_due job
    lock_database "SELECT 1"
    eventually test -e locked
    worker
    eventually compgen -G "$SANDBATCH_HOME/blobs/*"
    stop "$LOCKER"
    until_status 1 held
}

@test "jobs start and cancels are served while the sweep of a dead worker is stuck" {
    local dead=$SANDBATCH_HOME/run/owners/1-dead
    mkdir -p "$dead/runsc@sb-dead"
    block_reader "$dead/runsc@sb-dead/cgroups"
    worker
    eventually test -e cgroups.reached

    queue <<<"command: echo up; sleep 600"
    until_printed 1 up
    sb cancel 1
    until_status 1 cancelled
    stop "$BLOCKER"
    eventually test ! -e "$dead"
}

has_gateway() { pgrep -P "$1" -f sandbatch-gateway; }
has_no_gateway() { ! has_gateway "$1"; }

@test "the time limit holds while the database is locked, and no event is lost" {
    export SITE=$PWD
    serve SERVER 127.0.0.2
    policy net "{extends: open, network: {private: [127.0.0.0/8]}}"
    # Every request is an event.
    sb submit --policy net - <<EOF
command: while :; do curl -s http://$SERVER/hello >/dev/null; sleep 0.2; done
network: {allow: ['$SERVER']}
limits: {timeout: 6s}
EOF
    lock_database "SELECT 1 FROM events WHERE kind = 'gateway_allowed'"
    worker
    eventually test -e locked
    has_gateway "$PID"
    # The gateway goes only once the host has ended the attempt, whatever the guest does about the limit.
    eventually has_no_gateway "$PID"
    assert_equal "$(last status)" running
    stop "$LOCKER"
    until_status 1 timeout
    (($(events gateway_allowed | wc -l) >= $(seen SERVER | grep -c /hello)))
}
