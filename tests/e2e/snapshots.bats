#!/usr/bin/env bats
# Sandboxes restored from a checkpoint. The older of Debian's two builds of runsc cannot make one.

load helpers

setup() {
    common_setup
    policy tested $'extends: strict\nsnapshots: true'
}

can_checkpoint() { "${SANDBATCH_RUNSC:-runsc}" help checkpoint 2>&1 | grep -q -e -compression; }
why_cold() { last "(SELECT detail FROM events WHERE job_id = id AND kind = 'snapshot_unused')"; }

# bats test_tags=needs-checkpoint
@test "restored jobs have their preloads, and draw different random numbers" {
    job -j 2 <<'END'
script: |
  import sys
  assert "numpy" in sys.modules
  import os, random, numpy
  print(random.random(), numpy.random.random(), os.urandom(8).hex(), sep="\n")
preload: [random, numpy]
matrix: {n: [1, 2, 3]}
END
    assert_equal "$(sql 'SELECT DISTINCT status, start_mode FROM results')" "succeeded|snapshot"
    assert_equal "$(sql 'SELECT stdout FROM results' | grep . | sort -u | wc -l)" 9
    assert_equal "$(find "$SANDBATCH_HOME/snapshots" -name seal | wc -l)" 1
}

# bats test_tags=needs-checkpoint
@test "a damaged snapshot gives a cold start that says so, and is made again" {
    job <<<'{script: "print(1)", preload: [json]}'
    truncate -s 100 "$SANDBATCH_HOME"/snapshots/*/image/*
    job <<<'{script: "print(2)", preload: [json]}'
    assert_equal "$(last 'status, start_mode, stdout')" "succeeded|cold|2"
    assert_contains "$(why_cold)" damaged
    job <<<'{script: "print(3)", preload: [json]}'
    assert_equal "$(last 'start_mode, stdout')" "snapshot|3"
}

@test "a job is restored where runsc can, and otherwise starts cold and says why" {
    job <<<'{script: "print(1)", preload: [json]}'
    if can_checkpoint; then
        assert_equal "$(last 'status, start_mode')" "succeeded|snapshot"
    else
        assert_equal "$(last 'status, start_mode')" "succeeded|cold"
        assert_contains "$(why_cold)" "this runsc cannot checkpoint"
    fi
}

@test "without the policy's leave there is no snapshot" {
    policy tested "extends: strict"
    job <<<'{script: "print(1)", preload: [json]}'
    assert_equal "$(last start_mode)" cold
    [ ! -e "$SANDBATCH_HOME/snapshots" ]
}

# bats test_tags=needs-checkpoint
@test "a job that waits for another's snapshot can be cancelled, and the snapshot stays" {
    local lock folder
    job <<<'{script: "print(1)", preload: [json]}'
    folder=$(echo "$SANDBATCH_HOME"/snapshots/*)
    exec {lock}<"$folder"
    flock "$lock"
    start "$SANDBATCH" run --policy tested job.yaml
    eventually sql_is 'SELECT status FROM results WHERE id = 2' running
    kill -TERM "$PID"
    eventually sql_is 'SELECT status FROM results WHERE id = 2' cancelled
    exec {lock}<&-
    [ -e "$folder/seal" ]
}
