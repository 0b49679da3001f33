#!/usr/bin/env bats
# Retries, cancelling, dependencies, matrices, keys and on_finish, with real workers.

load helpers
load queue

on_finish() { printf 'on_finish: [sh, -c, %s]\n' "$(jq -Rn --arg script "$1" '$script')" >"$SANDBATCH_HOME/config.yaml"; }

@test "retries wait out a back-off that doubles, and stop at their maximum" {
    job <<<"{command: 'exit 3', retries: {max: 2, backoff: 400ms}}"
    assert_status 1
    assert_equal "$(last "status, exit_code") $(attempts 1)" "failed|3 failed failed failed"
    assert_equal "$(sql "SELECT (julianday(b.started_at) - julianday(a.finished_at)) * 86400e3 > 399 * a.attempt - 1
                         FROM attempts a JOIN attempts b ON b.attempt = a.attempt + 1")" $'1\n1'
}

@test "a retry that succeeds ends the job, and only the statuses listed are retried" {
    queue <<EOF
command: test \$(date +%s) -gt $(($(date +%s) + 2))
retries: {max: 9, backoff: 1s}
---
command: exit 1
retries: {max: 3, backoff: 1ms, on: [timeout]}
---
command: sleep 600
limits: {timeout: 200ms}
retries: {max: 1, backoff: 1ms, on: [timeout]}
EOF
    sb work --drain -j 3
    [[ $(attempts 1) =~ ^(failed )*succeeded$ ]]
    assert_equal "$(attempts 2), $(attempts 3)" "failed, timeout timeout"
}

@test "cancel stops a running job with its output kept, and a waiting one at once" {
    queue <<<$'name: slow\ncommand: echo up; sleep 600\nretries: 3\n---\ncommand: date\nneeds: [slow]\n---\ncommand: date'
    sb cancel 3
    worker
    until_printed 1 up
    sb cancel 1
    run -1 sb wait 1 2 3
    assert_equal "$(sql "SELECT status, attempts, trim(stdout, char(10)) FROM results")" \
        $'cancelled|1|up\nskipped|0|\ncancelled|0|'
}

@test "retry runs the stored pack as a new job, and --diff says whether the output changed" {
    echo steady >note.txt
    job <<<"{command: cat in/note.txt, inputs: [note.txt]}"
    job <<<"command: head -c 16 /dev/urandom >out/dice"
    rm note.txt job.yaml
    run --separate-stderr sb retry --diff 1
    assert_status 0
    assert_equal "$(last "parent_id, status, stdout")" "1|succeeded|steady"
    assert_lacks "$output" stdout
    run --separate-stderr sb retry --diff 2
    assert_contains "$output" dice
}

@test "retry --failed picks a pipeline up where it broke" {
    queue <<<$'name: a\ncommand: echo hi >out/x\n---\nname: b\ninputs: [{from: a}]\ncommand: cat in/a/x'
    sb cancel 1
    sb retry 1 2
    queue <<<"{name: bad, command: exit 1}"
    sb work --drain
    assert_equal "$(sql "SELECT status, stdout FROM results WHERE parent_id = 2")" "succeeded|hi"
    sb retry --failed
    assert_equal "$(sql "SELECT name FROM results WHERE id > 5")" bad
}

@test "logs -f follows a job from another process, from before it starts to its end" {
    queue <<<"command: echo one; echo oops >&2; sleep 600"
    start "$SANDBATCH" logs -f 1 >followed 2>errors
    local follower=$PID
    worker
    eventually grep -q one followed
    eventually grep -q oops errors
    assert_equal "$(last status)" running
    sb cancel 1
    wait "$follower" || true
    assert_equal "$(cat followed)" one
}

@test "a job waits for what it needs, and a failure skips all that depend on it" {
    job <<'EOF'
{name: last, command: date, needs: [middle]}
---
{name: middle, command: date, needs: [first]}
---
{name: first, command: date}
---
{name: broken, command: exit 1, needs: [last]}
---
{name: child, command: date, needs: [first, broken]}
---
{name: grandchild, command: date, needs: [child]}
EOF
    assert_status 1
    assert_equal "$(start_order) $(peak_concurrency)" "first middle last broken 1"
    assert_equal "$(sql "SELECT name, reason_code FROM results WHERE status = 'skipped'")" \
        $'child|need_failed\ngrandchild|need_failed'
}

@test "a cycle is refused and nothing is queued" {
    run -2 queue <<<$'{name: a, command: date, needs: [b]}\n---\n{name: b, command: date, inputs: [{from: a}]}'
    assert_contains "$output" cycle
    assert_equal "$(sb ls --json)" ""
}

@test "from inputs are sanitised like any other" {
    job <<'EOF'
name: maker
command: mkdir out/deep; printf 'a\033[31mb' >out/deep/note.txt
---
name: reader
inputs: [{from: maker}]
command: cat in/maker/deep/note.txt
EOF
    assert_status 0
    assert_equal "$(last stdout)" ab
    assert_equal "$(sql "SELECT job_id, source FROM findings")" "2|in/maker/deep/note.txt"
}

@test "run also runs an earlier job that it needs by id, but nothing else" {
    queue <<<$'command: echo 42 >out/x\n---\ncommand: date'
    job <<<"{command: cat in/*/x, inputs: [{from: 1}]}"
    assert_equal "$output $(sql "SELECT status FROM results WHERE id = 2")" "42 queued"
}

@test "a matrix runs each combination, and a later job gathers them all" {
    job <<'EOF'
name: cell
matrix: {x: [1, 2], y: [a, b]}
command: echo ${MATRIX_X}${{ matrix.y }} >out/value
---
name: sum
inputs: [{from: cell}]
command: find in/cell -name value | xargs cat | sort | xargs
EOF
    assert_status 0
    assert_equal "$(last stdout)" "1a 1b 2a 2b"
    assert_equal "$(sql "SELECT count(DISTINCT params) FROM results")" 4
}

@test "a matrix over a glob gives each job its own file, and stores what they share once" {
    mkdir parts
    echo one >parts/a.txt
    echo two >parts/b.txt
    echo six >parts/c.txt
    head -c 4M /dev/urandom >shared.bin
    job <<'EOF'
matrix: {part: {glob: parts/*.txt}}
inputs: [shared.bin, "${{ matrix.part }}"]
command: cat in/*.txt
EOF
    assert_status 0
    assert_equal "$(sql "SELECT stdout FROM results" | xargs)" "one two six"
    assert_equal "$(sql "SELECT page_count * page_size < 8 << 20 FROM pragma_page_count, pragma_page_size")" 1
}

@test "each submission is a run that names its manifests, and a known key makes none" {
    echo '{command: "true", key: once, matrix: {n: [1, 2]}}' >a.yaml
    echo '{command: "true"}' >b.yaml
    sb submit --scope lab a.yaml b.yaml
    sb submit --scope lab a.yaml
    sb submit - <b.yaml
    assert_equal "$(sql 'SELECT run_id FROM job ORDER BY id' | xargs)" "1 1 1 2"
    assert_equal "$(sql 'SELECT id, scope, manifest FROM run' | xargs)" "1|lab|$PWD/a.yaml $PWD/b.yaml 2||"
}

@test "runs that share a key at the same moment share one execution" {
    echo "{command: head -c 8 /dev/urandom | od -x, key: once}" >job.yaml
    local n pids=()
    for n in 1 2 3 4; do
        start "$SANDBATCH" run job.yaml >"seen.$n"
        pids+=("$PID")
    done
    for n in "${pids[@]}"; do wait "$n"; done
    sb run job.yaml >seen.later
    assert_equal "$(sql "SELECT count(*) FROM attempts")" 1
    for n in seen.*; do assert_equal "$(cat "$n")" "$(last stdout)"; done
    run -2 queue <<<"{command: date, key: once}"
    assert_contains "$output" "different content: job 1 differs in name, command;"

    # What gathering added to the stored job is no difference.
    sb run - <<<"{name: source, command: echo 1 >out/n}"
    local gathers="key: gathers, command: [true], when: finished, inputs: [{from: '2'}]"
    sb run - <<<"{$gathers, stdin: one}"
    run -2 queue <<<"{$gathers, stdin: two}"
    assert_contains "$output" "job 3 differs in stdin;"
    echo one | tee é.txt >z.txt
    sb submit --allow-path . - <<<"{key: files, command: ls, code: [é.txt, z.txt]}"
    echo two >z.txt
    run -2 sb submit --allow-path . - <<<"{key: files, command: ls, code: [é.txt, z.txt]}"
    assert_contains "$output" "differs in the file z.txt;"
    # Nor is who named the image.
    assert_equal "$(sb submit --image mine - <<<'{key: i, command: ls}')" "$(sb submit - <<<'{key: i, command: ls, image: mine}')"
}

@test "on_finish hears each final result once as JSON, also of jobs that never ran" {
    on_finish "cat >>$PWD/heard"
    queue <<<$'{name: a, command: echo no; exit 2, retries: {max: 1, backoff: 1ms}}\n---\n{name: b, command: date, needs: [a]}'
    queue <<<"{name: c, command: date}"
    sb cancel 3
    sb work --drain
    sb work --drain
    assert_equal "$(jq -c '[.name, .status, .exit_code, .stdout]' heard | sort)" \
        '["a","failed",2,"no\n"]
["b","skipped",null,null]
["c","cancelled",null,null]'
}

@test "on_finish is tried again after it fails" {
    on_finish "test -e $PWD/mended && cat >>$PWD/heard"
    queue <<<"command: date"
    worker
    eventually sql_is "SELECT count(*) > 0 FROM events WHERE kind LIKE '%on_finish%'" 1
    touch mended
    eventually test -s heard
    assert_equal "$(jq .id heard)" 1
}

@test "on_finish is called again if its worker is killed meanwhile" {
    on_finish "cat >>$PWD/heard; while test ! -e $PWD/go && test -d $PWD; do sleep 0.1; done"
    queue <<<"command: date"
    worker
    eventually test -s heard
    crash "$PID"
    touch go
    sb work --drain
    assert_equal "$(jq .id heard | xargs)" "1 1"
}

@test "a manifest cannot name a command for the host" {
    run -2 queue <<<"{command: date, on_finish: touch $PWD/ran}"
    assert_contains "$output" on_finish
}

@test "many jobs show progress on a terminal, and none in a pipe" {
    echo "{command: date, matrix: {n: [1, 2, 3]}}" >job.yaml
    TERM=xterm script -qec "$SANDBATCH run job.yaml" /dev/null >terminal </dev/null
    grep -aP '\r\e\[K\[#* +\] [0-2]/3 done' terminal
    sb run job.yaml >pipe 2>&1
    run -1 grep -aP '[\r\e]' pipe
}

# bats test_tags=slow
@test "gc and backup beside a running job lose nothing of it" {
    head -c 9M /dev/urandom >large.bin
    job <<<"{command: cp in/large.bin out/, inputs: [large.bin]}"
    echo "{command: 'echo up; sleep 600', inputs: [large.bin]}" >slow.yaml
    sb submit slow.yaml
    worker
    until_printed 2 up
    sb backup copy
    sb gc --keep 0
    assert_equal "$(sql "SELECT id, status FROM results")" "2|running"
    sb get --home copy 1 large.bin | cmp - large.bin
    sb cancel 2
    until_status 2 cancelled
    sb retry 2
    until_printed 3 up
}

@test "jobs that share a name give their artifacts in a folder each" {
    job <<'END'
{name: part, command: "echo one >out/x"}
---
{name: part, command: "echo two >out/x"}
---
{command: "cat in/part/*/x", inputs: [{from: part}]}
END
    assert_equal "$(last 'status, stdout')" $'succeeded|one\ntwo'
}
