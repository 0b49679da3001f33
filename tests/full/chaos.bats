#!/usr/bin/env bats

load ../e2e/helpers

@test "3,000 jobs lose no result, state update or delivery through 300 SIGKILLs" {
    "$ROOT/tests/e2e/chaos.py" --home "$SANDBATCH_HOME" --scale 10 3>&-
}
