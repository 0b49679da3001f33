#!/bin/bash
# A small Debian root with apt and pip but no sources, and a folder of the .deb files that nginx needs in it. Both are
# made once, and kept in $TEST_CACHE (default: build-test/cache).
#
#   apt.sh start DIR    prints the lines that name them
#   apt.sh stop DIR     does nothing, as the cache is meant to stay
set -euo pipefail

start() {
    local root cache
    root=$(cd "$(dirname "$0")/../.." && pwd)
    cache=$(realpath -m "${TEST_CACHE:-$root/build-test/cache}")
    mkdir -p "$cache/debs"
    exec 9>"$cache/apt.lock"
    flock 9
    # shellcheck disable=SC2016 # mmdebstrap sets the variables of its hooks
    [ -s "$cache/apt.tar" ] || "$root/packaging/images/debian-root.sh" "$cache/apt.tar" apt python3-pip -- \
        --customize-hook='rm -f "$1"/var/cache/apt/archives/*.deb' \
        --customize-hook='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install -qy --download-only nginx' \
        --customize-hook="sync-out /var/cache/apt/archives $cache/debs" \
        --customize-hook='rm -f "$1"/etc/apt/sources.list "$1"/etc/apt/sources.list.d/*' >&2
    printf 'export TEST_APT_TAR=%q TEST_DEBS=%q\n' "$cache/apt.tar" "$cache/debs"
}

case ${1-}:$# in
start:2) start ;;
stop:2) ;;
*)
    echo "usage: $0 start|stop DIR" >&2
    exit 2
    ;;
esac
