#!/usr/bin/env bats
# What takes `serve` a while: large bodies, and the time that slow clients are given.

load ../e2e/helpers
load ../e2e/serve

@test "large things pass through whole, and what is larger still is refused" {
    local admin
    admin=$(token admin admin)
    serve
    mkdir project
    head -c 20000000 /dev/urandom >project/data
    echo '{command: "cp data out/; echo try; exit 1", code: [data], retries: {max: 1, backoff: 2s}}' >project/job.yaml
    tar cf project.tar -C project .
    post "$admin" /v1/jobs @project.tar
    api "$admin" '/v1/jobs/1/logs?follow&attempt=1'
    [ "$code" = 200 ] || api "$admin" '/v1/jobs/1/logs?follow' # it had not begun
    assert_equal "$output" $'try\ntry'
    api "$admin" '/v1/jobs/1/artifacts/data?attempt=1'
    cmp project/data reply.body

    post "$admin" /v1/jobs @project/data
    assert_reply 413 16M
    truncate -s 300M project/data
    tar czf project.tgz -C project .
    post "$admin" /v1/jobs @project.tgz
    assert_reply 413 256M
    gzip project.tgz -c >twice.gz
    post "$admin" /v1/jobs @twice.gz
    assert_reply 400 'more than once'
    post "$admin" /v1/query "SELECT $(printf 'lower(zeroblob(60000000) || %s), ' 1 2 3 4 5) 6"
    assert_reply 400 'more than 256M of memory'
    stop_server "$PID"
}

@test "a client that sends or reads too slowly is cut off, and one that only waits is not" {
    local admin
    admin=$(token admin admin)
    echo 'command: head -c 20000000 /dev/urandom >out/data' | sb run -
    serve --no-worker
    run -0 "$BATS_TEST_DIRNAME/programs/slow_clients.py" "$URL" "$admin"
    stop_server "$PID"
}
