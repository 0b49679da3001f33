#!/usr/bin/env bats
# No byte of a job's data changes unless whoever submitted it is told.

load helpers
load serve

@test "a patch reaches the next job exactly, and so does any artifact that is taken as code" {
    printf 'a\n' >a.txt
    printf -- '--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+\357\273\277\033[1mcaf\351\n' >local.diff
    job <<'YAML'
name: edit
code: [local.diff]
command: cp local.diff out/fix.patch; cp local.diff out/notes.txt; mkdir out/lib; echo x >out/lib/x
---
name: patch
code: [local.diff]
command: cp local.diff out/fix.patch
---
code: [local.diff, {from: edit}, {from: edit, as: .}]
inputs: [local.diff, {from: patch}]
stdin: {path: local.diff}
command: set -e; for f in in/local.diff in/patch/fix.patch edit/notes.txt notes.txt -; do cmp $f local.diff; done; cat lib/x
YAML
    assert_status 0
    assert_equal "$(sql "SELECT kind, action FROM findings WHERE source = 'in/patch/fix.patch'" | xargs)" \
        "encoding|flagged terminal_escape|flagged invisible_character|flagged"

    job <<<'{code: [{from: "1", as: .}, {from: "2", as: .}], command: "true"}'
    assert_contains "$(last reason)" "two things would be at /workspace/fix.patch"
    touch notes.txt
    job <<<'{code: [notes.txt, {from: "1", as: .}], command: "true"}'
    assert_contains "$(last reason)" "two things would be at /workspace/notes.txt"
    job <<<'{code: [{from: "1", as: out}], command: "true"}'
    assert_contains "$stderr" "the artifacts cannot go there"
    policy tested $'extends: strict\nbinary_inputs: refuse'
    job <<<'{inputs: [local.diff], command: "true"}'
    assert_contains "$stderr" "the patch has invisible text"
}

@test "run, exec, wait and HTTP answers name an artifact that was redacted" {
    policy tested $'extends: strict\nguardrails: {pii: redact}'
    local write='printf "ann@%s" example.org >out/mail.txt'
    job <<<"command: $write"
    assert_contains "$stderr" "changed out/mail.txt (pii)"
    run --separate-stderr sb wait 1
    assert_contains "$stderr" "changed out/mail.txt (pii)"
    run --separate-stderr sb exec --policy tested -- sh -c "$write"
    assert_contains "$stderr" "changed out/mail.txt (pii)"

    serve
    post "$(token ann submit --policy tested)" '/v1/jobs?wait=1m' "{command: '$write', stdin: \"a\\u200b\"}"
    assert_equal "$(reply '[.jobs[0].changes[] | .source + " " + .action]')" '["stdin removed","out/mail.txt redacted"]'
    stop_server "$PID"
}

@test "NaN as Python writes it is null in a result and in rows, and the other values stay" {
    echo '{"score": 0.75, "spread": NaN}' >rows.jsonl
    job <<'YAML'
matrix: {r: {rows: rows.jsonl}}
inputs: [rows.jsonl]
command: cp in/rows.jsonl out/result.json; echo "$MATRIX_R_SCORE/$MATRIX_R_SPREAD"
YAML
    assert_equal "$output" 0.75/
    assert_equal "$(last result)" '{"score": 0.75, "spread": null}'
    assert_contains "$stderr" "changed out/result.json (non_finite_number)"
    assert_contains "$stderr" "NaN or Infinity, first on line 1, was read as null"
}

@test "run_sqlite_query reads a table as a matrix does, and types its columns" {
    python3 -B "$ROOT/tests/e2e/sql_tables.py"
}

@test "a large file that is changed through a memory map is packed as it is now" {
    cat >mapped.py <<'END'
import mmap, subprocess, sys, tempfile
with tempfile.NamedTemporaryFile(dir=sys.argv[2], suffix=".bin") as file:
    file.truncate(9 << 20)
    mapped = mmap.mmap(file.fileno(), 0)
    for letter in b"ab":
        mapped[0] = letter
        subprocess.run([sys.argv[1], "submit", "--allow-path", file.name, "-"], check=True, text=True,
                       input="{command: x, inputs: [%s]}" % file.name)
END
    python3 mapped.py "$SANDBATCH" "$PWD"
    python3 mapped.py "$SANDBATCH" /dev/shm
    assert_equal "$(sql 'SELECT count(DISTINCT pack_sha256) FROM results')" 4
}
