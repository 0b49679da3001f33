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
    sql <"$ROOT/tests/e2e/page_history.sql"
    token boss admin >boss.token
    token watcher read >watcher.token
    token ada submit >ada.token
    serve -j 2
    api "" /
    assert_reply 401
    api "$(<ada.token)" "/page/search?text=$(printf 'x%.0s' {1..401})"
    assert_reply 400 "at most 400 bytes"
    "$BATS_TEST_DIRNAME/page.py" "$URL" "$PID" 3>&-
    wait "$PID" || fail "the server exited with $?: $(cat "$SERVE_LOG")"
}
