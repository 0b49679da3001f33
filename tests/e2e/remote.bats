#!/usr/bin/env bats
# The command line against a server: the same results as on a home folder, and what only a network brings.

load helpers
load serve

# as TOKEN ARG...: a colleague's command. Her machine has no home folder and no runsc.
as() {
    env -u SANDBATCH_HOME -u XDG_STATE_HOME HOME="$BATS_TEST_TMPDIR/colleague" SANDBATCH_RUNSC=/nonexistent \
        SANDBATCH_URL="$URL" SANDBATCH_TOKEN="$1" "$SANDBATCH" "${@:2}"
}

# refused TEXT TOKEN ARG...
refused() {
    run --separate-stderr as "${@:2}"
    assert_status 2
    assert_contains "$stderr" "$1"
}

# twins: a server with the token $ADMIN, and a second home that gets the same commands locally.
twins() {
    TWIN=$BATS_TEST_TMPDIR/twin
    ADMIN=$(token root admin)
    serve "$@"
}

# What differs between any two runs of a command.
steady() { sed -E 's/[0-9]{4}-[0-9-]{5}[T ][0-9:.]+Z?/TIME/g; s/ in [0-9.]+m?s$//; s/ +/ /g'; }

# both ARG...: runs a command on the twin and then on the server, and expects the same of each. It sets what `run` does.
both() {
    local here
    run --separate-stderr "$SANDBATCH" --home "$TWIN" "$@" <"${STDIN:-/dev/null}"
    here=$(printf '%s\n' "$status" "$output" "$stderr" | steady)
    run --separate-stderr as "$ADMIN" "$@" <"${STDIN:-/dev/null}"
    assert_equal "$(printf '%s\n' "$status" "$output" "$stderr" | steady)" "$here"
}

# same STATUS ARG...: a command that only reads gives the same bytes through the server as on its store.
same() {
    local here=0 there=0
    sb "${@:2}" >here.out 2>here.err || here=$?
    as "$ADMIN" "${@:2}" >there.out 2>there.err || there=$?
    assert_equal "$* $here $there" "$* $1 $1"
    cmp here.out there.out && diff here.err there.err
}

@test "run, exec and the commands that read give the same both ways" {
    twins
    printf 'a\xe2\x80\x8bb\n' >data.txt
    cat >job.yaml <<'END'
inputs: data.txt
labels: {team: é}
command: |
  cat in/data.txt; printf '\0\377'; echo oops >&2
  mkdir out/sub; head -c 300000 /dev/zero | tr '\0' '\351' >out/sub/big; echo '{"n": 1.10}' >out/result.json; exit 3
END
    both run job.yaml
    assert_status 1
    assert_contains "$stderr" in/data.txt
    STDIN=data.txt both exec -i --input data.txt -- sh -c 'cat - in/data.txt; exit 7'
    assert_status 7
    assert_equal "$output" $'ab\nab'

    for format in "" --json --csv; do
        same 0 ls $format
        same 0 show $format --review 1 2
        same 0 stats $format
        same 1 wait $format 1 2
        same 0 query $format "SELECT id, stdout_raw, result, finished_at, 0.1 + 0.2, -1e999, NULL, '' FROM results"
    done
    same 0 query --csv 'SELECT id FROM results WHERE 0'
    same 0 ls --label team=é --status failed
    same 0 logs 1
    same 0 logs -f 1 2
    same 0 get 1 sub/big
    same 0 get --pack 1
    same 2 get 1
    same 2 show --json 9
    same 2 query 'SELECT nothing'
    as "$ADMIN" get 1 -o got
    sb get 1 sub/big | cmp - got/sub/big
    [ ! -e "$BATS_TEST_TMPDIR/colleague" ]
}

@test "files, globs, rows and repositories are read here by the usual rules, and packed as they are locally" {
    twins --no-worker
    mkdir -p job/{data,repo/src} outside
    echo 1 >job/data/a.csv && echo 2 >job/data/é.csv && echo hidden-bytes >job/data/.env && echo 3 >outside/x.txt
    printf 'file\na.csv\né.csv\n' >job/rows.csv
    ln -s ../outside/x.txt job/link
    (cd job/repo && git init -q && echo 'echo hi' >src/run.sh && chmod +x src/run.sh && ln -s src/run.sh go &&
        echo junk >.gitignore && echo ignored-bytes >junk && git add . && git -c user.name=t -c user.email=t@localhost commit -qm one &&
        printf 'fund=false\n//localhost/:_authToken=login-bytes\n' >.npmrc && echo new >untracked-ü)
    cat >job/job.yaml <<'END'
matrix: {row: {rows: rows.csv}, each: {glob: "data/*.csv"}}
code: [{repo: repo}, data]
inputs: ["data/${{ matrix.row.file }}", {path: "${{ matrix.each }}", as: each.csv}, link]
command: ls
END
    both submit job/job.yaml
    assert_status 2
    assert_contains "$stderr" 'job/job.yaml:3:'
    both submit --json job/job.yaml
    both submit --allow-path outside --allow-path job/repo/.npmrc job/job.yaml
    assert_equal "$output" "$(seq 4)"
    assert_contains "$stderr" .npmrc
    both query 'SELECT pack_sha256, params FROM results'
    both query 'SELECT job_id, source, kind, action FROM findings'

    echo '{code: [{repo: repo, ref: HEAD, as: é/deep, patch: true}], command: ls}' >job/commit.yaml
    both submit job/commit.yaml
    both query 'SELECT pack_sha256 FROM results WHERE id = 5'
    assert_equal "$(as "$ADMIN" show --json 5 | jq -r '.spec.repos[0].commit')" "$(git -C job/repo rev-parse HEAD)"

    echo '{code: [{repo: repo, history: true, as: .}], command: ls}' >job/history.yaml
    as "$ADMIN" submit -q job/history.yaml
    mkdir unpacked && sb get --pack 6 | tar -x --no-same-owner -C unpacked
    assert_equal "$(git -C unpacked log --format=%s)" one

    # One repository, once whole and once without the expected output of the job's cases.
    mkdir job/repo/tests && echo 1 >job/repo/tests/a.in && echo 2 >job/repo/tests/a.out
    printf '%s\n---\n' '{code: [{repo: repo}], command: ls}' '{code: [{repo: repo}], command: ls, cases: repo/tests}' >job/cases.yaml
    "$SANDBATCH" submit --home "$TWIN" -q job/history.yaml
    both submit job/cases.yaml
    both query 'SELECT count(DISTINCT pack_sha256), max(pack_sha256), min(pack_sha256) FROM results WHERE id > 6'

    mkdir -p job/context/sub && echo a >job/context/.hidden && ln -s ../.hidden job/context/sub/link && chmod 640 job/context/.hidden
    echo ignored-bytes >job/context/junk && echo junk >job/context/.dockerignore
    printf 'FROM scratch\nCOPY . /app\n' >job/context/Dockerfile
    echo '{image: {build: context}, command: ls}' >job/build.yaml
    both submit job/build.yaml
    assert_status 0
    both query 'SELECT name, pack_sha256 FROM results WHERE id > 8'

    for mistake in 'comand: ls' '{command: ls, code: dta}' '{command: ls, inputs: "*.none"}' '{command: ls, needs: x}' \
        '{command: ls, limits: {memory: 900G}}' '{command: ls, code: [{repo: data}]}' '{script: x, language: cobol}' 'a: ['; do
        echo "$mistake" >job/bad.yaml
        both submit --json job/bad.yaml
        assert_status 2
    done

    # What the path rules leave out never crosses the network.
    start /usr/bin/python3 "$ROOT/tests/e2e/flaky_proxy.py" "${URL##*:}" port --record sent
    eventually test -s port
    URL=http://127.0.0.1:$(<port) as "$ADMIN" submit -q --allow-path outside --allow-path job/repo/.npmrc job/job.yaml
    URL=http://127.0.0.1:$(<port) as "$ADMIN" submit -q job/build.yaml
    grep -qa fund=false sent
    run ! grep -aE '(hidden|ignored|login)-bytes' sent
}

# bats test_tags=slow
@test "cancel, approve, reject, retry and state give the same both ways" {
    twins --no-worker
    printf '{name: a, command: ls}\n---\n{name: b, command: ls}\n' >two.yaml
    both submit two.yaml
    both wait --timeout 0s --quiet --csv 9
    both cancel 1
    both cancel 1
    both cancel --name b
    both retry 1 2
    assert_equal "$output" $'3\n4'
    both retry --failed
    both approve 3
    assert_status 2
    both query 'SELECT id, status, parent_id FROM results'

    mkdir -p "$TWIN/policies"
    echo '{extends: strict, approval: required}' | tee "$TWIN/policies/held.yaml" >"$SANDBATCH_HOME/policies/held.yaml"
    ADMIN=$(token holder admin --policy held)
    both submit --policy held two.yaml
    assert_contains "$stderr" "is held"
    both approve 5
    both reject -m no 6
    both query 'SELECT id, status FROM results'

    mkdir -p kept/sub && echo one >kept/sub/file && ln kept/sub/file kept/hard && ln -s nowhere kept/.link && mkdir empty
    both state put notes kept
    both state put --json notes empty
    both state rollback notes
    both state ls notes
    assert_equal "${#lines[@]}" 4
    both state get notes hard
    assert_equal "$output" one
    as "$ADMIN" state get notes -o back
    diff -r --no-dereference kept back
    both state rm notes
    both state get notes
    assert_status 2
}

# bats test_tags=slow
@test "runs, resume and get --run give the same both ways" {
    twins
    printf '%s\n---\n' '{name: good, cache: true, command: "echo 1 >out/a"}' '{name: bad, command: exit 1}' >two.yaml
    # The table's run_ms differs.
    steady() { sed -E 's/[0-9]{4}-[0-9-]{5}[T ][0-9:.]+Z?/TIME/g; s/ +/ /g; s/((succeeded|failed) [01]) [0-9]+/\1/'; }
    both run --label night=é two.yaml
    assert_status 1
    both resume last
    assert_contains "$stderr" "1 of its 2 jobs run again"
    both runs --label night=é
    assert_contains "$(steady <<<"$output")" "failed 2 1"
    both retry --failed --wait --run 1
    same 0 runs --json 1
    same 1 wait --run last
    same 0 ls --run 1 --latest --json
    same 2 resume 7
    as "$ADMIN" get --run 1 -o got
    assert_equal "$(<got/good/a)" 1
    as "$ADMIN" submit two.yaml
    as "$ADMIN" submit --no-cache two.yaml
    assert_equal "$(sql "SELECT cached_from FROM results WHERE name = 'good' AND id > 1" | xargs)" 1
}

@test "a token keeps to its role, scope and policy, and a flag that cannot work is refused by name" {
    ANN=$(token ann submit) BOB=$(token bob submit) READER=$(token reader read)
    serve --no-worker
    echo 'command: ls' >job.yaml
    as "$ANN" submit job.yaml
    as "$BOB" submit --scope bob --policy strict job.yaml
    as "$ANN" state put notes job.yaml

    for command in show logs get wait cancel retry "get --pack"; do
        # shellcheck disable=SC2086
        refused "no job 1 in this scope" "$BOB" $command 1
    done
    assert_equal "$(as "$BOB" query --csv 'SELECT id, scope FROM results' | tr -d '\r')" $'id,scope\n2,bob'
    post "$BOB" /v1/query 'SELECT id FROM results'
    assert_equal "$(reply .rows)" '[{"id":2}]'
    assert_equal "$(as "$BOB" state ls --json)" ""
    refused token "$READER" query 'SELECT sha256 FROM token'
    refused "--scope" "$BOB" ls --scope ann
    refused "--scope" "$BOB" query --scope ann 'SELECT 1'
    refused "--scope" "$BOB" state rm --scope ann notes
    refused "--scope" "$BOB" submit --scope ann job.yaml
    refused "--policy" "$BOB" submit --policy open job.yaml
    refused "--deliver" "$BOB" submit --deliver out job.yaml
    refused "--jobs" "$BOB" run -j 2 job.yaml
    refused "--home" "$BOB" ls --server "$URL" --home "$SANDBATCH_HOME"
    refused "does not work with a server" "$BOB" gc
    refused "needs an admin token" "$BOB" approve 2
    refused "changes nothing" "$READER" cancel 1
    refused "changes nothing" "$READER" state rm --scope ann notes
    refused "LIMIT" "$BOB" query 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100001) SELECT i FROM n'
    echo '{command: ls, inputs: [{path: job.yaml, mount: true}]}' >mount.yaml
    refused "only the operator can mount" "$BOB" submit mount.yaml

    # A request that names a file of the server and does not send it gets nothing.
    manifest="{command: ls, code: $PWD/job.yaml}"
    send() {
        printf 'sandbatch 1\n{"request": "1", "manifests": [{"at": 0, "size": %d, "folder": "/", "paths": {%s}}]}\n%s' \
            "${#manifest}" "$1" "$manifest" >forged
        post "$BOB" /v1/cli/change/submit @forged
    }
    send ""
    assert_reply 400 "was not sent"
    # Nor is a device taken, or a folder whose names lead out of it.
    manifest='{command: ls, code: d}'
    send "\"d\": {\"mode\": $((8#20666))}"
    assert_reply 400 "neither a file"
    send "\"d\": {\"mode\": $((8#40755)), \"names\": [\"..\"]}"
    assert_reply 400 "no folder could hold"
    assert_equal "$(as "$ANN" ls --home "$SANDBATCH_HOME" --json | wc -l)" 2
}

@test "a token's --runtime and --image choose what a manifest could, and permit nothing" {
    ANN=$(token ann submit)
    serve --no-worker
    echo '{command: ls, image: other, schedule: {cron: "0 3 * * *"}}' >job.yaml
    refused "may not leave gVisor" "$ANN" submit --runtime docker job.yaml
    refused "may not leave gVisor" "$ANN" schedule add --runtime docker job.yaml
    assert_equal "$(sql 'SELECT count(*) FROM results')" 0

    # An image that the operator pins may be one of the Docker daemon's own, which can hold secrets.
    as "$ANN" submit --runtime runsc --image private:1 job.yaml
    as "$ANN" schedule add --image private:1 job.yaml
    as "$ANN" schedule run --no-wait job
    for id in 1 2; do
        assert_equal "$(sb show --json $id | jq -c '.spec | [.image, .image_pinned // false]')" '["private:1",false]'
    done
    assert_contains "$(sql 'SELECT detail FROM findings WHERE job_id = 1')" "as --image says, and not other"

    serve --no-worker --runtime docker --image private:1
    refused "--image cannot change" "$ANN" submit --image other job.yaml
    as "$ANN" submit --runtime docker job.yaml
    assert_equal "$(sb show --json 3 | jq -c '.spec | [.runtime, .image_pinned]')" '["docker",true]'
}

@test "a token's schedule fires from stored files, in its scope and within its quotas, until the token is removed" {
    ANN=$(token ann submit --max-schedules 1 --max-queued 1) BOB=$(token bob submit)
    serve --no-worker
    mkdir job && echo first >job/data.txt
    echo '{name: nightly, schedule: {cron: "0 3 * * *", overlap: queue}, inputs: data.txt, command: cat in/data.txt}' >job/job.yaml
    assert_equal "$(as "$ANN" schedule add job/job.yaml)" nightly
    echo second >job/data.txt
    assert_contains "$(as "$BOB" schedule add job/job.yaml 2>&1)" "the server will fire it"
    assert_equal "$(as "$ANN" schedule next -n 1 nightly)" "$(as "$ANN" schedule next -n 1 job/job.yaml)"
    assert_equal "$(as "$BOB" schedule ls --json | jq -r '[.name, .scope, .token] | @tsv')" $'nightly\tbob\tbob'
    refused "quota of 1 schedules" "$ANN" schedule add --name other job/job.yaml
    refused "--on-finish" "$ANN" schedule add --on-finish true job/job.yaml
    refused "--deliver" "$ANN" schedule add --deliver out job/job.yaml
    refused "no schedule" "$ANN" schedule rm bob/nightly
    sb schedule add --scope ann --name operators job/job.yaml
    refused "the operator's" "$ANN" schedule run operators
    sb schedule rm operators
    rm -r job

    # Each has her own copy. Ann's second firing finds her queue full.
    as "$BOB" schedule run --no-wait nightly
    fire() {
        sql "UPDATE schedule SET next_ms = (unixepoch() - 1) * 1000 WHERE scope = 'ann'"
        sb work --drain
    }
    fire
    assert_equal "$(sql 'SELECT scope, token, trim(stdout, char(10)) FROM results ORDER BY id' | xargs)" "bob|bob|second ann|ann|first"
    echo '{command: "true"}' | as "$ANN" submit -
    run --separate-stderr as "$ANN" schedule run --no-wait nightly
    assert_contains "$stderr" "quota of 1"
    sql "UPDATE job SET queue_state = 'held', status = 'held' WHERE id = 3"
    fire
    assert_contains "$(last 'status, scope, reason')" "error|ann|the token ann has 1 jobs queued"

    run --separate-stderr sb schedule pause nightly
    assert_contains "$stderr" "write it like ann/nightly"
    sb token rm ann
    assert_equal "$(sql 'SELECT scope FROM schedules WHERE paused')" ann
    run --separate-stderr sb schedule resume ann/nightly
    assert_contains "$stderr" "has been removed"
    as "$BOB" schedule rm nightly
    assert_equal "$(sql 'SELECT count(*) FROM schedule_upload')" 1
}

@test "the token goes only to a server that is trusted, and into no message or job" {
    ANN=$(token ann submit)
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 2>/dev/null
    serve --no-worker --tls-cert cert.pem --tls-key key.pem
    run --separate-stderr as "$ANN" ls
    assert_status 3
    assert_contains "$stderr" "cannot trust"
    SANDBATCH_CA_FILE=cert.pem as "$ANN" ls
    URL=${URL/127.0.0.1/localhost} SANDBATCH_CA_FILE=cert.pem run --separate-stderr as "$ANN" ls
    assert_contains "$stderr" "cannot trust"

    serve --no-worker --listen unix:socket
    printf '\xef\xbb\xbf%s\r\n' "$ANN" >token.txt
    echo '{command: ls, code: token.txt}' >job.yaml
    sb --server unix:socket ls --token-file token.txt
    SANDBATCH_TOKEN_FILE=token.txt run --separate-stderr sb submit --server unix:socket job.yaml
    assert_contains "$stderr" "which no job may read"
    run --separate-stderr sb state put --server unix:socket --token-file token.txt notes .
    assert_contains "$stderr" "holds your token"

    serve --no-worker
    start /usr/bin/python3 "$ROOT/tests/e2e/flaky_proxy.py" "${URL##*:}" port --redirect
    eventually test -s port
    for mistake in "--server=http://127.0.0.1:$(<port)" "--server=${URL/\/\////ann:$ANN@}" "--server=$URL/?token=$ANN" "--token-file=$ANN"; do
        run --separate-stderr as "$ANN" ls "$mistake"
        assert_status 2
        assert_lacks "$stderr" "$ANN"
    done
    run --separate-stderr as "${ANN}x" ls --json
    assert_equal "$(jq -r .code <<<"$stderr")" unauthenticated
    assert_lacks "$stderr" "$ANN"
}

@test "lost answers cost no duplicate job and no output, and --deliver writes here" {
    ANN=$(token ann submit)
    serve
    start /usr/bin/python3 "$ROOT/tests/e2e/flaky_proxy.py" "${URL##*:}" port --cut
    eventually test -s port
    URL=http://127.0.0.1:$(<port)
    echo '{name: count, command: "seq 3; sleep 0.5; seq 4 6; seq 90000 >out/numbers"}' >job.yaml
    run --separate-stderr as "$ANN" run --deliver results job.yaml
    assert_status 0
    assert_equal "$output" "$(seq 6)"
    seq 90000 | cmp - results/count/latest/numbers
    assert_equal "$(as "$ANN" retry 1)" 2
    assert_equal "$(sql 'SELECT count(*) FROM results')" 2
}

# bats test_tags=slow
@test "Ctrl-C and the routes that cancel work while the server drains, and other changes do not" {
    ANN=$(token ann submit)
    serve -j 1
    server=$PID
    echo 'command: echo begun; sleep 600' >job.yaml
    SANDBATCH_TOKEN=$ANN start "$SANDBATCH" run --server "$URL" job.yaml >out 2>err
    eventually grep -qx begun out
    for _ in 2 3 4; do as "$ANN" submit job.yaml; done
    kill -TERM "$server"
    eventually grep -q finishing "$SERVE_LOG"
    post "$ANN" /v1/jobs/2/cancel ""
    assert_reply 200 cancelled
    post "$ANN" /v1/runs/3/cancel ""
    assert_reply 200 cancelled
    as "$ANN" cancel 4
    post "$ANN" /v1/jobs/2/retry ""
    assert_reply 503
    kill -INT "$PID"
    wait "$server"
    assert_equal "$(sql 'SELECT status FROM results' | xargs)" "cancelled cancelled cancelled cancelled"
}

@test "a run outlasts a restart of the server, and Ctrl-C cancels it" {
    ANN=$(token ann submit)
    start "$SANDBATCH" work
    serve --no-worker
    server=$PID
    echo 'command: "for i in $(seq 600); do echo $i; sleep 0.1; done"' >job.yaml
    SANDBATCH_TOKEN=$ANN start "$SANDBATCH" run --server "$URL" job.yaml >out 2>err
    client=$PID
    eventually grep -qx 2 out
    crash "$server"
    seen=$(wc -l <out)
    serve --no-worker --listen "${URL#http://}"
    eventually grep -qx $((seen + 5)) out
    kill -INT "$client"
    status=0
    wait "$client" || status=$?
    assert_status 1
    assert_contains "$(last 'id, status, reason')" "1|cancelled|the command that submitted it got SIGINT"
    sb logs 1 | cmp - out
}
