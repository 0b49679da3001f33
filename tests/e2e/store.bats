#!/usr/bin/env bats
# The store under strain: many writers, a full disk, gc and backup beside running jobs.
# shellcheck disable=SC2154,SC2030,SC2031  # bats sets stderr, and runs each test in a subshell

load helpers

teardown() {
    local result=0
    common_teardown || result=1
    if mountpoint -q "$BATS_TEST_TMPDIR/disk"; then umount "$BATS_TEST_TMPDIR/disk"; fi
    rm -rf "${SHARED-}"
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
    done <<<$'0\n8\n100 small.bin\n500 small.bin\n12000 large.bin'
    rm "$DISK/filler"
    assert_equal "$(sb submit job.yaml)" 2
    assert_equal "$(sql 'PRAGMA integrity_check; SELECT count(*) FROM results' | xargs)" "ok 2"
}

@test "a disk that fills while a job runs loses no result, and the job runs once" {
    small_disk
    sb submit - <<<'command: echo begun >&2; sleep 3; head -c 3000000 /dev/urandom >out/data; echo done'
    # shellcheck disable=SC2016
    start bash -c 'exec "$SANDBATCH" work --drain 2>errors'
    eventually compgen -G "$SANDBATCH_HOME/run/owners/*/1.1.stderr"
    fill_disk 0
    eventually grep -q "is full" errors
    assert_equal "$(last 'status, attempts')" "running|1"
    rm "$DISK/filler"
    wait "$PID"
    assert_equal "$(last 'status, attempts, stdout')" "succeeded|1|done"
    assert_equal "$(sb get 1 data | wc -c)" 3000000
}

# bats test_tags=slow
@test "an artifact that fits the disk once is stored, and one that does not ends its job and frees the queue" {
    small_disk
    sb submit - <<<'
- {command: "head -c 26M /dev/zero >out/a; echo said", limits: {disk: 32M}}
- {command: head -c 13M /dev/zero >out/a}'
    sb work --drain -j 1
    assert_equal "$(sql 'SELECT status, reason_code, attempts, trim(stdout, char(10)) FROM results' | xargs)" \
        "error|disk_full|1|said succeeded|exited|1|"
    assert_contains "$(sql 'SELECT reason FROM results')" "it ended as succeeded, but its artifacts"
    assert_equal "$(sb get 2 a | wc -c)" $((13 << 20))
}

@test "commands that only read work on a full disk, with and without -wal and -shm" {
    small_disk
    sb submit - <<<'{name: kept, script: "print(1)"}'
    for round in 1 2; do
        fill_disk 0
        assert_contains "$(sb ls)" kept
        assert_contains "$(sb show --review 1)" "print(1)"
        assert_contains "$(sb query 'SELECT name FROM results')" kept
        sb backup "copy-$round"
        rm -r "$DISK/filler" "$SANDBATCH_HOME"/{sandbatch.db-*,tmp}
    done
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

# bats test_tags=slow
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

@test "damaged output is refused, and output without a digest is not" {
    job <<<'command: echo out; echo err >&2'
    sql "UPDATE attempt SET stderr_raw = CAST('erR' || char(10) AS BLOB)"
    run --separate-stderr sb logs 1
    assert_equal "$status $output" "3 "
    assert_contains "$stderr" "the output of job 1 is damaged"
    sql "UPDATE attempt SET output_sha256 = NULL"
    run --separate-stderr sb logs 1
    assert_equal "$status $output" "0 out"
}

# damage FILE: changes four bytes in its middle.
damage() { printf oops | dd of="$1" bs=1 seek=4000000 conv=notrunc status=none; }

@test "damaged content never reaches a job, a reader or a backup, and submitting it again mends it" {
    head -c 8200K /dev/zero >large.bin
    job <<<'{command: "sed s/^/x/ in/large.bin >out/large", inputs: [large.bin]}'
    local artifact pack
    artifact=$SANDBATCH_HOME/blobs/$(sql 'SELECT sha256 FROM artifacts')
    pack=$SANDBATCH_HOME/blobs/$(sha256sum <large.bin | cut -c1-64)
    damage "$pack"
    touch -d @946684800 "$pack" # as when a disk decays, its time is as it was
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

@test "retry --failed names the jobs whose needs gc has removed, and retries the rest" {
    sb submit - <<<'
- {name: a, command: [true]}
- {name: b, command: [true]}
- {name: c, command: [true], needs: [a, b]}
- {name: d, command: [true], needs: c}
- {name: e, command: [true], needs: b}'
    sb cancel 2
    sb cancel 1
    sql "UPDATE job SET status = 'failed' WHERE id = 2; UPDATE job SET finished_ms = 1 WHERE id = 1"
    sb gc
    run -0 --separate-stderr sb retry --failed
    assert_contains "$stderr" "job 3 is not retried: gc has removed job 1"
    assert_contains "$stderr" "job 4 is not retried"
    assert_equal "$(sql 'SELECT name FROM results WHERE parent_id' | xargs)" "b e"
}

# shared_home: moves the home, and a copy of the program, to where other users can reach them.
shared_home() {
    SHARED=$(mktemp -d --suffix ' 100%?')
    chmod 755 "$SHARED"
    install "$SANDBATCH" "$SHARED/sandbatch"
    export SANDBATCH_HOME=$SHARED/home
}

# in_group GID CMD...
in_group() { setpriv --reuid nobody --regid "$1" --clear-groups "${@:2}"; }

# reader_sees HOME NAMES
reader_sees() {
    local reader=(in_group 4242 "$SHARED/sandbatch" --home "$1")
    assert_equal "$("${reader[@]}" ls --json | jq -r .name | tac | xargs)" "$2"
    assert_equal "$("${reader[@]}" query --json 'SELECT name FROM results' | jq -r .name | xargs)" "$2"
    assert_contains "$("${reader[@]}" show --review 1)" "in/large.bin"
    assert_contains "$("${reader[@]}" report -o -)" "</html>"
    "${reader[@]}" schedule ls
    "${reader[@]}" setup ls
}

shell_sees() { assert_equal "$(in_group 4242 sqlite3 "$1/sandbatch.db" 'SELECT name FROM results' | xargs)" "$2"; }

@test "a group that was let in reads with and without a worker, new files and backups too, and writes nothing" {
    shared_home
    umask 077
    head -c 8200K /dev/zero >large.bin
    echo '{name: old, command: [true], inputs: [large.bin]}' >job.yaml
    sb submit job.yaml
    echo 'retention: {keep: 9}' >"$SANDBATCH_HOME/config.yaml"
    run -3 in_group 4242 "$SHARED/sandbatch" ls
    (cd "$SANDBATCH_HOME" && sed -n '/^## Readers/,/^## /{/^ch/s/results/4242/;/^ch/p}' "$ROOT/docs/store.md" | bash -e)
    shell_sees "$SANDBATCH_HOME" old
    reader_sees "$SANDBATCH_HOME" old

    start "$SANDBATCH" work
    sb wait "$(sb submit - <<<'{name: new, command: head -c 9M /dev/zero >out/a}')"
    shell_sees "$SANDBATCH_HOME" "old new"
    reader_sees "$SANDBATCH_HOME" "old new"
    stop "$PID"
    shell_sees "$SANDBATCH_HOME" "old new"
    sb backup "$SHARED/copy"
    shell_sees "$SHARED/copy" "old new"
    reader_sees "$SHARED/copy" "old new"
    sql 'SELECT count(*) FROM results' # the owner's shell takes -wal and -shm with it
    reader_sees "$SANDBATCH_HOME" "old new"

    local home
    for home in "$SANDBATCH_HOME" "$SHARED/copy"; do
        assert_equal "$(in_group 4242 "$SHARED/sandbatch" --home "$home" get 2 a | wc -c)" $((9 << 20))
        run ! in_group 4243 sqlite3 "$home/sandbatch.db" 'SELECT name FROM results'
        run ! in_group 4242 "$SHARED/sandbatch" --home "$home" gc --keep 0
        assert_equal "$(find "$home" -path "*/images/*" -prune -o -perm /027 -print)" ""
    done
}

@test "-wal and -shm are mended after the database was read-only, or named" {
    shared_home
    install -d -o nobody "$SANDBATCH_HOME"
    local owner=(in_group 4242 "$SHARED/sandbatch") database=$SANDBATCH_HOME/sandbatch.db
    "${owner[@]}" submit - <<<'command: [true]'
    chmod 444 "$database"*
    "${owner[@]}" ls
    run -3 "${owner[@]}" cancel 1
    assert_contains "$output" "cannot write to $database:"
    chmod 644 "$database"
    "${owner[@]}" cancel 1
    chown root "$database-shm"
    run -3 "${owner[@]}" gc
    assert_contains "$output" "cannot write to $database-shm:"
}

# mib_read CMD...: how many MiB the command reads.
mib_read() { bash -c '"$@" >/dev/null; awk "/^rchar/ {print int(\$2 / 2^20)}" /proc/$$/io' - "$@"; }

# bats test_tags=slow
@test "a large file is stored once whatever is packed with it, and is not read again while it stays the same" {
    head -c 16M /dev/urandom >large.bin
    head -c 2000001 /dev/urandom >medium.bin
    { printf '\e[31m' && yes 'a line of text' | head -c 9000001; } >text.txt
    echo '{command: cat in/* | sha256sum, inputs: [large.bin, medium.bin, text.txt]}' >a.yaml
    echo '{script: pass, inputs: [{path: large.bin, as: b}, medium.bin, text.txt]}' >b.yaml
    sb submit a.yaml b.yaml
    (($(mib_read "$SANDBATCH" submit a.yaml) < 16))
    assert_equal "$(sql 'SELECT count(DISTINCT pack_sha256) FROM results WHERE id IN (1, 3)')" 1
    assert_equal "$(sql 'SELECT group_concat(job_id) FROM findings')" 1,1,1,2,2,2,3,3,3
    assert_equal "$(sql 'SELECT sum(length(content)) / 1000000 FROM blob'; du -m "$SANDBATCH_HOME/blobs" | cut -f1)" $'2\n25'
    assert_equal "$(sb --home fresh pack b.yaml | sha256sum)" "$(sql 'SELECT pack_sha256 FROM results WHERE id = 2')  -"

    touch -r large.bin when
    damage large.bin
    touch -r when large.bin
    sb cancel 1 2 3
    job <<<"$(cat a.yaml)"
    assert_equal "$output" "$({ cat large.bin medium.bin && tail -c +6 text.txt; } | sha256sum)"
    sb gc --keep 1
    sb show --review 4 >/dev/null
    sb gc --keep 0
    assert_equal "$(ls "$SANDBATCH_HOME/blobs")$(sql 'SELECT count(*) FROM blob; SELECT count(*) FROM piece' | xargs)" "0 0"
}

@test "a reader sees a store of the first format through today's views, and leaves it as it is" {
    shared_home
    mkdir "$SANDBATCH_HOME"
    gunzip <"$ROOT/tests/fixtures/store-1.0.0.db.gz" | tee before >"$SANDBATCH_HOME/sandbatch.db"
    chmod -R a+rX "$SANDBATCH_HOME"
    local reader=(in_group 4242 "$SHARED/sandbatch")
    assert_equal "$("${reader[@]}" query --json 'SELECT count(*) AS n, max(state) AS state FROM results')" '{"n":9,"state":null}'
    assert_equal "$("${reader[@]}" get 1 note.txt)" kept
    cat "$SANDBATCH_HOME"/* | cmp - before
}
