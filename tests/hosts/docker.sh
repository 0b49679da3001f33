#!/bin/bash
# A private Docker daemon for the tests, with runsc registered as a runtime. Needs root.
#
#   docker.sh start DIR    prints the lines that point a shell at it, and keeps them in DIR/env
#   docker.sh stop DIR     ends it, and removes its containers, images and cgroups
#
# With ROOTLESS_USER set, it is that user's rootless daemon, and the user must be able to reach DIR.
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
    local wrapper=()
    if [ -n "${ROOTLESS_USER-}" ]; then prepare_rootless; fi
    setsid unshare --mount --net --propagation slave "${wrapper[@]}" dockerd --config-file "$dir/daemon.json" \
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

# The user's subordinate ids are files bound in the daemon's own namespace, so the machine's stay as they are.
prepare_rootless() {
    sed -i '/cgroup-parent/d; s/"native.cgroupdriver=cgroupfs"//' "$dir/daemon.json"
    echo "$ROOTLESS_USER:200000:65536" >"$dir/subids"
    chown -R "$ROOTLESS_USER" "$dir" "$run"
    # shellcheck disable=SC2016 # for the inner shells
    wrapper=(sh -ec 'mount --bind "$0" /etc/subuid; mount --bind "$0" /etc/subgid; exec "$@"' "$dir/subids"
        setpriv --reuid "$ROOTLESS_USER" --regid "$(id -g "$ROOTLESS_USER")" --clear-groups
        env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME="$dir" XDG_RUNTIME_DIR="$run"
        rootlesskit --state-dir="$run/kit" --copy-up=/run --propagation=rslave
        sh -ec 'rm -f /run/docker /run/containerd; exec "$@"' -)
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
    # containerd leaves a shim behind when a container fails to start. Each has this daemon's own folder in its arguments.
    local file
    for file in /proc/[0-9]*/cmdline; do
        if grep -qsaF -- "$run/exec/" "$file"; then kill -KILL "${file//[^0-9]/}" 2>/dev/null || true; fi
    done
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
