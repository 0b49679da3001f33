#!/usr/bin/env bash
# From a fresh Debian or Ubuntu machine to a result: installs what is missing, builds, runs an example in gVisor, and
# shows its row. Run it as root or as a user who may use sudo.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/install.bash
. packaging/install.bash

install_listed packaging/build-packages.txt
install_runsc

say "Building build/bin/sandbatch"
cmake -S . -B build >/dev/null
cmake --build build --parallel "$(nproc)" >/dev/null

# Through sudo, because not every host gives its users a cgroup; docs/install.md says how to do without.
sandbatch() { as_root env ${SANDBATCH_HOME:+"SANDBATCH_HOME=$SANDBATCH_HOME"} \
    ${SANDBATCH_RUNSC:+"SANDBATCH_RUNSC=$SANDBATCH_RUNSC"} build/bin/sandbatch "$@"; }

say "sandbatch run examples/sales-report/job.yaml"
sandbatch run examples/sales-report/job.yaml

row="SELECT id, name, status, exit_code, run_ms, result FROM results ORDER BY id DESC LIMIT 1"
say "sandbatch query \"$row\""
sandbatch query "$row"

id=$(sandbatch query --csv "SELECT max(id) FROM results" | tail -n 1 | tr -d '\r')
say "sandbatch get $id report.md"
sandbatch get "$id" report.md
