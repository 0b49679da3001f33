#!/usr/bin/env bash
# Builds the fuzzers and runs each, or those named. With no time it is a short pass that is the same every run.
# What a fuzzer finds is left in build-fuzz/found/, and what it has learned in build-fuzz/corpus/.
#
#   run.sh [SECONDS [NAME...]]
set -euo pipefail
cd "$(dirname "$0")/../.."

# The short pass spends its time compiling, so it does not optimise.
flags="-O$(($# > 0)) -g1"
CC=clang cmake -S . -B build-fuzz -G Ninja -DSANDBATCH_FUZZ=ON -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="$flags" >/dev/null
cmake --build build-fuzz --target fuzzers --parallel "$(nproc)" >build-fuzz/build.log || { cat build-fuzz/build.log && exit 1; }

names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(basename -s _fuzz.c tests/fuzz/*_fuzz.c)
failed=0
for name in "${names[@]}"; do
    corpus=build-fuzz/corpus/$name
    bound=(-max_total_time="${1-}")
    if [ -z "${1-}" ]; then
        corpus=build-fuzz/short
        rm -rf "$corpus"
        bound=(-seed=1 -runs=3000)
    fi
    mkdir -p "$corpus" build-fuzz/found
    if "build-fuzz/tests/fuzz/${name}_fuzz" "${bound[@]}" -timeout=30 -artifact_prefix="build-fuzz/found/$name-" \
        "$corpus" "tests/fuzz/seeds/$name" >"build-fuzz/$name.log" 2>&1; then
        echo "ok - fuzzing $name: $(tail -n 1 "build-fuzz/$name.log")"
    else
        echo "not ok - fuzzing $name"
        tail -n 60 "build-fuzz/$name.log"
        failed=1
    fi
done
exit "$failed"
