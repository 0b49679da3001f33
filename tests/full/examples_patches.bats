#!/usr/bin/env bats

load ../e2e/helpers

@test "twenty patches are applied to a repository, and one query gives the pass table" {
    run -0 --separate-stderr "$ROOT/examples/patches/run.sh"
    assert_equal "${#lines[@]}" 21
    sql "$(<"$ROOT/examples/patches/pass_table.sql")" | cut -d '|' -f 2- | sed 's|patches/||; s|\.patch||' >table
    assert_equal "$(grep succeeded table | xargs)" \
        '10-normalise-and-find|succeeded|1|4| 11-normalise-and-strip|succeeded|1|4| 13-no-regex|succeeded|1|4|'
    assert_equal "$(grep -E '^(16|18|19|20)' table | sort | xargs)" \
        '16-library|failed|1|0|module 18-endless-loop|timeout|1|| 19-stale|failed|0|| 20-delete-tests|failed|1|1|'
}
