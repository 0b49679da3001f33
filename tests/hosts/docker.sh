#!/bin/bash
# A private Docker daemon for the tests, with runsc registered as a runtime. Needs root.
#
#   docker.sh start DIR    prints the lines that point a shell at it, and keeps them in DIR/env
#   docker.sh stop DIR     ends it, and removes its containers, images and cgroups
#
# It has mount and network namespaces of its own, so it cannot touch another daemon's bridge, rules or mounts.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

start() {
    mkdir -p "$dir/client"
    # A socket's path is limited to about 100 bytes, which DIR may exceed.
    local run name
    run=$(mktemp -d /tmp/sandbatch-docker-XXXXXX)
    name=${run##*/}
    chmod 755 "$run"
    echo "$run" >"$dir/run"
    jq -n --arg dir "$dir" --arg run "$run" --arg name "$name" --arg runsc "$(command -v "${SANDBATCH_RUNSC:-runsc}")" '{
        hosts: ["unix://\($run)/docker.sock"], "data-root": "\($dir)/data", "exec-root": "\($run)/exec",
        pidfile: "\($run)/pid", "deprecated-key-path": "\($dir)/key.json", group: "root",
        "containerd-namespace": $name, "containerd-plugins-namespace": "\($name)-plugins",
        "cgroup-parent": "/\($name)", "exec-opts": ["native.cgroupdriver=cgroupfs"],
        bridge: "none", iptables: false, "ip-forward": false, "ip-masq": false, "shutdown-timeout": 2,
        runtimes: {runsc: {path: $runsc, runtimeArgs: ["--network=none"]}}
    }' >"$dir/daemon.json"
    # Newer daemons have no trust key, and refuse the setting.
    if [[ $(dockerd --version) != *"version 20."* ]]; then
        sed -i '/deprecated-key-path/d' "$dir/daemon.json"
    fi
    setsid unshare --mount --net --propagation slave dockerd --config-file "$dir/daemon.json" \
        </dev/null >"$dir/log" 2>&1 3>&- &
    local pid=$! deadline=$((SECONDS + 90))
    echo "$pid" >"$dir/pid"
    printf 'export DOCKER_HOST=%q DOCKER_CONFIG=%q\n' "unix://$run/docker.sock" "$dir/client" >"$dir/env"
    until client version >/dev/null 2>&1; do
        if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
            tail -n 20 "$dir/log" >&2
            stop
            echo "the test daemon did not start" >&2
            exit 1
        fi
        sleep 0.1
    done
    cat "$dir/env"
}

client() { docker --config "$dir/client" --host "unix://$(<"$dir/run")/docker.sock" "$@"; }

running() { grep -qsaF -- "$dir/daemon.json" "/proc/$(<"$dir/pid")/cmdline"; }

stop() {
    [ -f "$dir/run" ] || return 0
    local run container deadline=$((SECONDS + 60))
    run=$(<"$dir/run")
    if running; then
        for container in $(client ps --all --quiet 2>/dev/null); do
            client rm --force "$container" >/dev/null || true
        done
        kill "$(<"$dir/pid")"
        while running && ((SECONDS < deadline)); do sleep 0.1; done
        if running; then kill -KILL "$(<"$dir/pid")"; fi
    fi
    find /sys/fs/cgroup -depth -type d -path "*/${run##*/}*" -delete 2>/dev/null || true
    rm -rf --one-file-system "$run" "$dir/data" "$dir/run" "$dir/pid" "$dir/env"
}

case ${1-}:$# in
start:2 | stop:2)
    dir=$(realpath -m "$2")
    "$1"
    ;;
*)
    echo "usage: $0 start|stop DIR" >&2
    exit 2
    ;;
esac
