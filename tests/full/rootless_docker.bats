#!/usr/bin/env bats
# An ordinary user, with a rootless Docker daemon of their own.
# shellcheck disable=SC2016 # jobs' commands are quoted on purpose

load ../e2e/helpers
load ../e2e/images

setup_file() {
    # The user cannot reach bats's folders, or perhaps the build.
    PLACE=$(mktemp -d)
    export PLACE
    cp -r "$(dirname "$SANDBATCH")"/../{bin,libexec} "$PLACE"
    tiny_root "$PLACE/root"
    chown -R nobody "$PLACE"
    ROOTLESS_USER=nobody "$ROOT/tests/hosts/docker.sh" start "$PLACE/docker" >/dev/null
}

teardown_file() {
    "$ROOT/tests/hosts/docker.sh" stop "$PLACE/docker"
    rm -rf "$PLACE"
}

setup() {
    # shellcheck disable=SC1091 # written by docker.sh
    . "$PLACE/docker/env"
    need_daemon
    export SANDBATCH_HOME=$PLACE/home-$BATS_TEST_NUMBER
    install -d -m 700 -o nobody "$SANDBATCH_HOME"
    cd "$PLACE" || return
}

teardown() {
    common_teardown
    assert_equal "$(docker ps --all --quiet)" ""
}

as_user() { setpriv --reuid nobody --regid nogroup --clear-groups env HOME="$PLACE" "$PLACE/bin/sandbatch" "$@"; }

# The test daemon has no systemd session, and so no cgroups, on any host.
@test "a rootless daemon without cgroups is refused, with the remedies" {
    run as_user exec --runtime docker -- echo ran
    assert_status 125
    assert_contains "$output" 'has no cgroups'
    assert_contains "$output" 'allow_rlimits_only'
}

@test "with the operator's opt-in a job runs on rootless Docker, and enforced says what held" {
    echo 'allow_rlimits_only: true' >"$SANDBATCH_HOME/config.yaml"
    run --separate-stderr as_user exec --runtime docker -- python3 -c 'import os; print(os.getuid(), flush=True); bytes(1 << 30)'
    assert_status 1
    assert_equal "$output" 1000
    assert_contains "$(last stderr)" MemoryError
    assert_equal "$(sql "SELECT enforced ->> 'memory', enforced ->> 'swap' FROM attempts")" "RLIMIT_AS, for each process|"

    as_user image import tiny root
    run --separate-stderr as_user exec --runtime docker --image tiny -- sh -c 'echo kept >out/file && cat out/file'
    assert_equal "$output|$(sql 'SELECT path FROM artifacts')" "kept|file"
}
