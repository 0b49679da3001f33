#!/usr/bin/env bats
# Runs: naming them, repairing them, and repeating them from the cache.

load helpers
load queue
load serve

# Shard b fails until data/b is mended.
pipeline() {
    mkdir -p data
    echo 1 >data/a
    echo bad >data/b
    cat >job.yaml <<'END'
name: shard
matrix: {n: [a, b]}
inputs: [{path: data, mount: true}]
command: grep '[0-9]' "in/data/$MATRIX_N" >out/value
---
{name: merge, when: finished, inputs: {from: shard}, command: "cat in/shard/*/value >out/all; cat out/all"}
---
{name: alert, when: failed, needs: shard, command: "true"}
END
}

run_pipeline() { run --separate-stderr sb run job.yaml --allow-path data "$@"; }

latest() { sql "SELECT name || ':' || status FROM results WHERE latest ORDER BY id" | xargs; }

# ran: the names of the last run's jobs that were not cached.
ran() { sql "SELECT name FROM results WHERE run_id = (SELECT max(id) FROM runs) AND cached_from IS NULL" | xargs; }

@test "resume repairs a run, with its merge, delivery and hook, and is safe to repeat" {
    pipeline
    run_pipeline --deliver out --label night=7 --on-finish "cat >>$PWD/hooks"
    assert_status 1
    assert_contains "$stderr" "sandbatch resume 1"
    assert_equal "$(sql 'SELECT status, jobs, succeeded, failed, labels, manifest FROM runs')" \
        "failed|4|3|1|{\"night\":\"7\"}|$(pwd -P)/job.yaml"
    assert_equal "$(sql 'SELECT job_id, needed_id, name FROM needs ORDER BY 1, 2' | xargs)" "3|1|shard 3|2|shard 4|1|shard 4|2|shard"

    echo 2 >data/b
    sb resume last
    assert_equal "$(latest)" "shard:succeeded shard:succeeded merge:succeeded alert:skipped"
    assert_equal "$(xargs <out/merge/latest/all)" "1 2"
    assert_equal "$(cat out/shard/5/value)" 2
    assert_equal "$(sql 'SELECT id, status, jobs, succeeded, skipped FROM runs')" "1|succeeded|4|3|1"
    assert_equal "$(jq -r 'select(.last_of_run) | .run.status' hooks | xargs)" "failed succeeded"

    sb resume 1
    assert_equal "$(sb ls --run 1 --label night=7 --json | wc -l)" 7
    assert_equal "$(sb ls --run last --latest --json | wc -l)" 4
    sb wait --run last
    sb get --run 1 -o got
    assert_equal "$(find got -type f | sort | xargs)" "got/merge/all got/shard/n=a/value got/shard/n=b/value"
    assert_equal "$(cat got/shard/n=b/value)" 2
}

# bats test_tags=slow
@test "retry --failed leaves no stale merge, and a plain retry says when it has old inputs" {
    pipeline
    run_pipeline
    sb retry --failed --wait || true
    assert_equal "$(sql 'SELECT parent_id FROM results WHERE id > 4' | xargs)" "2 3 4"

    echo 2 >data/b
    run --separate-stderr sb retry 5 --wait
    assert_contains "$stderr" "job 6 (merge) needed a job that is now retried"
    run --separate-stderr sb retry 6 --wait
    assert_contains "$stderr" "job 9 keeps the inputs that job 6 gathered"
    assert_equal "$(sb logs 9)" 1
    sb resume 1
    assert_equal "$(sql "SELECT stdout FROM results WHERE latest AND name = 'merge'" | xargs)" "1 2"
}

# bats test_tags=slow
@test "a killed resume is finished by the next, which makes no job twice" {
    mkdir data
    echo '{name: a, inputs: {path: data, mount: true}, command: "cat in/data/x && echo going && sleep 2"}
---
{name: b, needs: a, command: "true"}' >job.yaml
    run_pipeline
    touch data/x
    start "$SANDBATCH" resume 1
    eventually sql_is "SELECT status FROM results WHERE id = 3" running
    crash "$PID"
    sb resume 1
    assert_equal "$(sql 'SELECT status FROM results' | xargs)" "failed skipped succeeded succeeded"
}

@test "runs are listed and chosen by id, label, scope and status, and an unknown one is an error" {
    echo '{command: "true", matrix: {n: [1, 2]}}' >job.yaml
    sb submit job.yaml --label a=1
    sb submit job.yaml --scope other
    sb submit job.yaml
    sb cancel --run 1
    ids() { sb "$@" --json | jq .id | xargs; }
    assert_equal "$(ids runs)" "3 2 1"
    assert_equal "$(ids runs last)" 3
    assert_equal "$(ids runs --label a)|$(ids runs --status cancelled)|$(ids runs --scope other)" "1|1|2"
    assert_equal "$(ids ls --run last --scope other)" "4 3"
    for words in "ls --run 9" "resume 9" "wait --run 9" "cancel --run 9" "runs 9" "get --run 9 -o got"; do
        # shellcheck disable=SC2086
        run sb $words
        assert_status 2
        assert_contains "$output" "there is no run 9"
    done
    run sb submit job.yaml --label bare
    assert_contains "$output" "--label: it takes NAME=VALUE"
}

@test "the cache reruns only a changed job and those whose inputs then differ, and outlasts gc" {
    echo 1 >a.txt
    echo 2 >b.txt
    cat >job.yaml <<'END'
{name: shard, cache: true, matrix: {n: [a, b]}, inputs: "${{ matrix.n }}.txt", command: "head -c1 in/*.txt >out/value"}
---
{name: merge, cache: true, inputs: {from: shard}, command: "cat in/shard/*/value | tee out/all"}
END
    sb run job.yaml
    sb run job.yaml --label again=yes --on-finish "cat >>$PWD/hooks"
    assert_equal "$(sql 'SELECT cached_from, run_ms, start_mode, stdout FROM results WHERE id > 3' | xargs)" "1||| 2||| 3|||12"
    assert_equal "$(jq .last_of_run hooks | xargs)" "false false true"

    echo '2, and the same result' >b.txt
    sb run job.yaml
    assert_equal "$(ran)" shard
    echo 3 >b.txt
    sb run job.yaml
    assert_equal "$(ran)" "shard merge"

    sb run job.yaml
    sb gc --keep 3
    assert_equal "$(sb get 15 all)" 13
    sb run job.yaml
    assert_equal "$(ran)" ""
    sb submit job.yaml --no-cache
    sb submit job.yaml --scope other
    assert_equal "$(sql "SELECT count(*) FROM results WHERE status = 'queued'")" 6
}

# bats test_tags=slow
@test "a failure, another policy, a changed mount and another set-up are not served from the cache" {
    mkdir data
    echo '{cache: true, inputs: {path: data, mount: true}, command: "cat in/data/x"}' >job.yaml
    run_pipeline
    run_pipeline
    echo 1 >data/x
    run_pipeline
    run_pipeline
    run_pipeline --policy standard
    echo 22 >data/x
    run_pipeline
    assert_equal "$output" 22
    assert_equal "$(sql 'SELECT id, cached_from FROM results WHERE cached_from')" "4|3"

    policy tested "extends: standard"
    echo '{cache: true, setup: {run: "head -c8 /dev/urandom >/setup/id"}, command: "od /setup/id"}' >job.yaml
    sb run job.yaml --policy tested
    sb run job.yaml --policy tested
    assert_equal "$(ran)" ""
    sb setup refresh 7
    sb run job.yaml --policy tested
    assert_equal "$(ran)" job
}

@test "the cache notices a mount that keeps its size and time, and a change in a host folder" {
    mkdir -p data tools/deep
    touch tools/{1..2000}
    echo 1 >data/x
    echo a >tools/deep/x
    policy tested "host_image: {folders: [$(pwd -P)/tools]}"
    echo "{cache: true, inputs: {path: data, mount: true}, command: cat in/data/x $(pwd -P)/tools/deep/x}" >job.yaml
    run_pipeline --policy tested
    run_pipeline --policy tested
    assert_equal "$(xargs <<<"$output")|$(ran)" "1 a|"
    cp -p data/x before
    echo 2 >data/x
    touch -r before data/x
    run_pipeline --policy tested
    assert_equal "$(xargs <<<"$output")" "2 a"
    echo b >tools/deep/x
    run_pipeline --policy tested
    assert_equal "$(xargs <<<"$output")" "2 b"
}

@test "the cache notices a mount that is changed through a memory map" {
    mkdir data
    echo '{cache: true, inputs: {path: data, mount: true}, command: cat in/data/x}' >job.yaml
    cat >mapped.py <<'END'
import mmap, subprocess, sys
with open("data/x", "w+b") as file:
    file.truncate(1)
    mapped = mmap.mmap(file.fileno(), 0)
    for letter in b"ab":
        mapped[0] = letter
        subprocess.run([sys.argv[1], "run", "job.yaml", "--allow-path", "data"], check=True)
END
    assert_equal "$(python3 mapped.py "$SANDBATCH")" ab
}

# bats test_tags=slow
@test "a cached merge is not retried once gc has removed its inputs" {
    echo '{name: a, cache: true, command: "echo 1 >out/x"}
---
{name: b, cache: true, inputs: {from: a}, command: "cat in/a/x"}' >job.yaml
    sb run job.yaml
    sb run job.yaml
    sb gc --keep 1
    run sb retry 4
    assert_status 2
    assert_contains "$output" "gc has removed job 3, which it needs"
}

@test "cache is refused with state, network and services" {
    policy tested "{extends: open, services: {api: {url: 'https://api.example.org'}}}"
    for key in "state: s" "network: full" "services: api"; do
        run sb check --policy tested - <<<"{command: date, cache: true, $key}"
        assert_status 2
        assert_contains "$output" "\"cache\" and \"${key%%:*}\" exclude each other"
    done
}

@test "schedule run fires now, and pause_after pauses a failing schedule and says so" {
    echo '{name: agent, command: "false", schedule: {cron: "@yearly", pause_after: 2}}' >job.yaml
    sb schedule add job.yaml --deliver out --on-finish "cat >>$PWD/hooks"
    next=$(sql 'SELECT next_at FROM schedules')
    run sb schedule run agent
    assert_status 1
    [ -d out/agent/1 ]
    assert_equal "$(sql 'SELECT paused, next_at, last_at FROM schedules')" "0|$next|$(last scheduled_for)"
    run sb schedule run agent
    assert_equal "$(sb schedule ls --json | jq -c '[.paused, .last_runs, .paused_by_run]')" '[true,"failed failed",2]'
    assert_equal "$(jq .schedule_paused hooks | xargs)" "false true"
    run sb health --json
    assert_contains "$output" schedule_paused

    sb schedule resume agent
    run sb schedule run agent
    assert_equal "$(sql 'SELECT paused FROM schedules')" 0
}

# bats test_tags=slow
@test "without a terminal, a long wait prints its progress after half a minute" {
    echo '{command: "true", matrix: {n: [1, 2]}}' | queue
    start bash -c 'exec "$0" wait --run 1 2>progress' "$SANDBATCH"
    eventually grep -q "no worker is running" progress
    assert_lacks "$(cat progress)" "done"
    sb cancel 2
    eventually grep -q "1/2 done, .*/min, .* left, 0 running, 1 did not succeed" progress
}

# bats test_tags=slow
@test "a merge that was gathered before the store recorded that is resumed too" {
    pipeline
    run_pipeline
    sql "DELETE FROM gathering"
    echo 2 >data/b
    sb resume 1
    assert_equal "$(sb logs 6 | xargs)" "1 2"
    assert_equal "$(sb get 6 --pack | tar -t | grep -c /value)" 2
}

@test "over HTTP a token lists, cancels and resumes its own runs, and sees no others" {
    ada=$(token ada submit)
    bob=$(token bob submit)
    serve --no-worker
    post "$ada" "/v1/jobs?label=night=7" '{command: "true", matrix: {n: [1, 2]}}'
    post "$ada" /v1/jobs '{command: "true"}'
    api "$ada" "/v1/runs?limit=1"
    assert_equal "$(reply '[.runs[].id, .next]')" "[2,2]"
    api "$ada" "/v1/runs?label=night"
    assert_equal "$(reply '[.runs[].id, .runs[].token, .next]')" '[1,"ada",null]'
    post "$ada" "/v1/runs/1/cancel?wait=30s" ""
    assert_equal "$(reply .status)" cancelled

    for path in /v1/runs/1 /v1/runs/last "/v1/jobs?run=1"; do
        api "$bob" "$path"
        assert_reply 404
    done
    post "$bob" /v1/runs/1/resume ""
    assert_reply 404
    post "$bob" /v1/query "SELECT (SELECT count(*) FROM runs) AS n"
    assert_equal "$(reply '.rows[0].n')" 0

    post "$ada" /v1/runs/1/resume ""
    assert_equal "$(reply '[.status, .jobs, .left_out]')" '["queued",2,[]]'
    api "$ada" "/v1/jobs?run=1&latest"
    assert_equal "$(reply '[.jobs[].id]')" "[5,4]"
    stop_server "$PID"
}
