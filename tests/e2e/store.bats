#!/usr/bin/env bats
# The store under strain: many writers, a full disk, gc and backup beside running jobs.
# shellcheck disable=SC2154,SC2030,SC2031  # bats sets stderr, and runs each test in a subshell

load helpers

teardown() {
    local result=0
    common_teardown || result=1
    if mountpoint -q "$BATS_TEST_TMPDIR/disk"; then umount "$BATS_TEST_TMPDIR/disk"; fi
    return "$result"
}

# submit_at_once N: N processes submit job.yaml. Their ids land in `ids`, and their complaints in `errors`.
submit_at_once() {
    local pids=() pid n
    for ((n = 0; n < $1; n++)); do
        "$SANDBATCH" submit job.yaml >>ids 2>>errors 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid" || echo "exit code $?" >>errors
    done
    assert_equal "$(cat errors)" ""
}

# Moves the home to a small file system of its own.
small_disk() {
    DISK=$BATS_TEST_TMPDIR/disk
    mkdir "$DISK"
    mount -t tmpfs -o size=24M sandbatch-test "$DISK"
    export SANDBATCH_HOME=$DISK/home
}

# fill_disk KIB: leaves that much free.
fill_disk() {
    cat /dev/zero >"$DISK/filler" 2>/dev/null || truncate -s "-$1K" "$DISK/filler"
}

@test "fifty submitters make one new store, and one key gives them one job" {
    echo '{command: [true], key: once}' >job.yaml
    submit_at_once 50
    assert_equal "$(uniq -c ids | xargs)" "50 1"
    assert_equal "$(sql 'SELECT count(*) FROM results; SELECT count(*) FROM store_identity' | xargs)" "1 1"
}

@test "fifty submitters beside a reader in an open transaction see no lock error" {
    echo 'command: [true]' >job.yaml
    sb submit job.yaml
    mkfifo commands
    exec {shell}<>commands
    # shellcheck disable=SC2016
    start bash -c 'exec sqlite3 "$SANDBATCH_HOME/sandbatch.db" <commands >answers'
    echo 'BEGIN; SELECT count(*) FROM results;' >&"$shell"
    eventually test -s answers
    submit_at_once 50
    assert_equal "$(sort -u ids | wc -l)" 50
    echo 'SELECT count(*) FROM results; COMMIT; SELECT count(*) FROM results;' >&"$shell"
    eventually grep -qx 51 answers
    assert_equal "$(xargs <answers)" "1 1 51"
}

@test "a store from a newer version is refused untouched" {
    sb submit - <<<'command: [true]'
    sql 'PRAGMA user_version = 999'
    local before command
    before=$(cat "$SANDBATCH_HOME"/sandbatch.db* | sha256sum)
    for command in ls gc 'work --drain' 'exec -- true'; do
        # shellcheck disable=SC2086
        run ! sb $command
        assert_contains "$output" "newer sandbatch"
    done
    assert_equal "$(cat "$SANDBATCH_HOME"/sandbatch.db* | sha256sum)" "$before"
}

@test "a full disk refuses a submission clearly, keeps what was acknowledged, and recovers" {
    small_disk
    sb submit - <<<'command: [true]'
    head -c 300K /dev/urandom >small.bin
    head -c 9M /dev/urandom >large.bin
    local free_kib input
    while read -r free_kib input; do
        echo "{command: [true], inputs: [$input]}" >job.yaml
        fill_disk "$free_kib"
        run -3 --separate-stderr sb submit job.yaml
        assert_equal "$output" ""
        [[ $stderr == *"is full"* || $stderr == *"No space left"* ]] || fail "unclear with $free_kib KiB free"
    done <<<$'0\n40\n100 small.bin\n500 small.bin\n12000 large.bin'
    rm "$DISK/filler"
    assert_equal "$(sb submit job.yaml)" 2
    assert_equal "$(sql 'PRAGMA integrity_check; SELECT count(*) FROM results' | xargs)" "ok 2"
}

@test "a full disk at recording loses no result, and the worker records it once there is room" {
    small_disk
    sb submit - <<<'command: head -c 3000000 /dev/urandom >out/data; echo done'
    fill_disk 5000
    # shellcheck disable=SC2016
    start bash -c 'exec "$SANDBATCH" work --drain 2>errors'
    eventually grep -q "is full" errors
    assert_equal "$(last 'status, attempts')" "running|1"
    rm "$DISK/filler"
    wait "$PID"
    assert_equal "$(last 'status, attempts, stdout')" "succeeded|1|done"
    assert_equal "$(sb get 1 data | wc -c)" 3000000
}

@test "gc makes room on a disk that is quite full" {
    small_disk
    head -c 3M /dev/urandom >data.bin
    echo "{command: [true], inputs: [data.bin], matrix: {a: [$(seq -s, 50)], b: [$(seq -s, 60)]}}" >job.yaml
    sb submit job.yaml >/dev/null
    sb cancel --all
    sb submit - <<<'command: [true]'
    fill_disk 0
    assert_equal "$(sb gc --keep 0 --json | jq -c '[.jobs, .freed_bytes > 5e6]')" "[3000,true]"
    assert_equal "$(sb submit - <<<'command: [true]')" 3002
    assert_equal "$(sql 'PRAGMA integrity_check; SELECT id FROM results' | xargs)" "ok 3001 3002"
    [ -s "$SANDBATCH_HOME/gc-reserve" ]
}

@test "gc beside submissions of the same content never takes it from a job" {
    head -c 8200K /dev/urandom >large.bin
    echo '{script: "print(1)", inputs: [large.bin]}' >job.yaml
    # shellcheck disable=SC2016
    start bash -c 'until [ -e enough ]; do "$SANDBATCH" gc -q --keep 0 || exit; done'
    local round id
    for round in {1..8}; do
        id=$(sb submit job.yaml)
        sb show --review "$id" >/dev/null || fail "round $round lost its content"
        sb cancel "$id"
    done
    touch enough
    wait "$PID"
    sb gc --keep 0
    assert_equal "$(ls "$SANDBATCH_HOME/blobs")$(sql 'SELECT count(*) FROM blob')" 0
}

@test "gc follows its flags, else the configuration, else 30 days" {
    sb submit - <<<'{command: [true], matrix: {n: [1, 2, 3, 4]}}'
    sb cancel 1 2 3
    sql 'UPDATE job SET finished_ms = finished_ms - 31 * 86400000 WHERE id = 1'
    assert_equal "$(sb gc --dry-run)" "would remove 1 job"
    echo 'retention: {keep: 1}' >"$SANDBATCH_HOME/config.yaml"
    assert_equal "$(sb gc --older-than 40d --json | jq .jobs)" 0
    assert_equal "$(sb gc --json | jq .jobs)" 2
    assert_equal "$(sql 'SELECT id FROM results' | xargs)" "3 4"
}

@test "gc refuses an age with no unit, which would be seconds" {
    sb submit - <<<'command: [true]'
    sb cancel 1
    sql 'UPDATE job SET finished_ms = finished_ms - 86400000'
    run -2 sb gc --older-than 30
    assert_contains "$output" "write 30d for days"
    echo 'retention: {older_than: 30}' >"$SANDBATCH_HOME/config.yaml"
    run -2 sb gc
    assert_contains "$output" "config.yaml:1:25"
    rm "$SANDBATCH_HOME/config.yaml"
    assert_equal "$(sb gc --older-than 0 --json | jq .jobs)" 1
}

@test "a backup made while jobs run is a whole home of its own" {
    job <<<'command: head -c 9000000 /dev/urandom >out/large'
    sb submit - <<<'{command: [true], matrix: {n: [1, 2, 3, 4]}}'
    start "$SANDBATCH" work --drain
    eventually sql_is 'SELECT count(*) > 1 FROM attempts' 1
    sb backup copy
    wait "$PID"
    run -2 sb backup copy
    assert_contains "$output" "new or empty folder"

    local digest identity
    digest=$(sb get 1 large | sha256sum)
    identity=$(sql 'SELECT id FROM store_identity')
    sb gc --keep 0
    export SANDBATCH_HOME=$PWD/copy
    assert_equal "$(sb get 1 large | sha256sum)" "$digest"
    assert_equal "$(sql 'PRAGMA integrity_check; PRAGMA journal_mode' | xargs)" "ok wal"
    [ "$(sql 'SELECT id FROM store_identity')" != "$identity" ]
    [ -s copy/policies/tested.yaml ]
    sb work --drain
    assert_equal "$(sql "SELECT count(*) FROM results WHERE status = 'succeeded'")" 5
}

@test "a backup that does not fit leaves nothing that could pass for one" {
    local home=$SANDBATCH_HOME
    sb submit - <<<'command: [true]'
    small_disk
    fill_disk 40
    run -3 sb --home "$home" backup "$DISK/copy"
    assert_contains "$output" "is full"
    [ ! -e "$DISK/copy" ]
}

# damage FILE: changes four bytes in its middle.
damage() { printf oops | dd of="$1" bs=1 seek=4000000 conv=notrunc status=none; }

@test "damaged content never reaches a job, a reader or a backup, and submitting it again mends it" {
    head -c 8200K /dev/zero >large.bin
    job <<<'{command: "sed s/^/x/ in/large.bin >out/large", inputs: [large.bin]}'
    local artifact pack
    artifact=$SANDBATCH_HOME/blobs/$(sql 'SELECT sha256 FROM artifacts')
    pack=$(find "$SANDBATCH_HOME/blobs" -type f ! -path "$artifact")
    damage "$pack"
    run -3 sb retry --wait 1
    assert_contains "$(last 'status, reason')" "error|reading the pack of job 2: the stored content blobs/${pack##*/} is damaged"
    run -3 sb show --review 1
    run -3 sb backup copy
    assert_contains "$output" "submit the same files again"

    damage "$artifact"
    run -3 --separate-stderr sb get 1 large
    assert_equal "$output" ""
    run -3 sb run - <<<'{command: "true", inputs: [{from: 1}]}'
    assert_contains "$(last 'status, attempts, reason')" "error|0|reading large: the stored content"

    job <<<"$(cat job.yaml)"
    assert_status 0
    sb backup copy
}

@test "a database that was cut to nothing is refused, and gc removes nothing" {
    sb submit - <<<'command: [true]'
    : >"$SANDBATCH_HOME/sandbatch.db"
    for command in gc ls; do
        run -3 sb "$command"
        assert_contains "$output" "sandbatch backup"
    done
    [ ! -s "$SANDBATCH_HOME/sandbatch.db" ]
}
