#!/bin/bash
# An image registry on loopback, which stands in for Docker Hub too, so that no test can reach the real one.
#
#   registry.sh start DIR    prints the lines that point a shell at it, and keeps them in DIR/env
#   registry.sh stop DIR
set -euo pipefail

start() {
    mkdir -p "$dir/data"
    local port pid deadline=$((SECONDS + 60))
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    cat >"$dir/registry.yml" <<END
version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: "$dir/data"}}
http: {addr: "127.0.0.1:$port"}
END
    cat >"$dir/registries.conf" <<END
[[registry]]
location = "127.0.0.1:$port"
insecure = true

[[registry]]
prefix = "docker.io"
location = "127.0.0.1:$port"
insecure = true
END
    setsid docker-registry serve "$dir/registry.yml" </dev/null >"$dir/log" 2>&1 3>&- &
    pid=$!
    echo "$pid" >"$dir/pid"
    until (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
        if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
            tail -n 20 "$dir/log" >&2
            stop
            echo "the test registry did not start" >&2
            exit 1
        fi
        sleep 0.05
    done
    printf 'export TEST_REGISTRY=%q TEST_REGISTRY_DATA=%q CONTAINERS_REGISTRIES_CONF=%q\n' \
        "127.0.0.1:$port" "$dir/data" "$dir/registries.conf" | tee "$dir/env"
}

running() { grep -qsaF -- "$dir/registry.yml" "/proc/$(<"$dir/pid")/cmdline"; }

stop() {
    [ -f "$dir/pid" ] || return 0
    if running; then kill "$(<"$dir/pid")"; fi
    while running; do sleep 0.05; done
    rm -rf "$dir/data" "$dir/pid" "$dir/env"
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
