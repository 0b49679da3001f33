#!/usr/bin/env bats
# A job with `cases` compiles once, runs once for each case, and is judged on the host.
# shellcheck disable=SC2154 # bats's `run` sets $stderr

load helpers
load serve

# add_case NAME INPUT OUTPUT: with printf's escapes.
add_case() { mkdir -p "$(dirname "tests/$1")" && printf '%b' "$2" >"tests/$1.in" && printf '%b' "$3" >"tests/$1.out"; }
verdicts() { sql "SELECT name || ':' || verdict FROM cases WHERE job_id = (SELECT max(id) FROM results)" | xargs; }

@test "each case gets its own verdict, and no bad case costs another" {
    policy tested 'extends: standard'
    add_case 1 '1\n' 'ok\n'
    add_case 2 '2\n' 'ok\nsecond\n'
    local n
    for n in 3 4 5 6 10; do add_case "$n" "$n\n" 'ok\n'; done
    job <<'END'
language: c
limits: {timeout: 4s, memory: 128M}
compile_timeout: 1m
cases: tests/
script: |
  #include <signal.h>
  #include <stdio.h>
  #include <stdlib.h>
  #include <string.h>
  #include <unistd.h>
  #warning said once
  int main(void) {
      int n = 0;
      if (scanf("%d", &n) != 1 || n == 3) return fprintf(stderr, "three\n"), 7;
      if (n == 4) pause();
      for (char *volatile more; n == 5; memset(more, 1, 1 << 24)) more = malloc(1 << 24);
      if (n == 6) unlink("__script__"), raise(SIGSEGV);
      puts(n == 2 ? "ok\nsecnod" : "ok");
  }
END
    assert_status 1
    assert_equal "$(verdicts)" "1:passed 2:wrong_answer 3:failed 4:timeout 5:oom 6:failed 10:passed"
    assert_equal "$(last 'status, reason_code, attempts, reason')" \
        'failed|case_failed|1|2 of 7 cases passed; case "2": line 2: expected "second", got "secnod"'
    assert_equal "$(last stderr | grep -c 'warning: #warning said once')" 1
    assert_equal "$(last stdout)" $'ok\nsecnod'
    assert_equal "$(sql "SELECT attempt, stderr, (SELECT run_ms >= 4000 FROM cases WHERE name = '4') FROM cases WHERE name = '3'")" \
        $'1|three\n|1'
    assert_equal "$(sb show --json 1 | jq -r '.cases[2].reason')" "exited with code 7"
    assert_contains "$(sb show 1)" "wrong_answer"
    sb gc --keep 0
    assert_equal "$(sql 'SELECT count(*) FROM cases')" 0
}

@test "a case finds nothing of the case before it, and its files are kept under its name" {
    job <<'END'
cases: [{stdin: a, stdout: "a []"}, {name: b, stdin: b, stdout: "b []"}, {stdout: " []"}]
script: |
  import builtins, os, sys
  word, places = sys.stdin.read(), ["left", "/tmp/left", "/dev/shm/left", "out/word"]
  print(word, [place for place in places if os.path.exists(place)] + getattr(builtins, "left", []))
  builtins.left = ["a variable"]
  for place in places: open(place, "w").write(word)
  open(__file__, "w").write("raise SystemExit(9)")
END
    assert_status 0
    assert_equal "$(last 'status, exit_code, reason')" "succeeded|0|3 of 3 cases passed"
    assert_equal "$(sql 'SELECT path, size FROM artifacts ORDER BY path' | xargs)" "1/word|1 3/word|0 b/word|1"
}

@test "expected output reaches no sandbox, env or params, wherever it was written" {
    local look='cat; grep -rls "SECRE[T]" /workspace /tmp /proc/[0-9]*/environ; true'
    add_case a '' 'SECRET'
    job <<<"{code: ., cases: tests, command: '$look'}"
    assert_equal "$(sql 'SELECT verdict, stdout FROM cases')" "wrong_answer|"
    assert_contains "$stderr" "left out tests/a.out"
    run --separate-stderr sb debug 1 -- sh -c "ls -A . tests; $look" </dev/null
    assert_contains "$output" a.in
    assert_lacks "$output" cases
    rm -r tests

    # The cell is longer than a variable may be.
    jq -nc '{id: "p", tests: [{stdin: "x", stdout: ("SECRET" * 30000)}]}' >rows.jsonl
    job <<<"{code: ., matrix: {r: {rows: rows.jsonl}}, cases: '\${{ matrix.r.tests }}', command: '$look'}"
    assert_equal "$(last params)" '{"r":{"id":"p"}}'
    rm rows.jsonl
    job <<<"{code: ., matrix: {r: [{a: x, b: SECRET}]}, command: '$look',
             cases: [{stdin: '\${{ matrix.r.a }}', stdout: '\${{ matrix.r.b }}'}]}"
    assert_equal "$(last params)" '{"r":{"a":"x"}}'
    job <<<"{code: ., matrix: {r: [{sh: sh, t: [{stdin: x, stdout: SECRET}]}]}, language: '\${{ matrix.r.sh }}',
             cases: {list: '\${{ matrix.r.t }}'}, script: '$look'}"
    assert_equal "$(sql 'SELECT verdict, stdout FROM cases WHERE job_id > 1' | xargs)" \
        "wrong_answer|x wrong_answer|x wrong_answer|x"
    assert_lacks "$(sb show --json 3 4 5 | jq .spec)" SECRET
}

@test "files that Windows saved give the clean files' verdicts, unless the comparison is exact" {
    add_case crlf 'a\r\nb\r\n' '1 \r\n1\r\n\r\n'
    add_case more/bom '\xef\xbb\xbfa\n' '\xff\xfe1\0\n\0'
    mv tests/more/bom.{out,ans}
    local program='script: "import sys\nfor line in sys.stdin: print(len(line) - 1)"'
    job <<<"{$program, cases: tests}"
    assert_equal "$(verdicts)" "crlf:passed more/bom:passed"
    assert_contains "$stderr" "changed cases (line_endings); the findings say more"
    assert_contains "$stderr" ": 2 of 2 cases passed"
    job <<<"{$program, cases: {path: tests, compare: exact, fail_fast: true}}"
    assert_equal "$(verdicts)" "crlf:wrong_answer"
    assert_contains "$(last reason)" "0 of 2 cases passed, and fail_fast left out 1;"
    job <<<'{command: echo 0.33333 7, cases: {tolerance: 1e-4, list: [{stdout: "0.3333333\n7"}, {stdout: 0.333 7}]}}'
    assert_equal "$(verdicts)" "1:passed 2:wrong_answer"
}

# bats test_tags=slow
@test "output is compared whole and before guardrails, and a reason does not get past them" {
    policy tested $'extends: strict\nguardrails: {pii: redact}'
    add_case long 300000 "$(seq 300000)"
    add_case mail 0 ann@example.org
    add_case wrong 0 other
    job <<<'{command: "seq $(cat) | grep . || printf ann@%s example.org", cases: tests}'
    assert_equal "$(verdicts)" "long:passed mail:passed wrong:wrong_answer"
    assert_contains "$(last reason)" 'case "wrong": the output differs at line 1'
    assert_equal "$(sql "SELECT max(length(stdout)) < 400000, sum(stdout LIKE '%ann@%') FROM cases")" "1|0"
}

# bats test_tags=slow
@test "a script that does not compile runs no case, and a cancellation is no verdict" {
    policy tested 'extends: standard'
    job <<<'{language: c, script: nonsense, cases: [{stdout: ""}]}'
    assert_equal "$(last reason_code) $(verdicts)" "compile_failed "
    start "$SANDBATCH" run --runtime "$TEST_RUNTIME" --policy tested - \
        < <(echo '{command: "exec sleep $(cat)", cases: [{stdin: 0, stdout: ""}, {stdin: 987, stdout: ""}]}')
    eventually sql_is 'SELECT status FROM results WHERE id = 2' running
    sb cancel 2
    eventually sql_is 'SELECT status FROM results WHERE id = 2' cancelled
    assert_equal "$(sql "SELECT count(*) FROM cases WHERE verdict <> 'passed'")" 0
}

@test "mistakes in cases are refused with their cause" {
    add_case a 1 1
    check() { echo "{command: cat, $1}" >job.yaml && run -2 sb check --policy standard "${@:3}" job.yaml && assert_contains "$output" "$2"; }
    check 'cases: tests, inputs: [tests/a.out]' 'holds the expected output'
    check 'cases: tests, inputs: [{path: tests, mount: true}]' 'holds the expected output' --allow-path tests
    git init -q . && git add tests
    check 'cases: tests, code: [{repo: ., history: true}]' 'holds the expected output'
    check 'cases: tests, code: [{repo: ., ref: main}]' 'holds the expected output'
    check 'cases: tests, stdin: x' '"cases" excludes "stdin"'
    check 'cases: test' 'did you mean "tests"'
    check 'cases: tests/a.in' 'is not a folder of cases'
    check 'cases: []' 'the list is empty'
    check 'cases: [{stdin: x}]' 'needs the key "stdout"'
    check 'cases: [{stdout: x}, {name: 1, stdout: x}]' 'collides'
    check 'cases: [{name: ../a, stdout: x}]' "will not do as a case's name"
    check 'cases: {path: tests, compare: exact, tolerance: 1}' 'only for `compare: tokens`'
    check 'cases: {path: tests, tolerance: nan}' 'is not a number'
    check 'cases: {compare: exact}' 'exactly one of'
    check 'cases: "${{ matrix.t }}", matrix: {t: [tests, "[{output: 1}]"]}' 'job 2 of the matrix: cases: unknown key "output"'
    check "cases: [$(printf '{stdout: x},%.0s' {0..10000})]" 'at most 10,000 cases'
    touch tests/b.in
    check 'cases: tests' 'tests/b.in has no b.out beside it'
}

# bats test_tags=slow
@test "a traced job has the programs of its compiler and of each case" {
    policy tested 'extends: standard'
    TEST_RUNTIME=runsc job <<<'{trace: true, language: c, script: "int main() {}", cases: [{stdout: ""}, {stdout: ""}]}'
    assert_status 0
    assert_equal "$(sql "SELECT sum(path LIKE '%/cc1'), sum(path LIKE '%/__script__') FROM processes")" "1|2"
}

# bats test_tags=slow
@test "cases start clean as root and in a workdir, and a cached job has its original's verdicts" {
    policy tested 'extends: standard'
    local keys
    for keys in 'user: root' 'workdir: /app' 'cache: true' 'cache: true'; do
        job <<END
$keys
language: c
cases: [{stdout: ""}, {stdout: ""}]
script: |
  #include <stdio.h>
  int main() { return !fopen("left", "wx") || fopen("/etc/left", "r") || (fopen("/etc/left", "w"), 0); }
END
        assert_equal "$keys $(verdicts)" "$keys 1:passed 2:passed"
    done
    assert_equal "$(last cached_from)" 3
}

@test "cases come to a server in a manifest or from a command line, and expected output stays out there too" {
    serve
    post "$(token ann submit)" '/v1/jobs?wait=1m' '{command: cat, cases: [{stdin: a, stdout: a}, {stdin: a, stdout: b}]}'
    api "$(token admin admin)" /v1/jobs/1
    assert_equal "$(reply '[.cases[] | .verdict, .stdout]')" '["passed","a","wrong_answer","a"]'

    add_case a '' SECRET
    git init -q . && git add tests
    local code bob
    bob=$(token bob submit)
    for code in tests '[{repo: .}]'; do
        echo "{code: $code, cases: tests, command: ls tests}" >job.yaml
        SANDBATCH_TOKEN=$bob run -1 sb run --server "$URL" job.yaml
        assert_contains "$output" 'expected "SECRET", got "a.in"'
        assert_equal "$(last stdout)" a.in
    done
    stop_server "$PID"
}
