#!/usr/bin/env bats
# POST /run_code. The tests proper are in run_code.py.

load helpers
load serve

@test "/run_code takes SandboxFusion's requests, and gives its replies" {
    policy tested 'extends: standard
languages:
  slow: {file: seconds, compile: [sleep, "1"], run: [sleep, "60"]}
  r: {file: main.r, run: [no-such-interpreter]}'
    serve -j 2
    URL=$URL TOKEN=$(token verl submit --policy tested) python3 "$ROOT/tests/e2e/run_code.py"
    stop_server "$PID"
}
