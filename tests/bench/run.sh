#!/usr/bin/env bash
# Builds the release program and runs every benchmark, or those named, on an otherwise idle machine. Needs root, and
# the packages that tests/run.sh installs. Exits with 1 if a target is missed. docs/performance.md has the method.
#
#   run.sh [NAME...]
set -euo pipefail
cd "$(dirname "$0")/../.."

cmake -S . -B build >/dev/null
cmake --build build --parallel "$(nproc)" >/dev/null

missed=()
for benchmark in tests/bench/*.{py,sh}; do
    name=$(basename "${benchmark%.*}")
    [[ -x $benchmark && $name != run && ($# == 0 || " $* " == *" $name "*) ]] || continue
    printf '\n== %s\n' "$name"
    "$benchmark" || missed+=("$name")
done
((${#missed[@]} == 0)) || { echo "missed a target or failed: ${missed[*]}" >&2 && exit 1; }
