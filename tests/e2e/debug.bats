#!/usr/bin/env bats
# Looking into a job afterwards: `debug`, and `get --pack`.

load helpers

failed_job() {
    echo stored >note.txt
    job <<<'{command: "cat in/note.txt; exit 3", inputs: [note.txt], stdin: given, env: {COLOUR: red}, limits: {stdout: 1K}}'
    echo changed >note.txt
}

@test "a shell on a terminal has the job's files and environment, its size and Ctrl-C, and leaves it as it was" {
    failed_job
    TERM=vt100 /usr/bin/python3 "$ROOT/tests/e2e/programs/at_a_terminal.py" "$SANDBATCH" 3>&-
    assert_equal "$(sb sandbox ls)" ""
}

@test "a command runs in a fresh copy, under the policy as it was, and the job stays as it is" {
    failed_job
    policy tested 'extends: standard'
    run -126 --separate-stderr sb debug 1 -- sh -c 'cat in/note.txt -; rm in/note.txt; cp /bin/true .; ./true'
    assert_equal "$output" $'stored\ngiven'
    run -0 --separate-stderr sb debug 1 <<<'cat in/note.txt; echo $COLOUR'
    assert_equal "$output" $'stored\nred'
    assert_equal "$(sql "SELECT exit_code, isolation, json_extract(labels, '$.debug') FROM results" | xargs)" \
        '3|fresh| 126|kept|1 0|kept|1'

    sb get 1 --pack >pack.tar
    assert_equal "$(sha256sum <pack.tar)" "$(sql 'SELECT pack_sha256 FROM results WHERE id = 1')  -"
    assert_equal "$(tar -xOf pack.tar in/note.txt)" stored
    run -2 sb get 1 note.txt --pack
    run -125 sb debug 99 -- true
    assert_contains "$output" 'no job 99'
}

@test "it sees the state that the job saw, and keeps none" {
    job <<<'{state: log, command: "echo run >>$SANDBATCH_STATE/log", matrix: {n: [1, 2]}}'
    run -0 --separate-stderr sb debug 2 -- sh -c 'cat $SANDBATCH_STATE/log; echo debug >$SANDBATCH_STATE/log'
    assert_equal "$output|$(sb state get log | xargs)" 'run|run run'
}

@test "it is no way around a reviewer or a guardrail" {
    policy reviewed '{extends: strict, approval: required}'
    policy guarded '{extends: strict, guardrails: {pii: block}}'
    sb submit --policy reviewed - <<<'command: [echo]'
    sb reject 1
    sb submit --policy guarded - <<<'{command: [echo], stdin: "ada@example.org 4111 1111 1111 1111"}' || true
    run -125 sb debug 2 -- true
    assert_contains "$output" 'before its files were stored'
    run -2 sb get 2 --pack
    start "$SANDBATCH" debug 1 -- echo ran
    eventually sql_is 'SELECT status FROM results WHERE id = 3' held
}
