#!/usr/bin/env bash
# The executor's peak resident memory while a real job reads a 200 MB input, and while one writes 1 GB of output or
# 200 MB of artifacts. Fails at 30 MB.
# shellcheck disable=SC2016 # the jobs expand their own commands
set -euo pipefail

sandbatch=${SANDBATCH:-$(cd "$(dirname "$0")/../.." && pwd)/build/bin/sandbatch}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export SANDBATCH_HOME=$scratch/home

# time(1) would count the sandbox as well, so this reads the process's own high-water mark until it exits.
measure() {
    local pid peak_kib=0 name value
    echo "$2" >job.yaml
    "$sandbatch" run --quiet job.yaml &
    pid=$!
    while read -r name value _ < <(grep -s VmHWM "/proc/$pid/status") && [ -n "$name" ]; do
        peak_kib=$value
        sleep 0.005
    done
    wait "$pid"
    awk -v what="$1" -v kib="$peak_kib" 'BEGIN { printf "%-20s %5.1f MB resident\n", what, kib * 1024 / 1e6 }'
    ((peak_kib > 0 && peak_kib * 1024 < 30000000))
}

head -c 200000000 < <(yes '2026-12-25,north,widget,17,249.50') >table.csv
measure "200 MB input" '{command: "test $(wc -c <in/table.csv) = 200000000", inputs: [table.csv]}'
measure "1 GB of output" '{command: "yes a line of output | head -c 1000000000", limits: {timeout: 10m}}'
measure "200 MB of artifacts" '{command: "head -c 200000000 /dev/zero >out/big", limits: {disk: 256M, artifacts: 256M}}'
