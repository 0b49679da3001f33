#!/usr/bin/env bats
# The test runner itself: nothing may pass without having run.

load helpers

# lanes SCRIPT: defines lanes with that script, and runs those that it leaves.
lanes() { logs=$(mktemp -d -p .) bash -euo pipefail -c ". '$ROOT/tests/lanes.bash'; lane quick '' good echo 'ok 1'; $1; run_lanes"; }

@test "a lane fails if it runs no test, reports a failure, or exits badly" {
    run -0 lanes true
    assert_contains "$output" "1 passed, 0 failed"
    run -1 lanes 'lane quick "" empty echo 1..0'
    assert_contains "$output" "empty ran no test"
    run -1 lanes 'lane quick "" skipped echo "ok 1 # skip"'
    assert_contains "$output" "skipped ran no test"
    run -1 lanes 'lane quick slow denied printf "ok 1\nnot ok 2"'
    assert_contains "$output" "FAIL  denied"
    run -1 lanes 'lane quick "" died sh -c "printf \"ok 1\"; exit 3"'
    assert_contains "$output" "died exited with 3"
}

@test "a skipped test is named, and in CI it is a failure" {
    CI='' run -0 lanes 'lane quick "" partly printf "ok 1\nok 2 fly # skip no wings"'
    assert_contains "$output" "NOT TESTED: 2 fly # skip no wings"
    CI=1 run -1 lanes 'lane quick "" partly printf "ok 1\nok 2 fly # skip no wings"'
}

@test "each pattern must match a lane, and --full has every test file" {
    local file
    run -2 "$ROOT/tests/run.sh" --list units no-such-lane
    assert_contains "$output" 'no default lane matches "no-such-lane"'
    run -2 "$ROOT/tests/run.sh" --list cgroup_v2
    assert_contains "$output" 'with --full "full cgroup_v2" does'
    "$ROOT/tests/run.sh" --full --list | sed -E 's/^(units|full) //' >listed
    for file in "$ROOT"/tests/{e2e,full}/*.bats "$ROOT"/tests/unit/*_test.c; do
        grep -qxF "$(basename "${file%_test.c}" .bats)" listed || fail "no lane runs $file"
    done
}
