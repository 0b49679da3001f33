#!/bin/sh
# Runs job.yaml in a copy of this folder, as one repository cannot hold another. It needs git.
set -eu
sandbatch=${SANDBATCH:-sandbatch}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$(dirname "$0")/." "$copy"

git -C "$copy/project" init --quiet
git -C "$copy/project" add .
git -C "$copy/project" -c user.name=example -c user.email=example@localhost -c commit.gpgsign=false commit --quiet -m "Add slug"

"$sandbatch" run "$@" "$copy/job.yaml" >/dev/null || [ $? = 1 ] # 1: some patch failed, as most do
"$sandbatch" query "$(cat "$copy/pass_table.sql")"
