#!/usr/bin/env bats
# The guides of docs/guides/, followed as they are written, with an installed sandbatch outside the checkout.

load helpers
load queue

setup_file() {
    export PREFIX=$BATS_FILE_TMPDIR/prefix
    cmake --install "$(dirname "$SANDBATCH")/.." --prefix "$PREFIX" >/dev/null
}

# follow GUIDE: with what it printed in $output.
follow() {
    PATH=$PREFIX/bin:$PATH run -0 python3 "$BATS_TEST_DIRNAME/guide.py" "$PREFIX/share/doc/sandbatch/docs/guides/$1.md"
}

@test "the crontab line fires a schedule and runs its job under a real cron daemon" {
    printf 'command: echo tick\nschedule: {cron: "@yearly", timezone: Europe/Amsterdam}\n' >job.yaml
    sb schedule add job.yaml
    make_due job
    { echo "SANDBATCH_HOME=$SANDBATCH_HOME" && cat "$ROOT/examples/scheduled-agent/crontab"; } >lines
    start unshare --mount "$BATS_TEST_DIRNAME/examples_cron.sh" lines
    EVENTUALLY_SECONDS=90 until_status 1 succeeded
    assert_equal "$(last "schedule, stdout")" "job|tick"
}

@test "the coding agent starts from the newest commit, and its hook opens a pull request" {
    export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@localhost
    git init -q -b main source && git init -q --bare -b main forge/team/app.git
    echo first >source/app.txt && git -C source add . && git -C source commit -qm first
    git -C source push -q ../forge/team/app.git main
    # Someone rewrites main, and then the night comes while the stand-ins are still there.
    cat >>"$PREFIX/share/doc/sandbatch/docs/guides/coding-agent.md" <<'END'
```sh
echo second >../source/app.txt && git -C ../source commit -qam second --amend && git -C ../source push -qf ../forge/team/app.git main
sqlite3 "$home/sandbatch.db" "UPDATE schedule SET next_ms = $(date +%s%3N)"
sandbatch work --drain
```
END
    follow coding-agent
    assert_contains "$output" "+fixed on night 1"
    assert_contains "$output" "call llm POST /v1/messages claude-test"
    # What each of the three queries finds.
    grep -E '^\["cat","/root/.ssh/id_rsa"\] +1 +1$' <<<"$output"
    grep -Fx /workspace/app.txt <<<"$output"
    grep -E '^2 .* /root/.ssh/id_rsa +ENOENT$' <<<"$output"
    grep -Fx 'cached_input_tokens 0' <<<"$output"
    assert_equal "$(sql "SELECT name, status, cost_usd FROM results WHERE id > 1" | xargs)" "job|succeeded|0.0045 job|succeeded|0.0045"
    assert_equal "$(jq -c '[.head, .base]' forge/pulls)" '["agent/3","main"]'
    assert_equal "$(git -C forge/team/app.git show agent/3:app.txt | xargs)" "second fixed on night 2"
    assert_equal "$(git -C forge/team/app.git rev-parse agent/3^ main | uniq)" "$(git -C source rev-parse HEAD)"
    assert_equal "$(sql "SELECT count(*) FROM outbox")" 0
    rm "$SANDBATCH_HOME"/policies/{llm.key,git.login}
    store_lacks made-up-
}

# bats test_tags=slow
@test "the nightly agent installs once, remembers, delivers, and never sees the key" {
    # The night comes while the model's stand-in is still there.
    cat >>"$PREFIX/share/doc/sandbatch/docs/guides/nightly-agent.md" <<'END'
```sh
sqlite3 "$home/sandbatch.db" "UPDATE schedule SET next_ms = $(date +%s%3N)"
sandbatch work --drain
```
END
    follow nightly-agent
    local answer="('/checkout', 3) ('/invoice', 1) [redacted:email_address]" reports=scheduled-agent/reports
    assert_equal "$(cut -d'|' -f2 $reports/log-agent/latest/report.md)" "Answer"$'\n'"$answer"$'\n'"$answer"
    assert_equal "$(sql "SELECT name, status, schedule FROM results" | xargs)" \
        "setup|succeeded| log-agent|succeeded| log-agent|succeeded|log-agent"
    assert_equal "$(sql "SELECT count(*), sum(input_tokens + output_tokens), sum(request LIKE '%you answered%') FROM service_calls")" "4|480|2"
    assert_equal "$(ls $reports)" log-agent
    assert_equal "$(sb health | grep -v 'nearly full')" ""
    local key
    key=$(cut -d' ' -f2 "$SANDBATCH_HOME/policies/llm.key")
    rm "$SANDBATCH_HOME/policies/llm.key"
    store_lacks "$key"
}

# bats test_tags=slow
@test "the evaluation counts what passed, in sandboxes that it shares" {
    follow evaluating-code
    assert_equal "$(sql "SELECT count(*), max(start_mode = 'reused') FROM results WHERE isolation = 'shared'")" "8|1"
    assert_equal "$(sql "SELECT detail FROM events WHERE kind = 'preload_unused'")" ""
}

# bats test_tags=slow
@test "the judge gives a verdict for each solution and case" {
    follow judging
    assert_equal "$(sql "SELECT count(*) FROM cases")" 12
}

@test "the fan-out reads a mounted dataset by the rows of a CSV file, and reports although one shard fails" {
    follow data-fan-out
    assert_contains "$output" "a shard failed"
}
