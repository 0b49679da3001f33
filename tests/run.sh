#!/usr/bin/env bash
# Installs what is missing, builds with ASan and UBSan, lints, and runs the tests in real sandboxes. It needs root, and
# uses sudo to get it. docs/testing.md describes the lanes.
#
#   run.sh [--full] [PATTERN...]    --full adds the slow lanes; with patterns, only the lanes whose names match
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/install.bash
. packaging/install.bash
((EUID == 0)) || { as_root env "CI=${CI-}" "PATH=$PATH" "$PWD/tests/run.sh" "$@" && exit; } || exit

full=
if [ "${1-}" = --full ]; then full=1 && shift; fi
patterns=("$@")
export TEST_CACHE=${TEST_CACHE:-$PWD/build-test/cache}
logs=$PWD/build-test/logs
hosts=()

install() {
    local lists=(packaging/build-packages.txt) list
    for list in tests/packages/*.txt; do
        [[ -z $full && $list == *.full.txt ]] || lists+=("$list")
    done
    install_listed "${lists[@]}"
    install_runsc
}

# debian_runsc SUITE: prints the path of that suite's build, which is unpacked once and not installed.
debian_runsc() {
    local folder=$TEST_CACHE/runsc-$1
    if [ ! -x "$folder/usr/bin/runsc" ]; then
        download_runsc "$1" "$folder" >&2 && dpkg --extract "$folder/runsc.deb" "$folder" || return 1
    fi
    echo "$folder/usr/bin/runsc"
}

find_runsc_builds() {
    if new_runsc=$(debian_runsc bookworm-backports) && old_runsc=$(debian_runsc bookworm); then
        export SANDBATCH_RUNSC=$new_runsc
        return
    fi
    old_runsc=
    say "NOT TESTED: Debian 12's two builds of runsc cannot be fetched here. Only the installed runsc is tested."
    [ -z "${CI-}" ] || die "in CI that is a failure"
}

build() {
    say "Building with ASan and UBSan"
    cmake -S . -B build-test -G Ninja -DCMAKE_BUILD_TYPE=Debug -DSANDBATCH_SANITIZE=ON -DSANDBATCH_TESTS=ON \
        -DSANDBATCH_WERROR=ON >/dev/null
    cmake --build build-test >"$logs/build" || { cat "$logs/build" && die "the build failed"; }
}

# start_host NAME: starts a test host, and prints the lines that point a shell at it.
start_host() { "tests/hosts/$1.sh" start "$scratch/$1"; }

use_host() {
    hosts=("$1" "${hosts[@]}")
    local lines
    lines=$(start_host "$1")
    eval "$lines"
}

clean_up() {
    local host
    wait
    for host in "${hosts[@]}"; do
        "tests/hosts/$host.sh" stop "$scratch/$host" || say "could not stop the test host $host"
    done
    rm -rf "$scratch"
}

# lane NAME COMMAND...: runs it beside the other lanes, one a CPU and one more, as sandboxes often wait.
lane() {
    local name=$1 pattern wanted=$((${#patterns[@]} == 0))
    for pattern in "${patterns[@]}"; do
        [[ $name != *$pattern* ]] || wanted=1
    done
    ((wanted)) || return 0
    while (($(jobs -rp | wc -l) > $(nproc))); do wait -n || true; done
    run_lane "$name" "${@:2}" &
}

run_lane() {
    local log=$logs/${1//[^a-zA-Z0-9]/-}.log began=$SECONDS
    if "${@:2}" >"$log" 2>&1 </dev/null; then
        grep -q '^ok ' "$log" || echo "ok - $1" >>"$log"
        echo "pass  $1 ($(grep -c '^ok ' "$log") in $((SECONDS - began)) s)"
    else
        grep -q '^not ok ' "$log" || echo "not ok - $1" >>"$log"
        printf 'FAIL  %s\n%s\n' "$1" "$(grep -v '^ok ' "$log" | tail -n 150 | cut -c 1-1000)"
    fi
}

units() {
    local program failed=0
    for program in build-test/tests/*_test; do
        CMOCKA_MESSAGE_OUTPUT=TAP "$program" || { echo "not ok - $program" && failed=1; }
    done
    return "$failed"
}

# e2e FILE LABEL [NAME=VALUE...]
e2e() { lane "$1${2:+ $2}" env "${@:3}" bats --tap --timing "tests/e2e/$1.bats"; }

through_guard() {
    local lines status=0
    lines=$(start_host guard) || return
    (eval "$lines" && "$@") || status=$?
    tests/hosts/guard.sh stop "$scratch/guard"
    return "$status"
}

old_runsc_lanes() {
    local file old="SANDBATCH_RUNSC=$old_runsc"
    for file in conformance run warm reuse recovery seccomp rootless; do
        e2e "$file" "on runsc 2022" "$old"
    done
    lane "snapshots on runsc 2022" env "$old" bats --tap --filter-tags '!needs-checkpoint' tests/e2e/snapshots.bats
}

docker_lanes() {
    e2e conformance "on Docker with runc" TEST_RUNTIME=docker
    e2e conformance "on Docker with runsc" TEST_RUNTIME=docker "TEST_POLICY=oci_runtime: runsc"
    lane "conformance through docker-guard" through_guard env TEST_RUNTIME=docker bats --tap tests/e2e/conformance.bats
    e2e warm "on Docker" TEST_RUNTIME=docker
    e2e reuse "on Docker" TEST_RUNTIME=docker
    e2e gateway "on Docker" TEST_RUNTIME=docker
}

default_lanes() {
    local file mode
    lane clang-tidy env LINT_JOBS=1 tests/lint.sh tidy
    lane fuzz tests/fuzz/run.sh
    lane lint tests/lint.sh quick
    lane units units
    for file in tests/e2e/*.bats; do
        e2e "$(basename "$file" .bats)" ""
    done
    for mode in warm snapshot reused; do
        e2e conformance "$mode" "TEST_START_MODE=$mode"
    done
    docker_lanes
    [ -z "$old_runsc" ] || old_runsc_lanes
}

full_lanes() {
    local file
    for file in tests/full/*.bats; do
        wait # each wants the whole machine
        lane "full $(basename "$file" .bats)" bats --tap --timing "$file"
    done
}

install
rm -rf "$logs"
mkdir -p "$logs"
scratch=$(mktemp -d)
trap clean_up EXIT
find_runsc_builds
build
say "Starting the test hosts"
use_host images
use_host docker
use_host registry

say "Testing; the logs are in build-test/logs"
default_lanes
[ -z "$full" ] || full_lanes
wait
passed=$(cat "$logs"/*.log | grep -c '^ok ' || true)
failed=$(cat "$logs"/*.log | grep -c '^not ok ' || true)
echo "$passed passed, $failed failed"
((passed > 0 && failed == 0))
