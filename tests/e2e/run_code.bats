#!/usr/bin/env bats
# POST /run_code. The tests proper are in run_code.py.

load helpers
load serve

@test "/run_code takes SandboxFusion's requests, and gives its replies" {
    policy tested 'extends: standard
languages:
  slow: {file: seconds, compile: [sleep, "1"], run: [sleep, "60"]}
  r: {file: main.r, run: [no-such-interpreter]}'
    serve -j 2
    URL=$URL TOKEN=$(token verl submit --policy tested) python3 "$ROOT/tests/e2e/run_code.py"
    stop_server "$PID"
}

# ask NAME CODE: starts a request, whose status goes to NAME.status and whose body to NAME.body.
ask() {
    start curl -sSN --noproxy '*' -u "verl:$TOKEN" -o "$1.body" -w '%{http_code}' "$URL/run_code" \
        -d "{\"language\": \"sh\", \"code\": \"$2\", \"run_timeout\": 60}" >"$1.status"
}

# bats test_tags=slow
@test "/run_code answers 504 in a drain, and runs the job of a reply that has begun" {
    local server early late
    TOKEN=$(token verl submit)
    serve --no-worker
    server=$PID
    ask early 'echo ran' && early=$PID
    eventually test -s early.body
    ask late 'echo ran' && late=$PID
    eventually sql_is 'SELECT count(*) FROM results' 2
    kill -TERM "$server"
    eventually sh -c "curl -s --noproxy '*' $URL/healthz | grep 'shutting down'"
    post "$TOKEN" /run_code '{"language": "sh", "code": "true"}'
    assert_reply 504
    wait "$late"
    assert_equal "$(cat late.status)" 504
    start "$SANDBATCH" work
    wait "$early" "$server"
    assert_equal "$(cat early.status) $(jq -r .run_result.stdout early.body)" "200 ran"
}

@test "/run_code answers 504 while the runtime is away" {
    DOCKER_HOST=unix://$PWD/absent serve --runtime docker
    post "$(token verl submit)" /run_code '{"language": "sh", "code": "true"}'
    assert_reply 504
    stop_server "$PID"
}
