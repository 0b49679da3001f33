#!/usr/bin/env bats
# Manifests, inputs and policies, as a user meets them. The unit tests hold the tables of cases.

load helpers

# refused PART: the last command exited with 2 and said so on stderr only.
refused() {
    assert_status 2
    assert_contains "${stderr-}" "$1"
    assert_equal "$output" ""
}

@test "an invalid manifest gives its place and exit 2, and nothing of the submission is queued" {
    echo 'command: "true"' >good.yaml
    sb submit good.yaml
    printf 'command: "true"\n---\ncommand: "true"\nlimts: {}\n' >typo.yaml
    printf 'command: "true"\ninputs:\n  - missing.csv\n' >missing.yaml
    printf 'command: "true"\ncode: [../outside.py]\n' >outside.yaml
    touch ../outside.py

    run --separate-stderr sb submit good.yaml typo.yaml
    refused 'typo.yaml:4:1: unknown key "limts"; did you mean "limits"?'
    run --separate-stderr sb submit good.yaml missing.yaml
    refused 'missing.yaml:3:5: "missing.csv" does not exist'
    run --separate-stderr sb run good.yaml outside.yaml
    refused "outside.yaml:2:8: \"../outside.py\" leads outside the manifest's folder"
    assert_equal "$(sql 'SELECT count(*) FROM results')" 1
}

@test "a manifest on stdin or from a pipe has no folder" {
    echo text >a.txt
    echo "{command: x, inputs: [$PWD/a.txt]}" >job.yaml
    for source in - /dev/stdin <(cat job.yaml); do
        run --separate-stderr sb check "$source" <job.yaml
        refused "has no folder of its own"
    done
    assert_equal "$(sb check --json --allow-path a.txt - <job.yaml | jq .pack_files)" 1
}

@test "an endless manifest is refused at the size limit" {
    run --separate-stderr sb check - < <(yes '# comment')
    refused "stdin:1:1: larger than the limit of 16 MiB"
}

@test "a folder of more than 100,000 files is refused" {
    mkdir -p many/0
    (cd many/0 && seq 1000 | xargs touch)
    for copy in {1..100}; do ln -s 0 "many/$copy"; done
    echo '{command: x, inputs: [many]}' >job.yaml
    run --separate-stderr sb check job.yaml
    refused "the limit of 100,000 files"
}

@test "an error cannot drive the terminal" {
    printf '%s\n' 'command: x' '"\e[2Jkey": 1' >job.yaml
    run --separate-stderr sb check job.yaml
    refused '\x1b[2Jkey'
    printf '%s\n' 'command: "\e[2J\u202e"' >job.yaml
    run sb check job.yaml
    assert_status 0
    assert_lacks "$output" $'\e'
    assert_lacks "$output" $'\xe2\x80\xae'
}

@test "a pack is the same in any locale, folder and umask, and tar reads it" {
    mkdir 'my data'
    printf 'prix\r\n3,50 €\r\n' >'my data/café 1.csv'
    echo '{script: print(1), inputs: [my data]}' >job.yaml
    LC_ALL=C sb pack job.yaml -o first.tar
    (umask 077 && cp -r . ../copy && cd / && LC_ALL=C.UTF-8 sb pack "$BATS_TEST_TMPDIR/copy/job.yaml") >second.tar
    cmp first.tar second.tar
    assert_equal "$(sha256sum <first.tar | cut -c-64)" "$(sb check --json job.yaml | jq -r .pack_sha256)"
    LC_ALL=C.UTF-8 tar -xOf first.tar 'in/my data/café 1.csv' | cmp - 'my data/café 1.csv'
}

@test "pack asks which of several jobs is meant" {
    # shellcheck disable=SC2016
    echo '{script: "${{ matrix.n }}", matrix: {n: [one, two]}}' >job.yaml
    run --separate-stderr sb pack job.yaml -o job.tar
    refused "choose one with --job"
    assert_equal "$(sb pack job.yaml --job 2 | tar -xO)" two
}

@test "files as people save them reach the sandbox clean, with a finding for each change" {
    printf 'café,1\r\n' >clean.csv
    { printf '\xef\xbb\xbf' && cat clean.csv; } >'with bom é.csv'
    iconv -f UTF-8 -t UTF-16 clean.csv >wide.csv
    iconv -f UTF-8 -t WINDOWS-1252 clean.csv >old.csv
    printf 'caf\xe2\x80\x8bé,\e[31m1\r\n' >"$(printf 'tricke\xcc\x81.csv')"
    # shellcheck disable=SC2016
    printf '%s\r\n' 'command: cmp - in/clean.csv && for f in in/*; do cmp "$f" in/clean.csv && echo "$f"; done' \
        'inputs: [clean.csv, with bom é.csv, wide.csv, trick*, {path: old.csv, encoding: windows-1252}]' \
        'stdin: {path: wide.csv}' | iconv -f UTF-8 -t UTF-16 >saved.yaml
    job <saved.yaml
    assert_status 0
    assert_equal "$output" "$(printf 'in/%s.csv\n' clean old $'tricke\xcc\x81' wide 'with bom é')"
    assert_equal "$(sql "SELECT group_concat(kind, ' ') FROM (SELECT kind FROM findings ORDER BY kind)")" \
        "bom encoding encoding encoding invisible_character terminal_escape"
}

@test "strings reach the job as typed, in every language" {
    job <<'YAML'
env: {A: NO, B: 0123}
script: import os; print(os.environ["A"], os.environ["B"])
---
{language: sh, env: {A: NO, B: 0123}, script: echo "$A $B"}
---
{language: bash, env: {A: NO, B: 0123}, script: "[[ $A ]] && echo $A $B"}
---
{language: node, env: {A: NO, B: 0123}, script: "console.log(process.env.A, process.env.B)"}
YAML
    assert_status 0
    assert_equal "$(sql "SELECT count(*) FROM results WHERE stdout = 'NO 0123' || char(10)")" 4
}

@test "a matrix over a glob runs a job for each file, and stores the shared code once" {
    mkdir data
    echo 1 >data/a.txt
    echo 2 >data/b.txt
    head -c 3000000 /dev/urandom >model.bin
    job <<'YAML'
command: echo "$MATRIX_FILE" "$(cat in/number)" "$(wc -c <model.bin)"
code: [model.bin]
inputs: [{path: "${{ matrix.file }}", as: number}]
matrix: {file: {glob: data/*.txt}}
YAML
    assert_status 0
    assert_equal "$(sql "SELECT trim(stdout, char(10)) FROM results ORDER BY id")" $'data/a.txt 1 3000000\ndata/b.txt 2 3000000'
    sql 'PRAGMA wal_checkpoint(TRUNCATE)'
    (($(du -sb --exclude=gc-reserve --exclude=images "$SANDBATCH_HOME" | cut -f1) < 5000000))
}

@test "check says when a guardrail would reject a job" {
    policy careful 'guardrails: {secrets: block}'
    printf '{command: x, policy: careful, stdin: %s%s}\n' AKIA Q3EGRT7LM2XW5ZPD >job.yaml
    run --separate-stderr sb check job.yaml
    assert_status 1
    assert_contains "$stderr" "would be rejected"
    assert_lacks "$output$stderr" Q3EG
}

@test "policy ls and show tell what is in force, and a broken policy hides no other" {
    policy mine $'extends: standard\nlimits: {timeout: 90s}'
    assert_equal "$(sb policy show mine --json | jq -c '[.limits.timeout, .executable_workspace]')" '["1m30s",true]'
    assert_contains "$(sb policy show strict)" "memory: 4G"
    policy broken 'limts: {}'
    run --separate-stderr sb policy ls --json
    assert_status 2
    assert_contains "$stderr" 'broken.yaml:1:1: unknown key "limts"'
    assert_equal "$(jq -rs 'map(select(.manifest_may_name).name) | join(" ")' <<<"$output")" "strict broken mine tested"
}

@test "the JSON Schemas accept the files that ship and the docs' own, and refuse a typo" {
    for kind in manifest policy config; do sb schema "$kind" >"$kind.json"; done
    /usr/bin/python3 - "$ROOT" <<'PYTHON'
import json, pathlib, re, sys
import jsonschema, yaml

root = pathlib.Path(sys.argv[1])
yaml.SafeLoader.bool_values = {**yaml.SafeLoader.bool_values, "on": "on", "off": "off"}  # as editors read YAML 1.2
for kind, page, files in [("manifest", "manifest.md", "tests/fuzz/seeds/manifest/[em]*"),
                          ("policy", "policies.md", "jobs/policy/built_in/*"), ("config", "store.md", "none")]:
    schema = json.load(open(kind + ".json"))
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    text = (root / "docs" / page).read_text("utf-8")
    samples = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert samples, page
    for sample in samples + [path.read_text("utf-8") for path in root.glob(files)]:
        for document in yaml.safe_load_all(sample):
            validator.validate(json.loads(json.dumps(document)))
    assert not validator.is_valid({"limts": {}}) and not validator.is_valid({"limits": {"memory": "lots"}})
    assert validator.is_valid({"limits": {"memory": "${{ matrix.m }}", "pids": "${{ matrix.p }}"}}) == (kind == "manifest")
    undocumented = [key for key in schema["properties"] if f"`{key}" not in text]
    assert not undocumented, (page, undocumented)
PYTHON
}

@test "likely mistakes are warned of, a default variable can be unset, and Excel gets UTF-16" {
    printf 'python3 -c "import os; print(os.getenv(\\"PYTHONDONTWRITEBYTECODE\\"))" #\r\n' >run.sh
    printf '%s\n' 'command: sh run.sh' 'code: run.sh' 'env: {PYTHONDONTWRITEBYTECODE: null, COLS: a,b}' \
        'schedule: CRON_TZ=Asia/Tokyo */90 * * * *' >mistakes.yaml
    job <mistakes.yaml
    assert_equal "$output" None
    assert_contains "$stderr" 'job.yaml:3:46: warning: "b" is a name with no value'
    assert_contains "$stderr" 'run.sh: warning: it has Windows line ends'
    run --separate-stderr sb check --json mistakes.yaml
    assert_contains "$stderr" '/90 gives only the minute 0'
    assert_equal "$(jq -r '.schedule.next | map(.[13:]) | join(" ")' <<<"$output")" ":00:00+09:00 :00:00+09:00 :00:00+09:00"

    printf 'command: "true"\nneeds: [999]\n' >needy.yaml
    run --separate-stderr sb submit needy.yaml
    refused 'needy.yaml:2:9: needs: "999" is neither'

    sb query --csv=excel "SELECT 'Café 😀' a, 'x;=1+1;' b, '=1' c" >excel.csv
    printf '\xef\xbb\xbfa\tb\tc\r\n"Café 😀"\t"x;=1+1;"\t'"'"'=1\r\n' | iconv -f UTF-8 -t UTF-16LE | cmp - excel.csv
}

@test "a matrix names the language and the limits" {
    cat >job.yaml <<'END'
language: ${{ matrix.case.lang }}
script: ${{ matrix.case.code }}
limits:
  timeout: ${{ matrix.case.time }}
matrix:
  case: [{lang: python, code: print(1), time: 1m}, {lang: sh, code: sleep 60, time: 200ms}, {lang: sh, code: echo 3, time: 1m}]
END
    run sb run job.yaml
    assert_equal "$(sql 'SELECT status, stdout FROM results ORDER BY id' | xargs)" "succeeded|1 timeout| succeeded|3"
}
