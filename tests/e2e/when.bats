#!/usr/bin/env bats
# Pipelines that survive failures.

load helpers

@test "a merge runs despite a failed shard, with what there is and how each need ended" {
    printf 'id;code\r\n007;0\r\nb;3\r\n' >cases.csv
    job <<'END'
name: shard
matrix: {case: {rows: cases.csv}}
command: |
  echo "$MATRIX_CASE_ID" >out/id
  [ ${{ matrix.case.code }} = 0 ] || echo '{"cut": [' >out/half.json
  exit "$MATRIX_CASE_CODE"
---
{name: skipped, needs: shard, command: "true"}
---
name: merge
when: finished
needs: skipped
inputs: {from: shard}
command: cat "$SANDBATCH_NEEDS" >out/result.json; cat in/shard/*/*
---
{name: alert, when: failed, needs: [skipped, merge], command: echo alert}
END
    assert_status 1
    assert_equal "$(sql 'SELECT status FROM results' | xargs)" "succeeded failed skipped succeeded succeeded"
    assert_equal "$(sb logs 4 | xargs)" "007 b"
    assert_equal "$(sql 'SELECT result FROM results WHERE id = 4' | jq -c 'map([.id, .name, .params.case.id, .status, .exit_code])')" \
        '[[1,"shard","007","succeeded",0],[2,"shard","b","failed",3],[3,"skipped",null,"skipped",null]]'
    assert_equal "$(sql 'SELECT source, action FROM findings')" "in/shard/2/half.json|left_out"
    assert_contains "$stderr" "left out in/shard/2/half.json"
}

@test "an item follows its twin and runs what that built, and a step for failures is spared without being one" {
    policy tested "extends: standard"
    job --quiet <<'END'
name: build-${{ matrix.n }}
matrix: {n: [1, 2]}
command: cp /bin/echo out/program; echo "$MATRIX_N" >out/n
---
name: test
matrix: {n: [1, 2]}
inputs: {from: "build-${{ matrix.n }}", as: built}
command: in/built/program "$(cat in/built/n)" "$(stat -c %a in/built/n)"
---
{name: alert, when: failed, needs: test, command: "true"}
---
{name: page, needs: alert, command: "true"}
---
{name: again, when: failed, needs: page, command: "true"}
END
    assert_status 0
    assert_equal "$output" ""
    assert_equal "$(sql "SELECT stdout FROM results WHERE name = 'test'" | xargs)" "1 644 2 644"
    assert_equal "$(sql 'SELECT DISTINCT status, reason_code FROM results WHERE id > 4')" "skipped|not_needed"
    assert_equal "$(sql 'SELECT job_id, needed_id FROM need WHERE job_id < 5' | xargs)" "3|1 4|2"
}

@test "needs that ended before the submission count, and so does a cancelled one" {
    echo '{command: "true"}' >first.yaml
    sb submit first.yaml first.yaml
    sb cancel 1
    printf -- '- {command: "true", when: %s, needs: %s}\n' failed 1 finished '[1, 2]' succeeded 1 >later.yaml
    sb submit later.yaml
    assert_equal "$(sql 'SELECT reason_code FROM results WHERE id > 2' | xargs)" "waiting_for_worker waiting_for_needs need_failed"
    sb cancel 2
    assert_equal "$(sql 'SELECT reason_code FROM results WHERE id = 4')" waiting_for_worker

    run sb check - <<<'{command: x, when: finished}'
    assert_contains "$output" 'name them with `needs` or `from`'
}

@test "a job's own set-up is not among its needs, and no when runs it without one" {
    job <<'END'
- {name: first, command: "false"}
- {name: built, when: failed, needs: first, setup: {run: "true"}, command: cat $SANDBATCH_NEEDS}
- {name: broken, when: finished, needs: first, setup: {run: "false"}, command: "true"}
END
    assert_equal "$(sql "SELECT stdout FROM results WHERE name = 'built'" | jq -c 'map(.name)')" '["first"]'
    assert_equal "$(sql "SELECT status, reason_code FROM results WHERE name = 'broken'")" "skipped|setup_failed"
}
