#!/usr/bin/env bats

load helpers

@test "300 jobs each reach one final result through 30 SIGKILLs of workers, submitters and the server" {
    "$BATS_TEST_DIRNAME/chaos.py" --home "$SANDBATCH_HOME" --then-damage 3>&-
}
