#!/usr/bin/env bats
# Programs that size their heap by the machine fit the default memory limit, and say nothing of it.

load ../e2e/helpers

# churn FILE COMMAND
churn() {
    policy tested "extends: standard"
    cp "$ROOT/tests/full/programs/$1" .
    job <<<"{command: '$2', code: [$1], limits: {timeout: 10m}}"
    assert_equal "$(last 'status, stderr, stdout')" "succeeded||done"
}

@test "Node" { churn churn.js "node churn.js"; }
@test "Java" { churn Churn.java "javac Churn.java && java Churn"; }
@test "Go" { churn churn.go "go run churn.go"; }
