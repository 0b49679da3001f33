#!/usr/bin/env bats
# Scripts in other languages than Python. full/languages.bats has those whose tools are heavy.

load helpers

@test "a program is compiled and then run, and each is timed and blamed apart" {
    policy tested 'extends: standard'
    job <<'END'
language: c
stdin: "16"
script: |
  #include <math.h>
  #include <stdio.h>
  int main(void) { double x; scanf("%lf", &x); fprintf(fopen("out/result.json", "w"), "%g", sqrt(x)); return ${{ matrix.end }}; }
matrix: {end: [0, 3, nonsense]}
END
    assert_equal "$(sql 'SELECT status, reason_code, exit_code, result, compile_ms > 0, run_ms >= 0 FROM results' | xargs)" \
        "succeeded|exited|0|4|1|1 failed|exit_code|3|4|1|1 failed|compile_failed|1||1|"
    assert_contains "$(last stderr)" undeclared
    assert_contains "$(last reason)" 'error: '
}

@test "a policy adds languages, whose compilers have the time limit to themselves" {
    policy tested '{extends: standard, languages: {
        slow: {file: a.txt, compile: "sleep 1; tr a-z A-Z <a.txt >b", run: [cat, b]},
        stuck: {file: a.txt, compile: [sleep, 600], run: [cat, a.txt]},
        lacking: {file: a.txt, compile: [no-such-compiler], run: [cat, a.txt]}}}'
    job <<'END'
{language: slow, script: hello}
---
{language: stuck, script: hello, limits: {timeout: 1s}}
---
{language: lacking, script: hello}
---
script: "#!/usr/bin/env -S perl -l\r\nprint 6 * 7"
END
    assert_equal "$(sql 'SELECT stdout, compile_ms >= 1000 FROM results WHERE id = 1')" 'HELLO|1'
    assert_contains "$(sql 'SELECT status, stdout, reason FROM results WHERE id = 2')" 'timeout||still compiling'
    assert_contains "$(sql 'SELECT reason_code, reason FROM results WHERE id = 3')" 'command_not_found|the command "no-such-compiler"'
    assert_equal "$(last 'compile_ms, stdout')" '|42'
}
