#!/usr/bin/env bats
# Other releases' compilers, libraries and container engines, each in a root of its own. It tests the working tree.

load ../e2e/helpers

setup() { :; }

teardown() {
    # Podman leaves its parent, empty.
    find /sys/fs/cgroup -depth -type d -path '*/libpod_parent*' -delete 2>/dev/null || true
}

# in_debian SUITE COMMAND
in_debian() {
    run "$ROOT/tests/hosts/distribution.sh" "$@"
    grep -v '^ok ' <<<"$output" | tail -n 100
    assert_status 0
}

# Failing each write of a migration takes minutes, and has a lane of its own.
UNITS='cd /build && ctest --output-on-failure --no-tests=error -E migration_test && tests/migration_test --sample'

@test "the units pass with Debian 11's compiler and libraries, and the oldest CMake, SQLite and libcurl" {
    in_debian bullseye "ldd \$SANDBATCH /build/libexec/sandbatch/sandbatch-gateway | grep -o '/opt/oldest/lib/lib[a-z0-9]*'
        $UNITS"
    assert_contains "$output" /opt/oldest/lib/libsqlite3
    assert_contains "$output" /opt/oldest/lib/libcurl
}

@test "the units pass on Debian 13" {
    in_debian trixie "$UNITS"
}

@test "limits hold on Debian 13's runsc" {
    in_debian trixie 'bats --tap --filter "^limit:" tests/e2e/conformance.bats'
}

@test "jobs conform on Debian 13's Podman, and run in an image that only it has" {
    in_debian trixie 'trap "podman system reset --force >/dev/null 2>&1" EXIT
        TEST_RUNTIME=docker bats --tap tests/e2e/conformance.bats
        TEST_PODMAN=1 bats --tap --filter-tags any-engine tests/e2e/docker.bats'
    assert_contains "$output" "only the daemon has"
}

@test "jobs conform on Debian unstable's Docker, with runc and with runsc" {
    in_debian sid 'trap "tests/hosts/docker.sh stop /tmp/docker" EXIT
        tests/hosts/docker.sh start /tmp/docker >/dev/null
        . /tmp/docker/env
        docker version --format "Docker {{.Server.Version}}"
        TEST_RUNTIME=docker bats --tap tests/e2e/conformance.bats
        TEST_RUNTIME=docker TEST_POLICY="oci_runtime: runsc" bats --tap --filter "^limit:" tests/e2e/conformance.bats
        bats --tap --filter-tags any-engine --filter-tags shims tests/e2e/docker.bats'
    echo "# $(grep -m 1 '^Docker ' <<<"$output")" >&3
}
