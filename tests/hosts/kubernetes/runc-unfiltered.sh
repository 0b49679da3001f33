#!/bin/bash
# runc without the container's seccomp profile, which is how gVisor and Kata treat a pod by default.
set -euo pipefail
previous=
for argument; do
    if [ "$previous" = --bundle ]; then
        config=$(jq 'del(.linux.seccomp)' "$argument/config.json")
        echo "$config" >"$argument/config.json"
    fi
    previous=$argument
done
exec runc "$@"
