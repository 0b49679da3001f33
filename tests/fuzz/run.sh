#!/usr/bin/env bash
# Builds the fuzzers and runs each, or those named. SECONDS is CPU time for each, however busy the machine is.
# With no time it is a short pass that is the same every run.
# What a fuzzer finds is left in build-fuzz/found/, and what it has learned in build-fuzz/corpus/.
# The fuzzer `layer` needs root.
#
#   run.sh [SECONDS [NAME...]]
set -euo pipefail
cd "$(dirname "$0")/../.."

# The short pass spends its time compiling, so it does not optimise.
flags="-O$(($# > 0)) -g1"
CC=clang cmake -S . -B build-fuzz -G Ninja -DSANDBATCH_FUZZ=ON -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="$flags" >/dev/null
cmake --build build-fuzz --target fuzzers --parallel "$(nproc)" >build-fuzz/build.log || { cat build-fuzz/build.log && exit 1; }

# fuzz NAME CORPUS FLAG...: one run, whose CPU time is added to `cpu_ms`.
fuzz() {
    local TIMEFORMAT='%3U %3S' spent user system
    mkdir -p "$2" build-fuzz/found
    spent=$({ time "build-fuzz/tests/fuzz/$1_fuzz" "${@:3}" -timeout=30 -artifact_prefix="build-fuzz/found/$1-" \
        "$2" "tests/fuzz/seeds/$1" >"build-fuzz/$1.log" 2>&1; } 2>&1) || return
    read -r user system <<<"${spent//[.,]/}"
    cpu_ms=$((cpu_ms + 10#$user + 10#$system))
}

pass() {
    if [ -z "$seconds" ]; then
        local runs=3000
        [[ $1 != @(changes|layer) ]] || runs=300 # these start git, or write files
        rm -rf build-fuzz/short && fuzz "$1" build-fuzz/short -seed=1 -runs=$runs
        return
    fi
    while ((cpu_ms < seconds * 1000)); do
        fuzz "$1" "build-fuzz/corpus/$1" -max_total_time=$((seconds - cpu_ms / 1000 + 10)) || return
    done
}

seconds=${1-}
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(basename -s _fuzz.c tests/fuzz/*_fuzz.c)
failed=0
for name in "${names[@]}"; do
    cpu_ms=0
    if pass "$name"; then
        echo "ok - fuzzing $name for $((cpu_ms / 1000)) s of CPU: $(tail -n 1 "build-fuzz/$name.log")"
    else
        echo "not ok - fuzzing $name"
        tail -n 60 "build-fuzz/$name.log"
        failed=1
    fi
done
exit "$failed"
