#!/usr/bin/env bash
# Builds the working tree in a root of another Debian release, and runs a command there. It needs root and mmdebstrap.
#
#   distribution.sh SUITE COMMAND    a shell command, in /sandbatch; the build is in /build
#
# The root and its build are kept in $TEST_CACHE. Delete debian-SUITE there to get that suite's newer packages.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=packaging/install.bash
. "$repository/packaging/install.bash"

(($# == 2)) || die "usage: ${0##*/} SUITE COMMAND"
suite=$1
root=$(realpath -m "${TEST_CACHE:-$repository/build-test/cache}")/debian-$suite
OLDEST=/opt/oldest
flags=-O0

case $suite in
bullseye)
    packages=(libcmocka-dev) target=all
    flags+=" -isystem $OLDEST/$(uname -m)-conda-linux-gnu/sysroot/usr/include"
    flags+=" -Wno-missing-field-initializers" # gcc 10 is wrong about nested compound literals
    ;;
trixie) packages=(libcmocka-dev bats jq procps runc podman-docker runsc) target=all ;;
sid) packages=(bats jq procps docker.io) target=sandbatch ;;
*) die "there is no recipe for $suite; choose from bullseye, trixie, sid" ;;
esac

provide_root() {
    [ ! -d "$root" ] || return 0
    rm -rf "$root.part"
    SUITE=$suite "$repository/tests/hosts/fresh_root.sh" make "$root.part"
    mv "$root.part" "$root"
}

# Debian 11's CMake, SQLite, libcurl and Linux headers are older than the build accepts. These are the oldest that it does.
provide_oldest() {
    [ ! -x "$root$OLDEST/bin/cmake" ] || return 0
    command -v micromamba >/dev/null || die "some old versions come from conda-forge: put micromamba on PATH"
    micromamba create --quiet --yes --prefix "$root$OLDEST" --relocate-prefix "$OLDEST" --channel conda-forge \
        cmake=3.19 sqlite=3.37 libcurl=7.80 kernel-headers_linux-64=5.14
}

# Debian 11 has no llhttp. Debian 12's package holds C files, which any release can build.
provide_llhttp() {
    [ ! -e "$root/llhttp/node-llhttp.deb" ] || return 0
    download_package node-llhttp bookworm "$root/llhttp" || die "cannot download Debian 12's node-llhttp"
}

# In the root, with its own mounts.
prepare() {
    set -euo pipefail
    . packaging/install.bash
    mount -t tmpfs tmpfs /run
    [ ! -e /llhttp ] || is_installed node-llhttp || apt_install /llhttp/node-llhttp.deb
    install_listed packaging/build-packages.txt <(printf '%s\n' ninja-build "${packages[@]}")
    [[ ${packages[*]} != *docker.io* ]] || install_docker_command
    export PKG_CONFIG_PATH=$OLDEST/lib/pkgconfig SANDBATCH=/build/bin/sandbatch
    PATH=$OLDEST/bin:$PATH cmake -S . -B /build -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG= -DCMAKE_C_FLAGS="$flags" \
        -DSANDBATCH_TESTS="$([ "$target" = all ] && echo ON || echo OFF)" -DSANDBATCH_WERROR=ON >/dev/null
    ninja -C /build -j "$(nproc)" -k 20 "$target" >/build/log || { grep -v '^\[' /build/log && exit 1; }
}

mkdir -p "${root%/*}"
exec 9>"$root.lock"
flock 9
provide_root >&2
[ "$suite" != bullseye ] || { provide_oldest && provide_llhttp; } >&2
# Unstable's own runsc, as Go 1.26 built it, panics in an assertion about goroutines.
[ "$suite" != sid ] || install "$(command -v "${SANDBATCH_RUNSC:-runsc}")" "$root/usr/local/bin/runsc"
# File times say nothing of what differs between two trees.
[ "$(cat "$root/built-from" 2>/dev/null)" = "$repository" ] || rm -rf "$root/build"
echo "$repository" >"$root/built-from"
SOURCE_TREE=$repository "$repository/tests/hosts/fresh_root.sh" run "$root" \
    bash -c "$(declare -p packages target flags OLDEST && declare -f prepare); prepare >&2; $2" 9>&-
