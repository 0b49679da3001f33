#!/bin/sh
# Grades a solution to a task in the shape of Terminal-Bench's. The image comes from a Dockerfile, the solution runs in
# it as root, and only then are the tests put in. Exits with 0 if they pass.
#
#   run.sh [SOLUTION]      POLICY and MIRROR choose the policy, and the host that the solution may reach
set -eu
here=$(dirname "$0")
policy=${POLICY:-standard}

sandbatch image build --policy "$policy" web-server-task "$here/environment"
id=$(sandbatch sandbox open --policy "$policy" --image web-server-task --user root --keep-processes \
    --memory 1G --disk 1G --network "${MIRROR:-deb.debian.org:80}")
trap 'sandbatch sandbox close "$id"' EXIT

sandbatch sandbox exec --timeout 10m "$id" -- sh -c "$(cat "${1:-$here/solution.sh}")" || echo "the solution failed" >&2
sandbatch sandbox put "$id" "$here/tests/check.py" /tests/check.py
sandbatch sandbox exec "$id" -- python3 /tests/check.py
