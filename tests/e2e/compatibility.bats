#!/usr/bin/env bats
# What a release promises: its stores stay readable, and its names stay.

load helpers

@test "a store of each release opens whole, and its queued job runs" {
    local fixture view
    for fixture in "$ROOT"/tests/fixtures/store-*.db.gz; do
        rm -f "$SANDBATCH_HOME"/sandbatch.db*
        gunzip <"$fixture" >"$SANDBATCH_HOME/sandbatch.db"
        for view in $(jq -r .view "${fixture%.db.gz}.json" | uniq); do
            sb query --json "SELECT '$view' AS view, * FROM $view"
        done >now.json
        # Every row is there with every value; a view may have gained columns.
        run -0 jq -cn --slurpfile old "${fixture%.db.gz}.json" --slurpfile new now.json \
            '$old[] | select(. as $row | any($new[]; . + $row == .) | not)'
        assert_equal "$output" ""
        assert_equal "$(sql 'PRAGMA integrity_check')" ok
        assert_equal "$(sb get 1 note.txt)" kept
        sb work --drain
        assert_equal "$(sql "SELECT status, stdout FROM results WHERE name = 'queued'")" 'succeeded|from the past'
        [[ $fixture == *-1.0.0.* ]] ||
            assert_equal "$(sql "SELECT stdout FROM results WHERE name = 'heir'" | xargs)" 'installed remembered'
    done
}

@test "a store is not migrated beside a worker of an older release, and is once that has ended" {
    gunzip <"$ROOT/tests/fixtures/store-1.0.0.db.gz" >"$SANDBATCH_HOME/sandbatch.db"
    local owners=$SANDBATCH_HOME/run/owners
    mkdir -p "$owners/4242-0123abcd" "$owners/17-dead0000"
    start flock --no-fork "$owners/4242-0123abcd" sh -c 'touch locked; exec sleep 600' # as every release's worker does
    local older=$PID
    eventually test -e locked
    run -3 sb ls
    assert_contains "$output" "(process 4242); stop that worker"
    assert_equal "$(sql 'PRAGMA user_version')" 1

    start "$SANDBATCH" ls
    local waiting=$PID
    stop "$older"
    wait "$waiting"
    test "$(sql 'PRAGMA user_version')" -gt 3
    rmdir "$owners"/*
}

@test "the public contract has lost nothing, and gained only what is listed" {
    "$ROOT/tests/e2e/contract.py" "$SANDBATCH" >now.txt
    diff "$ROOT/tests/fixtures/contract.txt" now.txt ||
        fail "A line with < is a broken promise. List those with > by: tests/e2e/contract.py $SANDBATCH --add"
}
