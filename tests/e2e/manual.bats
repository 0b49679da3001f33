#!/usr/bin/env bats
# The examples that the manual's pages open with, run as they are written. Those that need a Docker daemon are in
# docker.bats and doctor.bats.

load helpers
load gateway
load queue

@test "policies.md runs a job under a built-in policy, and its own policy is valid" {
    cp "$ROOT/examples/hello.yaml" job.yaml
    doc_run policies
    assert_equal "$(last 'status, policy')" "succeeded|standard"
    assert_contains "$output" executable_workspace
    doc_block policies yaml >"$SANDBATCH_HOME/policies/digests.yaml"
    sb check --policy digests job.yaml
}

@test "gateway.md reaches one host" {
    make_site
    cp "$CERTIFICATE" ca.pem
    policy tested "{extends: standard, network: {private: [127.0.0.2]}}"
    doc_block gateway yaml | sed 's|example.org/|&hello|; s/example.org/api.test/' >job.yaml
    printf '%s\n' 'code: [ca.pem]' 'env: {CURL_CA_BUNDLE: ca.pem}' >>job.yaml
    in_own_network "127.0.0.2 api.test" "127.0.0.2:443,$KEYED"
    assert_equal "$status $output" "0 hello"
}

@test "queue.md runs a job in the background, and then a pipeline" {
    cp -r "$ROOT/examples" .
    doc_run queue
    assert_contains "$output" "Hello from Python"
    job < <(doc_block queue yaml)
    assert_equal "$(last 'name, status, stdout')" "report|succeeded|42"
}

@test "store.md makes a backup, and clears out only old jobs" {
    sb_exec -- echo old
    sb_exec -- echo new
    sql "UPDATE job SET submitted_ms = 1000, finished_ms = 2000 WHERE id = 1"
    doc_block store yaml >"$SANDBATCH_HOME/config.yaml"
    doc_run store "s|/srv/backups|$PWD|"
    assert_equal "$(sql 'SELECT id FROM results')" 2
    assert_equal "$(sb --home sandbatch-monday logs 1)" old
}

@test "schedules.md tries a job, and then a worker fires it with the same state" {
    doc_block schedules yaml >job.yaml
    echo 'import os; state = os.environ["SANDBATCH_STATE"]; print(os.listdir(state)); open(state + "/seen", "w")' >report.py
    doc_run schedules 's/sandbatch work/& --drain/'
    make_due job
    sb work --drain
    assert_equal "$(sql 'SELECT schedule, stdout FROM results' | grep .)" $'|[]\njob|[\'seen\']'
}

@test "runs.md labels a run, lists it, and repeats only its job that failed" {
    echo '{matrix: {n: [1, 2]}, command: "[ $SANDBATCH_JOB_ID != 2 ]"}' >job.yaml
    doc_run runs '1s/#.*/|| [ $? = 1 ]/'
    assert_equal "$(sql "SELECT status, json_extract(labels, '$.day') FROM results" | xargs)" \
        "succeeded|monday failed|monday succeeded|monday"
    assert_equal "$(sql "$(doc_block runs sql)")" "job|succeeded|2"
}
