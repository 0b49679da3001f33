#!/bin/bash
# A docker-guard in front of the test daemon that DOCKER_HOST names (see docker.sh).
#
#   guard.sh start DIR [FLAG...]    prints the line that points a shell at the guard
#   guard.sh stop DIR               ends it
set -euo pipefail

start() {
    local program=${SANDBATCH:-$(dirname "$0")/../../build-test/bin/sandbatch} run
    : "${DOCKER_HOST:?must name the test daemon}"
    mkdir -p "$dir"
    # A socket's path is limited to about 100 bytes, which DIR may exceed.
    run=$(mktemp -d /tmp/sandbatch-guard-XXXXXX)
    echo "$run" >"$dir/run"
    # What the host image binds.
    local path mounts=()
    for path in /usr $(awk '$2 ~ "^/usr/" { print $2 }' /proc/self/mounts); do
        mounts+=(--allow-mount "$path")
    done
    : >"$dir/log"
    setsid "$program" docker-guard --daemon "$DOCKER_HOST" --listen "$run/docker.sock" "${mounts[@]}" "$@" \
        </dev/null >"$dir/log" 2>&1 3>&- &
    local pid=$! deadline=$((SECONDS + 60))
    echo "$pid" >"$dir/pid"
    until grep -q "listens on" "$dir/log"; do
        if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
            cat "$dir/log" >&2
            stop
            exit 1
        fi
        sleep 0.05
    done
    printf 'export DOCKER_HOST=%q\n' "unix://$run/docker.sock"
}

running() { grep -qsaF -- "$(<"$dir/run")" "/proc/$(<"$dir/pid")/cmdline"; }

stop() {
    [ -f "$dir/run" ] || return 0
    if running; then kill "$(<"$dir/pid")"; fi
    while running; do sleep 0.05; done
    rm -rf "$(<"$dir/run")" "$dir/run" "$dir/pid"
}

case ${1-}:${2:+dir} in
start:dir | stop:dir)
    dir=$(realpath -m "$2")
    "$1" "${@:3}"
    ;;
*)
    echo "usage: $0 start DIR [FLAG...] | stop DIR" >&2
    exit 2
    ;;
esac
