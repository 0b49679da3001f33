#!/usr/bin/env bats
# The folder that a job leaves to the next one.
# shellcheck disable=SC2016,SC2154 # jobs' commands are quoted on purpose; bats sets stderr

load helpers
load queue

COUNT='cd $SANDBATCH_STATE; n=$(cat n 2>/dev/null || echo 0); echo $((n + 1)) | tee n'

# Prints all that a state must keep of the working folder.
PORTRAIT='find . -mindepth 1 -printf "%p %y %m %l %Ts\n" | sort; find . -type f -printf "%p %n\n" | sort
find . -type f -exec sha256sum {} + | sort'

@test "a state comes back exact, from put, through a job, to get" {
    mkdir -p "seed/.git/$(printf 'long%.0s' {1..40})" seed/empty seed/locked
    head -c 9M /dev/urandom >seed/large
    printf '\e[0m\r\n\0\377' >seed/$'caf\351 \n.txt'
    sqlite3 seed/locked/é.db 'CREATE TABLE t (n); INSERT INTO t VALUES (1)'
    ln seed/large seed/.git/twin
    ln -s /nowhere seed/link
    chmod 555 seed/locked
    chmod 700 seed/large
    touch -h -d 2020-02-02 seed/link seed/empty seed/large
    assert_equal "$(sb state put files seed)" 1
    printf 'cd $SANDBATCH_STATE; %s\n' "$PORTRAIT" >look.sh
    job <<<'{state: files, code: [look.sh], command: "LC_ALL=C sh look.sh >out/portrait; mkfifo $SANDBATCH_STATE/fifo"}'
    assert_status 0
    (cd seed && LC_ALL=C sh -c "$PORTRAIT") >expected
    sb get 1 portrait | cmp - expected
    sb state get files -o copy
    (cd copy && LC_ALL=C sh -c "$PORTRAIT") | cmp - expected
    assert_equal "$(find "$SANDBATCH_HOME/blobs" -type f | wc -l) $(last 'state, state_version')" "1 files|1"
    sb state get files ./large | cmp - seed/large
    run -2 sb state get files -o copy

    printf oops | dd of="$(echo "$SANDBATCH_HOME"/blobs/*)" conv=notrunc status=none
    run -3 sb retry --wait 1
    assert_contains "$(last reason)" "is damaged"
}

@test "jobs that share a state take turns on any worker, and only a success changes it" {
    policy redacting $'extends: strict\nguardrails: {secrets: redact}'
    worker -j 3
    worker -j 3
    queue <<END
- {name: count, state: n, command: '$COUNT', matrix: {i: [1, 2, 3]}}
- {name: fails, state: n, command: '$COUNT; exit 1'}
- {name: slow, state: n, command: '$COUNT; sleep 60', limits: {timeout: 1s}}
- {name: large, state: n, command: '$COUNT; truncate -s 65M large'}
- {name: leaks, state: n, policy: redacting, command: '$COUNT; printf "gh%s_%s" p a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5 >key'}
- {name: count, state: n, command: '$COUNT'}
END
    run -1 sb wait {1..8}
    assert_equal "$(peak_concurrency)" 1
    assert_equal "$(sql "SELECT reason_code, state_version FROM results" | xargs)" \
        "exited|0 exited|1 exited|2 exit_code|3 time_limit|3 state_limit|3 guardrail|3 exited|3"
    assert_equal "$(sb state get n) $(sb state ls n --json | jq .job_id | xargs)" "4 8 3 2 1"
    store_lacks "$(fake_token)"
}

@test "keep: always stores a state after a failure and a time-out, but not after a rejection or a lost worker" {
    policy blocking $'extends: strict\nguardrails: {secrets: block}'
    local state='state: {name: n, keep: always}' leak='printf "gh%s_%s\n" p a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5'
    queue <<END
- {$state, command: '$COUNT; exit 1'}
- {$state, command: '$COUNT; sleep 60', limits: {timeout: 2s}}
- {$state, policy: blocking, command: '$COUNT; $leak'}
- {$state, policy: blocking, command: '$COUNT; $leak; sleep 60', limits: {timeout: 2s}}
- {$state, command: '$COUNT; truncate -s 65M large; exit 1'}
- {$state, command: '$COUNT; [ \$SANDBATCH_ATTEMPT = 2 ] || sleep 60'}
END
    worker
    until_printed 6 3
    kill -TERM "$PID"
    stop "$PID"
    sb work --drain
    assert_equal "$(sql "SELECT status, state_version FROM results" | xargs)" \
        "failed|0 timeout|1 rejected|2 timeout|2 failed|2 succeeded|2"
    assert_equal "$(attempts 6) $(sb state get n)" "interrupted succeeded 3"
    assert_equal "$(sql "SELECT kind FROM findings WHERE job_id = 5")" state_limit
}

@test "a crash changes nothing, and a state cannot be changed under a running job" {
    queue <<<"{state: n, command: '$COUNT; [ \$SANDBATCH_ATTEMPT = 2 ] || sleep 60'}"
    worker
    until_printed 1 1
    run -2 sb state put n .
    assert_contains "$output" "job 1 is running"
    crash "$PID"
    sb work --drain
    assert_equal "$(attempts 1) $(sb state get n)" "interrupted succeeded 1"
}

@test "retry --diff starts where the original did, and rollback, scopes, gc and rm do as they say" {
    echo 10 >n
    sb state put count-a n
    job <<<"{state: 'count-\${{ matrix.k }}', matrix: {k: [a]}, command: '$COUNT'}"
    sb retry --wait 1
    assert_equal "$(sb retry --diff 1 2>/dev/null)" "job 3 has the same outputs as job 1"
    assert_equal "$(sb state get count-a) $(sb state get count-a --version 2)" "12 11"
    sb run --scope other job.yaml
    assert_equal "$(sb state ls --json | jq -c '[.scope, .version]' | xargs)" "[null,3] [other,1]"
    assert_equal "$(sb query --scope other --json 'SELECT count(*) AS n FROM states')" '{"n":1}'

    sb state rollback count-a
    sb state rollback count-a
    assert_equal "$(sb state get count-a)" 10
    run -2 sb state rollback count-a
    sb gc --keep 2
    assert_equal "$(sql "SELECT version FROM states WHERE scope IS NULL" | xargs)" "1 5"
    sb state rm count-a
    run -2 sb retry --diff 3
    assert_contains "$output" "has been removed"
    sb gc --keep 0
    assert_equal "$(sb state get count-a --scope other) $(sql 'SELECT count(*) FROM blob')" "1 1"
}
