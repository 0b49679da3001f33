# Shared by every bats file. Each test gets an empty home and an empty working folder, and must leave nothing behind.
#
#   SANDBATCH      the program under test (default: the sanitizer build)
#   TEST_RUNTIME   the runtime that `job` and `sb_exec` use (default: runsc)
#   TEST_IMAGE     the image that they use (default: host)
#   TEST_POLICY    lines added to the policy that they use, such as "oci_runtime: runsc"
#   TEST_CONFIG    a file to copy to each home as config.yaml
#   TEST_REMOTE    if set, each test has a server, and `sb` uses it for every command that can

bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
SANDBATCH=${SANDBATCH:-$ROOT/build-test/bin/sandbatch}
TEST_RUNTIME=${TEST_RUNTIME:-runsc}
TEST_IMAGE=${TEST_IMAGE:-host}
export ROOT SANDBATCH TEST_RUNTIME TEST_IMAGE
# A test that names a missing image must never ask a public registry for it.
export CONTAINERS_REGISTRIES_CONF=${CONTAINERS_REGISTRIES_CONF:-$ROOT/tests/hosts/registries-blocked.conf}
# An exit code that no command of ours uses, so that a sanitizer's report never passes for an expected failure.
export ASAN_OPTIONS=${ASAN_OPTIONS:-exitcode=99} UBSAN_OPTIONS=${UBSAN_OPTIONS:-exitcode=99:print_stacktrace=1}

# A file with its own setup or teardown calls these from there.
common_setup() {
    export SANDBATCH_HOME=$BATS_TEST_TMPDIR/home
    mkdir -p "$BATS_TEST_TMPDIR/work" "$SANDBATCH_HOME/policies"
    chmod 700 "$SANDBATCH_HOME"
    cd "$BATS_TEST_TMPDIR/work" || return
    STARTED=()
    [ -z "${TEST_CONFIG-}" ] || cp "$TEST_CONFIG" "$SANDBATCH_HOME/config.yaml"
    policy tested "extends: strict"
    [ -z "${TEST_REMOTE-}" ] || start_remote
}

common_teardown() {
    local pid
    for pid in "${STARTED[@]}"; do
        stop "$pid"
    done
    assert_nothing_left
}

setup() { common_setup; }
teardown() { common_teardown; }

sb() {
    if [ -n "${TEST_REMOTE-}" ] && "$SANDBATCH" "$1" --help | grep -q -- --server; then
        SANDBATCH_URL=unix:$BATS_TEST_TMPDIR/socket SANDBATCH_TOKEN=$(token_for "$@") "$SANDBATCH" "$@"
    else
        "$SANDBATCH" "$@"
    fi
}

start_remote() {
    start "$SANDBATCH" serve --listen "unix:$BATS_TEST_TMPDIR/socket" 2>"$BATS_TEST_TMPDIR/remote.log"
    eventually test -S "$BATS_TEST_TMPDIR/socket"
}

# token_for ARG...: prints a new admin token, with the policy that these arguments name.
token_for() {
    local flags=()
    while (($#)) && [ "$1" != -- ]; do
        [ "$1" != --policy ] || flags=(--policy "$2")
        shift
    done
    "$SANDBATCH" token add "t$BASHPID-$RANDOM" --role admin "${flags[@]}"
}

# sql QUERY: asks the stock shell.
sql() { sqlite3 -cmd '.timeout 20000' "$SANDBATCH_HOME/sandbatch.db" "$@"; }

# last COLUMNS: those columns of the newest job.
last() { sql "SELECT $1 FROM results ORDER BY id DESC LIMIT 1"; }

# policy NAME TEXT: writes an operator's policy.
policy() { printf '%s\n%s\n' "$2" "${TEST_POLICY-}" >"$SANDBATCH_HOME/policies/$1.yaml"; }

# job [FLAG...] <MANIFEST: runs a manifest on the runtime under test, through bats's `run`.
job() {
    cat >job.yaml
    run --separate-stderr sb run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested "$@" job.yaml
}

# sb_exec [FLAG...] -- CMD...: `exec` on the runtime under test.
sb_exec() { sb exec --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested "$@"; }

# doc_block PAGE LANGUAGE [NUMBER]: prints that block of a page of the manual, by default the first.
doc_block() {
    awk -v fence='```'"$2" -v wanted="${3-1}" '/^```/ { inside = $0 == fence && ++seen == wanted; next }
        inside { print; found = 1 } END { exit !found }' "$ROOT/docs/$1.md"
}

# doc_run PAGE [SED-SCRIPT]: runs the page's first `sh` block, through bats's `run`, and expects it to succeed.
doc_run() {
    local script
    script=$(doc_block "$1" sh)
    PATH=$(dirname "$SANDBATCH"):$PATH run --separate-stderr bash -ec "$(sed "${2-}" <<<"$script")"
    assert_status 0
}

# start CMD...: runs a program in the background, with its id in $PID. Teardown stops it.
start() {
    # With job control on, a background program keeps SIGINT, as it has at a terminal.
    set -m
    "$@" 3>&- &
    PID=$!
    set +m
    STARTED+=("$PID")
}

# stop PID: asks a started program to end, insists, and waits for it.
stop() {
    local tries
    for ((tries = 0; tries < 600; tries++)); do
        jobs -rp | grep -qx "$1" || break
        if ((tries % 10 == 0)); then kill -TERM "$1" 2>/dev/null || true; fi
        sleep 0.05
    done
    if jobs -rp | grep -qx "$1"; then kill -KILL "$1"; fi
    wait "$1" 2>/dev/null || true
}

# crash PID: kills a started program, and waits, since it holds its locks and ports until it is gone.
crash() {
    kill -KILL "$1"
    wait "$1" 2>/dev/null || true
}

# eventually CMD...: waits up to a minute for a command to succeed.
eventually() {
    local deadline=$((SECONDS + ${EVENTUALLY_SECONDS:-60}))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "never happened: $*" || return
        sleep 0.05
    done
}

# sql_is QUERY VALUE
sql_is() { [ -s "$SANDBATCH_HOME/sandbatch.db" ] && [ "$(sql "$1")" = "$2" ]; }

fail() {
    printf '%s\n' "$*" "status: ${status-}" "stdout: $(head -c 2000 <<<"${output-}")" \
        "stderr: $(head -c 2000 <<<"${stderr-}")" >&2
    return 1
}

assert_equal() { [ "$1" = "$2" ] || fail "expected [$2], got [$1]"; }
assert_contains() { [[ $1 == *"$2"* ]] || fail "expected [$2] in [$1]"; }
assert_lacks() { [[ $1 != *"$2"* ]] || fail "did not expect [$2] in [$1]"; }
assert_status() { [ "${status-}" = "$1" ] || fail "expected exit code $1"; }

# Prints each process, cgroup, mount and temporary file that belongs to this test's home.
leftovers() {
    grep -lsaF -- "$SANDBATCH_HOME/run/" /proc/[0-9]*/cmdline | while read -r file; do
        grep -qsa '^grep' "$file" || { tr '\0' ' ' <"$file" && echo; } 2>/dev/null | grep .
    done
    grep -F -- "$SANDBATCH_HOME" /proc/mounts
    find "$SANDBATCH_HOME/tmp" "$SANDBATCH_HOME/run/owners" -mindepth 1 2>/dev/null
    # Sandboxes are named after their store, whose id is in the schema's private table.
    local id
    if [ -s "$SANDBATCH_HOME/sandbatch.db" ] && id=$(sql "SELECT id FROM store_identity" 2>/dev/null); then
        find /sys/fs/cgroup -type d -name "sb-$id-*" 2>/dev/null
    fi
    true
}

nothing_left() { [ -z "$(leftovers)" ]; }

assert_nothing_left() { EVENTUALLY_SECONDS=15 eventually nothing_left || fail "left behind: $(leftovers)"; }
