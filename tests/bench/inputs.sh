#!/usr/bin/env bash
# Peak memory and time to sanitise, pack and queue one 200 MB input of each kind, beside sha256sum of the same file.
# Fails if the peak is 30 MB or more.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
sandbatch=${SANDBATCH:-$root/build/bin/sandbatch}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export SANDBATCH_HOME=$scratch/home

# lines TEXT: 200 MB of that line.
lines() { head -n $((200000000 / $(wc -c <<<"$1"))) < <(yes "$1"); }

measure() {
    local file=$1 baseline seconds peak_kib
    echo "{command: 'true', inputs: [$file]}" >job.yaml
    baseline=$(/usr/bin/time -f %e sha256sum "$file" 2>&1 >/dev/null)
    /usr/bin/time -o used -f '%e %M' "$sandbatch" submit job.yaml >/dev/null
    read -r seconds peak_kib <used
    awk -v file="$file" -v s="$seconds" -v b="$baseline" -v kib="$peak_kib" \
        'BEGIN { printf "%-12s %5.1f MB resident  %5.2f s  %4.1f times sha256sum\n", file, kib * 1024 / 1e6, s, s / b }'
    rm -rf "$file" home
    ((peak_kib * 1024 < 30000000))
}

lines '2026-12-25,north,widget,17,249.50,delivered to the café on time' >table.csv
measure table.csv
{ echo '[' && lines '{"id": 12345, "name": "caf\u00e9 widget", "tags": ["a", "b"], "price": 249.50},' && echo 'null]'; } >records.json
measure records.json
head -c 200000000 /dev/urandom >model.bin
measure model.bin
