#!/bin/bash
# Guardrails: the filter's speed on honest and hostile text, then 1 GB of output through a real job.
set -euo pipefail

ROOT=$(cd "$(dirname "$0")/../.." && pwd)
SANDBATCH=${SANDBATCH:-$ROOT/build/bin/sandbatch}
scratch=$(mktemp -d)
worker=
trap '[ -z "$worker" ] || { kill "$worker"; wait "$worker"; }; rm -rf "$scratch"' EXIT
export SANDBATCH_HOME=$scratch/home
missed=0

read -ra libraries < <(pkg-config --libs yaml-0.1 jansson libutf8proc libpcre2-8)
cc -O2 -D_GNU_SOURCE -I"$ROOT" "$ROOT/tests/bench/guardrails.c" "$(dirname "$SANDBATCH")/../jobs/libjobs.a" \
    "${libraries[@]}" -lm -Wl,--gc-sections -o "$scratch/filter"
"$scratch/filter" || missed=1

mkdir -p "$SANDBATCH_HOME/policies"
chmod 700 "$SANDBATCH_HOME"
"$SANDBATCH" work &
worker=$!

# print_through SIZE GUARDRAILS: sets run_ms, and peak_kib to the worker's peak memory so far.
print_through() {
    echo "{extends: strict, guardrails: {$2}}" >"$SANDBATCH_HOME/policies/bench.yaml"
    local id
    id=$("$SANDBATCH" submit --policy bench - <<EOF
script: |
  import sys
  block = b"2026-12-25 05:15:00.123 INFO GET https://example.org/items/1234 200 in 17ms\n" * 13158
  for _ in range($1):
      sys.stdout.buffer.write(block)
limits: {timeout: 10m}
EOF
    )
    "$SANDBATCH" wait "$id" >/dev/null
    run_ms=$("$SANDBATCH" query --json "SELECT run_ms FROM results WHERE id = $id" | jq .run_ms)
    peak_kib=$(awk '/^VmHWM/ {print $2}' "/proc/$worker/status")
}

all="secrets: redact, pii: redact, injection: redact"
print_through 10 "$all"
small_kib=$peak_kib
echo
for guardrails in "secrets: off" "secrets: flag" "$all"; do
    print_through 1000 "$guardrails"
    echo "1 GB of stdout with {$guardrails}: $((1000000 / run_ms)) MB/s"
done
echo "the worker's peak memory: $small_kib KiB after 10 MB, $peak_kib KiB after 3 GB more"
((peak_kib < 2 * small_kib)) || { echo "MISSED: memory grows with output" && missed=1; }
exit "$missed"
