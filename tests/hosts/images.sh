#!/bin/bash
# A small Debian root with Python, as a tar. It is built once, and kept in $TEST_CACHE (default: build-test/cache).
#
#   images.sh start DIR    prints the line that names the tar
#   images.sh stop DIR     does nothing, as the cache is meant to stay
set -euo pipefail

start() {
    local root cache
    root=$(cd "$(dirname "$0")/../.." && pwd)
    cache=$(realpath -m "${TEST_CACHE:-$root/build-test/cache}")
    mkdir -p "$cache"
    exec 9>"$cache/python.lock"
    flock 9
    [ -s "$cache/python.tar" ] || "$root/packaging/images/debian-root.sh" "$cache/python.tar" python3 >&2
    printf 'export TEST_PYTHON_TAR=%q\n' "$cache/python.tar"
}

case ${1-}:$# in
start:2) start ;;
stop:2) ;;
*)
    echo "usage: $0 start|stop DIR" >&2
    exit 2
    ;;
esac
