#!/usr/bin/env bats

load helpers

@test "300 jobs each reach one final result through 30 SIGKILLs of 3 workers and their submitters" {
    "$BATS_TEST_DIRNAME/chaos.py" --home "$SANDBATCH_HOME" 3>&-
}
