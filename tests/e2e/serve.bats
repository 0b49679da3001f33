#!/usr/bin/env bats
# `serve`: the /v1 routes, who may call them, and the server's own life.

load helpers
load queue
load serve

@test "jobs come as YAML, JSON or a tar, and are answered as the command line prints them" {
    local alice
    alice=$(token alice submit)
    serve
    post "$alice" '/v1/jobs?wait=5m' $'command: echo out; echo err >&2; mkdir out/a; echo "<script>" >"out/a/b c.html"\n'
    assert_reply 200
    assert_equal "$(reply '.jobs[] | [.id, .status, .stdout, .scope]')" '[1,"succeeded","out\n","alice"]'
    assert_equal "$(reply .jobs[0])" "$(sb ls --json | jq -c .)"
    api "" /v1/jobs/1 -u "anyone:$alice"
    assert_equal "$(reply .)" "$(sb show 1 --json | jq -c .)"

    api "$alice" /v1/jobs/1/logs
    assert_equal "$output $(reply_header Content-Type)" $'out\nerr text/plain; charset=utf-8'
    api "$alice" '/v1/jobs/1/logs?stream=stderr'
    assert_equal "$output" err
    api "$alice" /v1/jobs/1/artifacts/a/b%20c.html
    assert_equal "$output $(reply_header Content-Type) $(reply_header Content-Disposition)" \
        '<script> application/octet-stream attachment'
    assert_equal "$(reply_header X-Content-Type-Options)" nosniff
    assert_contains "$(reply_header Content-Security-Policy)" sandbox
    api "$alice" /v1/jobs/1/artifacts/../../../sandbatch.db --path-as-is
    assert_reply 404 'has no artifact'

    mkdir -p project/data
    printf '#!/bin/sh\ncat in/data/big.txt in/data/é.txt >out/all; ls -A\n' >project/run.sh
    chmod +x project/run.sh
    head -c 300000 /dev/urandom | base64 >project/data/big.txt
    echo accent >project/data/é.txt
    echo hidden >project/.env
    echo '{command: [./run.sh], code: ["*.sh"], inputs: [data]}' >project/job.yaml
    tar czf project.tgz project
    post "$alice" '/v1/jobs?wait=5m' @project.tgz
    assert_equal "$(reply '.jobs[] | [.id, .status]')" '[2,"succeeded"]'
    api "$alice" /v1/jobs/2/artifacts/all
    cat project/data/big.txt project/data/é.txt | cmp - reply.body

    # The first line arrives while the job runs, and the stream ends when the job does.
    post "$alice" /v1/jobs '{"command": "echo first; sleep 600", "limits": {"timeout": "60s"}}'
    start curl -sSN --noproxy '*' -u ":$alice" -o followed "$URL/v1/jobs/3/logs?follow"
    eventually grep -q first followed
    post "$alice" '/v1/jobs/3/cancel?wait=5m' '{"reason": "enough"}'
    assert_equal "$(reply '.jobs[] | [.status, .reason]')" '["cancelled","cancelled by the token alice: enough"]'
    wait "$PID"
    assert_equal "$(cat followed)" first
    post "$alice" '/v1/jobs/1/retry?wait=5m' ''
    assert_equal "$(reply '.jobs[] | [.id, .parent_id, .status]')" '[4,1,"succeeded"]'
    stop_server "${STARTED[0]}"
}

@test "each role does only what it may, and no other site can borrow a browser's credentials" {
    local alice bob reader admin path header
    policy reviewed $'extends: strict\napproval: required'
    alice=$(token alice submit --policy reviewed --max-queued 3) bob=$(token bob submit)
    reader=$(token reader read) admin=$(token admin admin)
    serve --no-worker
    api "" /healthz
    assert_reply 200 ok
    for path in /v1/jobs /v1/jobs/1 /nothing; do
        api "" "$path"
        assert_reply 401 '"code":"unauthenticated"'
    done
    assert_contains "$(reply_header WWW-Authenticate)" Basic
    api "${alice}x" /v1/jobs
    assert_reply 401
    api "$alice" /nothing
    assert_reply 404 'no route'
    api "$alice" /v1/jobs -X DELETE
    assert_equal "$code $(reply_header Allow)" '405 POST, GET'

    post "$alice" /v1/jobs '{command: "true", matrix: {n: [1, 2, 3]}}'
    assert_equal "$(reply '[.jobs[].status]')" '["held","held","held"]'
    post "$alice" /v1/jobs 'command: "true"'
    assert_reply 429 quota_exceeded
    (($(reply_header Retry-After) > 0))

    # Another's job is answered as one that does not exist.
    for path in "" /logs /artifacts/x /cancel /retry; do
        case $path in /cancel | /retry) set -- -X POST ;; *) set -- ;; esac
        api "$bob" "/v1/jobs/1$path" "$@"
        assert_reply 404 'there is no job 1 in this scope'
        api "$bob" "/v1/jobs/9$path" "$@"
        assert_reply 404 'there is no job 9 in this scope'
    done
    api "$bob" /v1/jobs
    assert_equal "$(reply .)" '{"jobs":[],"next":null}'
    api "$bob" '/v1/jobs?scope=alice'
    assert_reply 403
    for path in /v1/jobs/1/approve /v1/jobs/1/reject; do
        post "$alice" "$path" ''
        assert_reply 403 not_permitted
    done
    for path in "" /1/cancel /1/retry /1/approve /1/reject; do
        post "$reader" "/v1/jobs$path" ''
        assert_reply 403 not_permitted
    done
    for header in 'Sec-Fetch-Site: cross-site' 'Sec-Fetch-Site: same-site' 'Origin: http://127.0.0.1:1' 'Origin: null'; do
        post "" /v1/jobs/1/approve '' -u ":$admin" -H "$header"
        assert_reply 403 'another origin'
    done
    api "$reader" /v1/jobs/1
    assert_equal "$(reply '[.status, has("files")]')" '["held",true]'

    post "" /v1/jobs/1/approve '' -u ":$admin" -H "Origin: $URL"
    assert_equal "$(reply .jobs[0].status)" queued
    post "$admin" /v1/jobs/1/approve ''
    assert_reply 409 held
    post "$admin" '/v1/jobs/2/reject?reason=too+bold' '' -H 'Sec-Fetch-Site: same-origin'
    assert_reply 200 'too bold'

    # A removal also ends a wait that has begun.
    start curl -sS --noproxy '*' -u ":$alice" -o waited "$URL/v1/jobs/3?wait=5m"
    api "$alice" '/v1/jobs/3?wait=300ms'
    assert_reply 200 '"status":"held"'
    sb token rm alice
    sb reject 3
    wait "$PID"
    assert_contains "$(cat waited)" unauthenticated
    stop_server "${STARTED[0]}"
}

@test "lists have filters and pages, SQL has limits, and mistakes are explained" {
    local admin
    admin=$(token admin admin)
    serve --no-worker
    post "$admin" /v1/jobs '{name: many, command: "true", labels: {kind: a}, matrix: {n: {range: [1, 120]}}}'
    assert_equal "$(reply '[.jobs[].id] == [range(1; 121)]') $(reply_header Transfer-Encoding)" 'true chunked'
    post "$admin" /v1/jobs '[{"name": "one", "command": "true"}]'
    api "$admin" '/v1/jobs?label=kind=a&status=queued,held&name=m*&since=1h'
    assert_equal "$(reply '[(.jobs | length), .jobs[0].id, .next]')" '[50,120,71]'
    api "$admin" '/v1/jobs?label=kind&limit=70&before=71'
    assert_equal "$(reply '[(.jobs | length), .jobs[0].id, .next]')" '[70,70,null]'

    api "$admin" '/v1/jobs?staus=queued'
    assert_reply 400 'did you mean \"status\"'
    api "$admin" '/v1/jobs?limit=1001'
    assert_reply 400 '"?limit: '
    post "$admin" '/v1/jobs?wait=2h' 'command: "true"'
    assert_reply 400 'at most 1h'
    post "$admin" /v1/jobs $'name: x\ncomand: "true"\n'
    assert_equal "$code $(reply '[.code, .file, .line]')" '400 ["invalid","job.yaml",2]'
    printf 'name: x\ncommand: "true"\n' >job.yaml
    api "$admin" /v1/jobs -d @job.yaml
    assert_reply 400 --data-binary
    api "$admin" /v1/jobs -F file=@job.yaml
    assert_reply 400 --data-binary
    post "$admin" /v1/jobs/1/cancel '{"why": "x"}'
    assert_reply 400 reason
    post "$admin" /v1/jobs/1/retry ''
    assert_reply 409
    assert_equal "$(sql "SELECT count(*) FROM results WHERE status = 'queued'")" 121

    post "$admin" /v1/query '{"sql": "SELECT id, params FROM results WHERE id = 2"}'
    assert_equal "$(reply '[.columns, .rows[], .truncated]')" \
        "[[\"id\",\"params\"],$(sb query --json 'SELECT id, params FROM results WHERE id = 2' | jq -c .),false]"
    post "$admin" /v1/query 'SELECT a.id FROM results a, results b'
    assert_equal "$(reply '[(.rows | length), .truncated]')" '[10000,true]'
    post "$admin" /v1/query 'DELETE FROM job'
    assert_reply 400 read-only
    local sql
    for sql in 'SELECT * FROM token' 'SELECT json FROM main.policy' 'SELECT * FROM dbstat' \
        'WITH results AS (SELECT * FROM token) SELECT * FROM results'; do
        post "$admin" /v1/query "$sql"
        assert_reply 400 'read-only'
    done
    post "$admin" /v1/query "SELECT name FROM sqlite_schema, pragma_compile_options, (SELECT count(*) FROM main.workers) WHERE name = 'results' LIMIT 1"
    assert_reply 200 results
    post "$admin" '/v1/query?timeout=100ms' 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n'
    assert_reply 400 'more than 100ms'
    stop_server "$PID"
}

@test "no manifest and no upload reaches a path of the server, or tells what is there" {
    local alice manifest path answer
    mkdir host upload
    echo private >host/there.csv
    policy mounting $'extends: standard\nmounts: ['"$PWD/host]"
    alice=$(token alice submit --policy mounting)
    serve --no-worker
    for manifest in 'command: "true", code: ["PATH"]' 'command: "true", code: ["PATH*"]' 'command: "true", inputs: ["PATH"]' \
        'command: "true", inputs: [{path: "PATH", mount: true}]' 'command: "true", stdin: {path: "PATH"}' \
        'command: "true", code: [{repo: "PATH"}]' 'command: "true", matrix: {n: {rows: "PATH"}}' \
        'command: "true", matrix: {n: {glob: "PATH*"}}' 'command: "true", setup: {run: "true", files: ["PATH"]}' \
        'command: "true", matrix: {n: ["PATH"]}, inputs: ["${{ matrix.n }}"]'; do
        for path in "$PWD/host" ../../../work/host; do
            post "$alice" /v1/jobs "{${manifest//PATH/$path/there.csv}}"
            assert_reply 403 not_permitted
            echo "{${manifest//PATH/$path/there.csv}}" >upload/job.yaml
            tar cf upload.tar -C upload .
            post "$alice" /v1/jobs @upload.tar
            assert_reply 403 not_permitted
            answer=$output
            post "$alice" /v1/jobs "{${manifest//PATH/$path/other.csv}}"
            assert_equal "${output//other.csv/there.csv}" "$answer"
        done
    done
    post "$alice" /v1/jobs '{command: "true", inputs: [host/there.csv]}'
    assert_reply 403 'a path on the server'

    echo '{command: "true", inputs: [missing.csv]}' >upload/job.yaml
    tar cf upload.tar -C upload .
    post "$alice" /v1/jobs @upload.tar
    assert_reply 400 'does not exist in the upload'
    ln -s "$PWD/host/there.csv" upload/missing.csv
    tar cf upload.tar -C upload .
    post "$alice" /v1/jobs @upload.tar
    assert_reply 400 'is a link'
    assert_equal "$(sql 'SELECT count(*) FROM results')" 0

    rm "$SANDBATCH_HOME/policies/mounting.yaml"
    post "$alice" /v1/jobs 'command: "true"'
    assert_reply 400 mounting
    assert_lacks "$output" "$SANDBATCH_HOME"
    stop_server "$PID"
}

@test "a token leaves gVisor only where the operator's policy lists the runtime" {
    local alice
    alice=$(token alice submit --policy tested)
    sb submit --scope alice --policy tested --runtime docker - <<<'command: "true"'
    sb cancel 1
    serve --no-worker
    post "$alice" /v1/jobs/1/retry ''
    assert_reply 403 'list docker under `runtimes`'
    post "$(token bob submit)" /v1/jobs '{command: "true", runtime: docker}'
    assert_reply 403 'list docker under `runtimes`'
    post "$alice" /v1/jobs '{command: "true", runtime: kubernetes}'
    assert_reply 403 'list kubernetes under `runtimes`'
    policy tested 'runtimes: [runsc, docker]'
    post "$alice" /v1/jobs '{command: "true", runtime: docker}'
    assert_equal "$(reply '.jobs[].runtime')" docker
    stop_server "$PID"
}

@test "the server's pins and a token's policy bind its jobs, and a retry is no way round them" {
    local alice admin id
    mkdir host
    policy mounting $'extends: strict\nmounts: ['"$PWD/host]"
    alice=$(token alice submit --policy mounting) admin=$(token admin admin)
    echo '{command: "true", inputs: [{path: host, mount: true}]}' >mounts.yaml
    echo 'command: "true"' >plain.yaml
    sb submit --scope alice --policy mounting --runtime runsc --image host mounts.yaml
    sb submit --scope alice --policy open --runtime runsc --image host plain.yaml
    sb submit --scope alice --policy mounting --runtime docker --image host plain.yaml
    sb submit --scope alice --policy mounting --runtime runsc --image other plain.yaml
    serve --no-worker --runtime runsc --image host
    post "$alice" /v1/jobs '{command: "true", policy: open, runtime: docker, image: other}'
    assert_equal "$(reply '.jobs[] | [.id, .policy, .runtime, .image]')" '[5,"mounting","runsc","host"]'
    sb cancel 1 2 3 4 5

    for id in '1 mounts a path' '2 policy \"open' '3 runtime \"docker' '4 image \"other'; do
        post "$alice" "/v1/jobs/${id%% *}/retry" ''
        assert_reply 403 "${id#* }"
    done
    post "$admin" /v1/jobs/1/retry ''
    assert_reply 200
    post "$alice" /v1/jobs/5/retry ''
    assert_reply 200
    policy mounting $'extends: strict\napproval: required'
    post "$alice" /v1/jobs/5/retry ''
    assert_reply 403 'submit its manifest again'
    stop_server "$PID"
}

# bats test_tags=slow
@test "bodies, headers, connections and slow clients have limits, and 500 can wait at once" {
    serve --no-worker
    run -0 "$BATS_TEST_DIRNAME/serve_limits.py" "$URL" "$(token admin admin)" "$PID" "$(token other read)"
    stop_server "$PID"
}

@test "an answered id outlives a kill, and SIGTERM finishes what runs and answers whoever waits" {
    local alice server
    alice=$(token alice submit)
    serve --no-worker
    post "$alice" /v1/jobs 'command: echo begun; sleep 4; echo done'
    crash "$PID"
    serve -j 1
    server=$PID
    start curl -sS --noproxy '*' -u ":$alice" -o running "$URL/v1/jobs/1?wait=5m"
    start curl -sS --noproxy '*' -u ":$alice" -o queued --data-binary 'command: "true"' "$URL/v1/jobs?wait=5m"
    until_status 2 queued
    until_printed 1 begun
    kill -TERM "$server"
    eventually grep -q finishing "$SERVE_LOG"
    post "$alice" /v1/jobs 'command: "true"'
    [ "$code" = 000 ] || assert_reply 503 'shutting down' # or it has ended already
    wait "$server" "${STARTED[@]: -2}"
    assert_equal "$(jq -c '[.status, .stdout]' running)" '["succeeded","begun\ndone\n"]'
    assert_equal "$(jq -r '.jobs[].status' queued)" "$(sql 'SELECT status FROM results WHERE id = 2')"
    assert_equal "$(sql 'SELECT count(*) FROM results')" 2
}

@test "a second SIGTERM interrupts what runs, and whoever waits hears that it is queued again" {
    local alice server
    alice=$(token alice submit)
    serve
    server=$PID
    start curl -sS --noproxy '*' -u ":$alice" -o waited --data-binary 'command: echo begun; sleep 600' "$URL/v1/jobs?wait=5m"
    until_status 1 running
    until_printed 1 begun
    kill -TERM "$server"
    eventually grep -q finishing "$SERVE_LOG"
    api "" /healthz
    assert_reply 503
    stop_server "$server"
    wait "$PID"
    assert_equal "$(jq -c '.jobs[] | [.id, .status]' waited)" '[1,"queued"]'
}

@test "it listens on a Unix socket and with TLS, and not in the clear beyond loopback" {
    local reader
    reader=$(token reader read)
    # In a network namespace of its own, so that a mistake here would open no port of this machine.
    run -2 timeout 20 unshare -rn "$SANDBATCH" serve --listen 0.0.0.0:8080
    assert_contains "$output" --behind-tls
    run -2 sb serve --listen 8080
    assert_contains "$output" 127.0.0.1:8080
    run -2 sb serve --listen 127.0.0.1:0 --no-worker --warm 2
    run -2 sb serve --listen 127.0.0.1:0 --tls-cert /dev/null --tls-key /dev/null
    assert_contains "$output" PEM
    assert_lacks "$(ldd "$SANDBATCH")" microhttpd

    serve --no-worker --listen unix:api.sock
    crash "$PID"
    serve --no-worker --listen unix:api.sock
    run -3 sb serve --listen unix:api.sock
    URL=http://localhost api "$reader" /v1/jobs --unix-socket api.sock
    assert_equal "$code $(stat -c %a api.sock)" '200 660'
    stop_server "$PID"
    [ ! -e api.sock ]

    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>/dev/null
    serve --no-worker --tls-cert cert.pem --tls-key key.pem
    api "$reader" /v1/jobs --cacert cert.pem
    assert_equal "$code ${URL%%:*}" '200 https'
    stop_server "$PID"
}
