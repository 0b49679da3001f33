#!/usr/bin/env bats

load helpers

@test "100 jobs each reach one final result through 10 SIGKILLs" {
    "$BATS_TEST_DIRNAME/chaos.py" --home "$SANDBATCH_HOME" --scale 0.334 3>&-
}

# bats test_tags=slow
@test "300 jobs each reach one final result through 30 SIGKILLs of workers, submitters and the server" {
    "$BATS_TEST_DIRNAME/chaos.py" --home "$SANDBATCH_HOME" --then-damage 3>&-
}
