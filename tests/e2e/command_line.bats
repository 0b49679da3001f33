#!/usr/bin/env bats
# What every command shares: parsing, help, exit codes, and the ways of printing records.
# shellcheck disable=SC2154,SC2030,SC2031  # bats sets stderr, and runs each test in a subshell

load helpers

MANY="WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50000) SELECT i FROM n"

@test "every command has help, which makes no home folder" {
    export SANDBATCH_HOME=$PWD/unmade
    local names name
    names=$(sb --help | sed -n 's/^  \([a-z][a-z-]*\)  .*/\1/p')
    (($(wc -w <<<"$names") > 20))
    for name in $names; do
        assert_contains "$(sb "$name" --help)" "Usage: sandbatch $name "
    done
    assert_equal "$(sb help image ls)" "$(sb image ls -h)"
    [[ $(sb --version) =~ ^sandbatch\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    [ ! -e unmade ]
}

@test "every link of the manual leads somewhere, and every page that the sources name exists" {
    run -0 python3 "$BATS_TEST_DIRNAME/manual.py" "$ROOT"
    assert_equal "$output" ""

    local folder=docs
    mkdir "$folder" jobs
    echo "[a]($folder/a.md#title) [b]($folder/a.md#gone)" >README.md
    echo '# Title' | tee "$folder/a.md" >"$folder/b.md"
    echo "see $folder/c.md" >jobs/a.c
    run -0 python3 "$BATS_TEST_DIRNAME/manual.py" .
    assert_equal "$output" "README.md: $folder/a.md#gone leads nowhere
README.md does not list $folder/b.md
jobs/a.c: there is no page c.md"
}

@test "bad usage exits with 2 and says what was meant" {
    local words expected
    while IFS='|' read -r words expected; do
        # shellcheck disable=SC2086
        run --separate-stderr sb $words
        assert_status 2
        assert_equal "$output" ""
        assert_contains "$stderr" "$expected"
    done <<'EOF'
|Usage: sandbatch COMMAND
sumbit|did you mean "submit"?
ls --jsno|did you mean "--json"?
ls -z|unknown flag "-z"
ls --limit|--limit needs a value
ls --limit ten|--limit:
ls --all=yes|takes no value
ls --json --csv|exclude each other
ls --csv=calc|--csv=raw
ls --status fialed|one of queued, held
ls --since yesterday|neither a time
ls --home=|--home is empty
ls extra|unexpected argument "extra"
show|too few arguments
show abc|not a job's id
show 99|there is no job 99
cancel|say which jobs
retry|say which jobs
EOF
}

@test "a manifest's error starts with its position, and queues nothing" {
    echo 'command: [true]' >good.yaml
    printf 'command: [true]\nlimts: {}\n' >bad.yaml
    run -2 --separate-stderr sb submit good.yaml bad.yaml
    assert_equal "$stderr" 'bad.yaml:2:1: unknown key "limts"; did you mean "limits"?'
    assert_equal "$(sb ls --json)" ""
}

@test "a program that is given as a manifest is told apart from a manifest's mistake" {
    echo 'print(1)' >main.py
    run --separate-stderr sb run main.py
    assert_status 2
    assert_contains "$stderr" "main.py is a program, not a manifest"
}

@test "--home works before and after the command" {
    echo 'command: [true]' | sb --home other submit -
    assert_equal "$(sb ls --json --home=other | jq .id)" 1
    [ ! -e "$SANDBATCH_HOME/sandbatch.db" ]
}

@test "a reader that leaves ends a listing quietly, and a failed write is an error" {
    sb query "$MANY" 2>errors | head -1 >/dev/null
    assert_equal "${PIPESTATUS[0]}:$(cat errors)" "0:"

    local redirect
    for redirect in '>/dev/full' '>&-'; do
        run -3 bash -c "\"\$SANDBATCH\" query 'SELECT 1' $redirect"
        assert_contains "$output" "cannot write to stdout"
    done
}

@test "with its standard descriptors closed, nothing is written into the store" {
    echo 'command: [true]' >job.yaml
    # shellcheck disable=SC2016
    run -3 bash -c '"$SANDBATCH" submit job.yaml <&- >&- 2>&-'
    assert_equal "$(sql 'PRAGMA integrity_check; SELECT count(*) FROM results')" $'ok\n1'
}

@test "JSON has ISO times, JSON columns as JSON, and every digit" {
    run -0 sb query --json "SELECT '2026-12-25 04:19:36.123' AS finished_at, 0.1 AS r, x'00ff' AS b, NULL AS n, 2 AS n,
        '{ \"big\": 123456789012345678901234567890,' || char(10) || '\"s\": \"a \\\" b\", \"f\": 1.10}' AS result,
        char(155, 8238, 233) || CAST(x'ff' AS TEXT) AS t, 'not json' AS labels"
    assert_equal "$output" '{"finished_at":"2026-12-25T04:19:36.123Z","r":0.1,"b":"AP8=","n":null,"n:2":2,'`
        `'"result":{"big":123456789012345678901234567890,"s":"a \" b","f":1.10},"t":"\u009b\u202eé�","labels":"not json"}'
}

@test "CSV never holds a formula, and raw CSV holds the exact text" {
    local query="SELECT column1 AS v FROM (VALUES ('=1+1'), ('+a'), ('-2+3'), ('@b'), (' =c'), (char(9) || 'd'),
        (char(13) || '=e'), ('x;=f'), ('say \"hi\"'), (-5), ('-5.5'))"
    assert_equal "$(sb query --csv "$query")" \
        "$(printf '%s\n' v "'=1+1" "'+a" "'-2+3" "'@b" "\"' =c\"" $'"\'\td"' '\r=e' '"x;=f"' '"say ""hi"""' -5 -5.5)"
    assert_equal "$(sb query --csv=raw "$query")" \
        "$(printf '%s\n' v =1+1 +a -2+3 @b ' =c' $'\td' $'"\r=e"' 'x;=f' '"say ""hi"""' -5 -5.5)"
    assert_equal "$(sb query --csv 'SELECT id, name FROM results')" "id,name"
}

@test "a table lines up by the width that text takes on a terminal" {
    run -0 sb query "SELECT column1 AS a, 1 AS b FROM (VALUES ('日本語'), ('é'))"
    assert_equal "$output" $'A       B\n日本語  1\né       1'
}

@test "with --json an error is one object, with a code and its place" {
    error() {
        run "-$1" --separate-stderr sb "${@:2}"
        assert_equal "$output" ""
        output=$(jq -sc 'map(select(.message | length > 0) | del(.message)) | .[]' <<<"$stderr")
    }
    printf 'command: "true"\nlimits: {memry: 1G}\n' >'odd: "name.yaml'
    error 2 run --json 'odd: "name.yaml'
    assert_equal "$output" '{"code":"invalid","file":"odd: \"name.yaml","line":2,"column":10}'
    printf 'command: "true"\nnetwork: full\n' >job.yaml
    error 2 submit --json job.yaml
    assert_equal "$output" '{"code":"not_permitted","file":"job.yaml","line":2,"column":10}'
    error 2 ls --no-such-flag --json
    assert_equal "$output" '{"code":"usage"}'
    error 2 show --json 7
    assert_equal "$output" '{"code":"not_found"}'
    sql 'PRAGMA user_version = 1000'
    error 3 ls --json
    assert_equal "$output" '{"code":"store_too_new"}'
}

@test "a server's address is not taken for a home folder" {
    local address
    for address in http://host:8080 https://host unix:/run/s.sock host:8080; do
        run sb --home "$address" submit - <<<'command: "true"'
        assert_contains "$status $output" "2 sandbatch: --home is a server's address"
        SANDBATCH_HOME=$address run sb ls
        assert_contains "$status $output" "2 sandbatch: SANDBATCH_HOME is a server's address"
    done
    assert_equal "$(ls)" ""
    sb --home ./host:8080 ls
}
