#!/usr/bin/env bash
# Peak memory and time to submit 100,000 different documents in one file, beside a matrix of as many jobs.
# Fails if a peak is 60 MB or more.
set -euo pipefail

sandbatch=${SANDBATCH:-$(cd "$(dirname "$0")/../.." && pwd)/build/bin/sandbatch}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export SANDBATCH_HOME=$scratch/home
matrix_kib=

measure() {
    local seconds peak_kib
    /usr/bin/time -o used -f '%e %M' "$sandbatch" submit "$1" >ids
    read -r seconds peak_kib <used
    awk -v file="$1" -v s="$seconds" -v kib="$peak_kib" -v matrix="${matrix_kib:=$peak_kib}" \
        'BEGIN { printf "%-12s %5.1f MB resident, %3.1f times the matrix  %5.2f s\n", file, kib * 1024 / 1e6, kib / matrix, s }'
    rm -rf home
    (($(wc -l <ids) == 100000 && peak_kib * 1024 < 60000000))
}

# each FIRST TEXT: the text for every number from FIRST to 100,000, which stands in place of each &.
each() { seq "$1" 100000 | sed "s/.*/$2/"; }

echo '{script: "print(1)", matrix: {n: {range: [1, 100000]}}}' >matrix.yaml
measure matrix.yaml
each 1 '---\nname: job-&\nscript: print(&)' >many.yaml
measure many.yaml
{ echo '[{"name": "first", "command": "true"}' && each 2 ',{"name": "job-&", "script": "print(&)", "needs": "first"}' && echo ']'; } >needs.json
measure needs.json
