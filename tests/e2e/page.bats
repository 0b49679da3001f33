#!/usr/bin/env bats
# The live page, in Chromium. page.py has the steps.

load helpers
load queue
load serve

@test "the page shows, finds and decides, keeps to each token's rights, and withstands hostile text and another site" {
    policy gate "{extends: strict, approval: required}"
    queue <<'YAML'
name: <marquee>name
labels: {team: <marquee>}
limits: {memory: 256M, timeout: 1h}
script: |
  import sys, time
  held = b"x" * (40 << 20)
  print("</script><marquee>\u202e", file=sys.stderr, flush=True)
  print("line\n" * 100)
  while True:
      print("tick", flush=True)
      time.sleep(0.5)
---
name: review-me
policy: gate
matrix: {n: [1, 2, 3]}
script: "print('it', 'ran')  # </script><marquee>\u202e"
YAML
    sb submit --scope ada - <<<"{name: theirs, policy: gate, command: date}"
    echo '{name: nightly, command: date, schedule: "0 3 29 2 *"}' >nightly.yaml
    sb schedule add nightly.yaml
    sb schedule add --scope billing --name weekly nightly.yaml
    sql <"$ROOT/tests/e2e/page_history.sql"
    token boss admin >boss.token
    token watcher read >watcher.token
    token ada submit >ada.token
    serve -j 2
    api "" /
    assert_reply 401
    api "$(<ada.token)" "/page/search?text=$(printf 'x%.0s' {1..401})"
    assert_reply 400 "at most 400 bytes"
    api "$(<ada.token)" "/page/search?ids=$(seq -s, 501)"
    assert_reply 400 "at most 500 job ids"
    api "$(<ada.token)" /page/jobs/1/output
    assert_reply 404
    for viewer in watcher:10 ada:0; do
        api "$(<"${viewer%:*}.token")" '/page/overview?since=2023-11-14T22:14Z&until=2023-11-14T22:15Z'
        assert_equal "$(reply '[.jobs, .runs]')" "[${viewer#*:},[]]"
    done
    "$BATS_TEST_DIRNAME/page.py" "$URL" "$PID" 3>&-
    wait "$PID" || fail "the server exited with $?: $(cat "$SERVE_LOG")"
}

# bats test_tags=slow
@test "an operator's morning works behind a TLS proxy under a prefix, on a phone too, and in the report" {
    git init -q -b main app && printf 'total = a - b\nprint(total)\n' >app/sum.py
    git -C app add . && git -C app -c user.name=test -c user.email=test@localhost commit -qm first
    cat >export.yaml <<'YAML'
name: fix-the-export
schedule: "0 3 29 2 *"
code: [{repo: app, as: ., patch: true}]
labels: {team: billing}
retries: {max: 1, backoff: 10ms}
language: sh
script: |
  printf 'total = a + b  # <marquee>\342\200\256\nprint(total)\n' >sum.py
  for n in $(seq 28); do echo "part $n" >out/part-$n.csv; done
  printf 'odd\0' >'out/zz 100% #1?é.bin'
  printf '\033[31mthe cause\033[0m in attempt %s\n' "$SANDBATCH_ATTEMPT" >&2
  seq 3000 >&2
  exit 1
YAML
    echo '{name: poll, command: "seq 200; while sleep 0.3; do seq -f heartbeat-%g 50; done", limits: {timeout: 1h},
           schedule: {cron: "0 3 29 2 *", overlap: skip}}' >poll.yaml
    policy gate "{extends: standard, approval: required}"
    policy wall "{extends: strict, guardrails: {secrets: block}}"
    token ops admin >ops.token
    serve -j 3
    sb schedule add --name nightly_customer_export export.yaml
    sb schedule add poll.yaml
    make_due nightly_customer_export
    until_status 1 failed
    make_due poll
    until_printed 2 heartbeat
    queue <<'YAML'
{name: shard, matrix: {n: [1, 2]}, command: 'test $MATRIX_N = 1'}
---
{name: merge, needs: [shard], command: "true"}
YAML
    queue <<<'{name: chatty, command: "seq 450000; echo the end", limits: {stdout: 4M}}'
    queue <<<"{name: leaky, policy: wall, script: 'key = \"$(fake_token)\"'}" || true
    post "$(token ada submit --policy gate)" /v1/jobs '{name: fetch-prices, labels: {ticket: T-7}, command: date, setup: {run: "true"}}'
    assert_reply 200
    queue <<<'{name: judged, command: cat, cases: [{name: a, stdin: "1", stdout: "1"}, {name: b, stdin: "2", stdout: "3"}]}'
    eventually sql_is "SELECT status FROM results WHERE name = 'judged'" failed
    until_status 5 skipped
    until_status 6 succeeded
    rm export.yaml
    make_due nightly_customer_export
    make_due poll
    eventually sql_is "SELECT count(*) FROM runs WHERE schedule NOTNULL" 4
    sql <"$ROOT/tests/e2e/page_spend.sql"
    sb report -o report.html
    "$BATS_TEST_DIRNAME/page_morning.py" "$URL" 3>&-
}
