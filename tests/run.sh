#!/usr/bin/env bash
# Installs what is missing, builds with ASan and UBSan, lints, and runs the tests in real sandboxes. It needs root, and
# uses sudo to get it. docs/testing.md describes the lanes.
#
#   run.sh [--quick | --full] [--list] [PATTERN...]    with patterns, only the lanes whose names contain one
#     --quick    only what needs no sandbox; it needs no root, and installs nothing
#     --full     also the slow cases, the repeats on other runtimes, and the slow hosts
#     --list     names the lanes, and runs none
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/install.bash
. packaging/install.bash
# shellcheck source=tests/lanes.bash
. tests/lanes.bash

export TEST_CACHE=${TEST_CACHE:-$PWD/build-test/cache}
logs=$PWD/build-test/logs
hosts=()

# The lanes

# check COMMAND...: a command that is one test.
check() { "$@" && echo "ok - $*"; }

on_old_runsc() { SANDBATCH_RUNSC=$old_runsc "$@"; }

through_guard() {
    local lines status=0
    lines=$(start_host guard) || return
    (eval "$lines" && "$@") || status=$?
    tests/hosts/guard.sh stop "$scratch/guard"
    return "$status"
}

# e2e SET FILE [LABEL COMMAND...]: a bats file, run through that command. What they mention says which hosts it needs.
# Cases with the tag `slow` are left to --full.
e2e() {
    local file=tests/e2e/$2.bats needs="build runsc" text tags=()
    text=$(<"$file")
    [[ $text != *need_daemon* && ${*:4} != *TEST_RUNTIME=docker* ]] || needs+=" docker"
    [[ $text != *need_registry* ]] || needs+=" registry"
    [[ $text != *TEST_PYTHON_TAR* ]] || needs+=" images"
    [[ $text != *TEST_APT_TAR* || $set != full ]] || needs+=" apt"
    [[ $text != *PROMTOOL* ]] || needs+=" promtool"
    [[ ${4-} != on_old_runsc ]] || { needs+=" old_runsc" && tags=(--filter-tags '!needs-checkpoint,!needs-runsc-2024'); }
    [[ $set == full ]] || tags=(--filter-tags '!slow')
    lane "$1" "$needs" "$2${3:+ $3}" "${@:4}" bats --tap --timing "${tags[@]}" "$file"
}

# unit SET NAME [FLAG]
unit() { lane "$1" build "units $2${3:+ $3}" env CMOCKA_MESSAGE_OUTPUT=TAP "build-test/tests/$2_test" "${@:3}"; }

# The longest come first, so that no CPU is left idle at the end.
long_lanes() {
    local file
    lane default build clang-tidy check env LINT_JOBS=1 tests/lint.sh tidy
    lane default "build runsc" threads tests/threads/run.sh
    for file in mcp chaos; do e2e default "$file"; done
    e2e default conformance forked env TEST_START_MODE=forked
    lane default "build runsc docker" "limits on Docker" \
        env TEST_RUNTIME=docker bats --tap --timing --filter '^limit:' tests/e2e/conformance.bats
    for file in warm docker doctor gateway budgets run pipelines setup store; do e2e default "$file"; done
    lane default "" lint check tests/lint.sh quick
}

# The same code again, built or run in another way, where the first run has already shown most of what it can.
repeated_lanes() {
    local file mode
    lane full build "clang-tidy in depth" check env LINT_JOBS=1 LINT_STEPS=225000 tests/lint.sh tidy
    lane full "" fuzz tests/fuzz/run.sh
    for mode in warm snapshot reused; do e2e full conformance "$mode" env "TEST_START_MODE=$mode"; done
    for file in repository patch manifest exact_data; do e2e full "$file" "through a server" env TEST_REMOTE=1; done
    e2e full conformance "on Docker with runc" env TEST_RUNTIME=docker
    e2e full conformance "on Docker with runsc" env TEST_RUNTIME=docker "TEST_POLICY=oci_runtime: runsc"
    e2e full mounts "on Docker with runsc" env TEST_RUNTIME=docker "TEST_POLICY=oci_runtime: runsc"
    e2e full root "on Docker with runsc" env TEST_RUNTIME=docker "TEST_POLICY=oci_runtime: runsc"
    e2e full conformance "through docker-guard" through_guard env TEST_RUNTIME=docker
    for file in gateway warm reuse shared_traces small_machine mounts root; do e2e full "$file" "on Docker" env TEST_RUNTIME=docker; done
    lane full "build runsc docker" "setup on Docker" \
        env TEST_RUNTIME=docker bats --tap --filter-tags '!needs-checkpoint' tests/e2e/setup.bats
    for file in conformance run warm reuse shared_traces snapshots erofs scheduling recovery seccomp rootless small_machine mounts trace root; do
        e2e full "$file" "on runsc 2022" on_old_runsc
    done
}

all_lanes() {
    local file
    long_lanes
    repeated_lanes
    for file in migration store_faults; do unit full "$file"; done # these fail each write in turn
    unit default migration --sample
    for file in command_line lanes; do lane quick build "$file" bats --tap --timing "tests/e2e/$file.bats"; done
    for file in real_programs python_client; do e2e full "$file"; done
    for file in tests/e2e/*.bats; do e2e default "$(basename "$file" .bats)"; done
    for file in tests/unit/*_test.c; do unit quick "$(basename "$file" _test.c)"; done
    lane quick "" includes check tests/lint.sh includes
    lane quick build calls check tests/lint.sh calls
    for file in tests/full/{cgroup_v2,kubernetes,distributions,*}.bats; do
        lane full "build runsc docker registry images full_packages slow" "full $(basename "$file" .bats)" \
            bats --tap --timing "$file"
    done
}

# What they need

install() {
    local lists=(packaging/build-packages.txt) list
    for list in tests/packages/*.txt; do
        if [[ $list != *.full.txt ]] || needed full_packages; then lists+=("$list"); fi
    done
    install_listed "${lists[@]}"
    install_docker_command
    install_runsc
}

# debian_runsc SUITE: prints the path of that suite's build, which is unpacked once and not installed.
debian_runsc() {
    local folder=$TEST_CACHE/runsc-$1
    if [ ! -x "$folder/usr/bin/runsc" ]; then
        download_package runsc "$1" "$folder" >&2 && dpkg --extract "$folder/runsc.deb" "$folder" || return 1
    fi
    echo "$folder/usr/bin/runsc"
}

find_runsc_builds() {
    if new_runsc=$(debian_runsc bookworm-backports) && old_runsc=$(debian_runsc bookworm); then
        export SANDBATCH_RUNSC=$new_runsc
        return
    fi
    say "NOT TESTED: Debian 12's two builds of runsc cannot be fetched here. Only the installed runsc is tested."
    [ -z "${CI-}" ] || die "in CI that is a failure"
    local name kept=()
    for name in "${lanes[@]}"; do
        lane_has_need "$name" old_runsc || kept+=("$name")
    done
    lanes=("${kept[@]}")
}

# Unpacked and not installed, since before Debian 13 its package also starts a server.
find_promtool() {
    local folder=$TEST_CACHE/promtool package=promtool
    export PROMTOOL=$folder/usr/bin/promtool
    [ ! -x "$PROMTOOL" ] || return 0
    apt-cache show promtool 2>/dev/null | grep -q '^Package:' || package=prometheus
    mkdir -p "$folder"
    (cd "$folder" && apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$package" &&
        dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && rm ./*.deb) ||
        say "cannot fetch the package $package, so the test of /metrics will fail; try apt-get update"
}

build() {
    say "Building with ASan and UBSan"
    cmake -S . -B build-test -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-g1 -DSANDBATCH_SANITIZE=ON \
        -DSANDBATCH_TESTS=ON -DSANDBATCH_WERROR=ON >/dev/null || die "cannot configure the build; tests/run.sh installs what it needs"
    cmake --build build-test >"$logs/build" || { cat "$logs/build" && die "the build failed"; }
}

# start_host NAME: starts a test host, and prints the lines that point a shell at it.
start_host() { "tests/hosts/$1.sh" start "$scratch/$1"; }

use_host() {
    say "Starting the test host $1"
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
    # So that the tree's owner can go on building, and run --quick.
    ((EUID != 0)) || [ -O . ] || find build-test -path build-test/cache -prune -o -exec chown -h --reference=. {} +
}

main() {
    local set=default list="" argument patterns=() host builder
    for argument; do
        case $argument in
        --quick | --full) set=${argument#--} ;;
        --list) list=1 ;;
        -*) die "unknown flag $argument; the flags are --quick, --full and --list" ;;
        *) patterns+=("$argument") ;;
        esac
    done
    all_lanes
    choose_lanes "$set" "${patterns[@]}"
    [ -z "$list" ] || { printf '%s\n' "${lanes[@]}" && exit; }
    if [ "$set" != quick ]; then
        ((EUID == 0)) || { as_root env "CI=${CI-}" "PATH=$PATH" "$PWD/tests/run.sh" "$@" && exit; } || exit
        install
    fi

    rm -rf "$logs"
    mkdir -p "$logs"
    scratch=$(mktemp -d)
    trap clean_up EXIT
    export DOCKER_HOST=unix://$scratch/no-daemon # never the machine's own
    { ! needed build || build; } & # beside the downloads, which mostly wait
    builder=$!
    if needed runsc; then find_runsc_builds; fi
    if needed promtool; then find_promtool; fi
    for host in images apt docker registry; do
        if needed "$host"; then use_host "$host"; fi
    done
    wait "$builder"
    say "Testing; the logs are in build-test/logs"
    run_lanes
}

main "$@"
