#!/bin/bash
# A Debian machine with systemd, cgroup v2, AppArmor and Docker, under emulation and with no network. Needs root.
#
#   qemu.sh start DIR          boots it
#   qemu.sh run DIR COMMAND    runs a shell command in it as root, and gives its output and exit code
#   qemu.sh stop DIR           ends it; nothing that it wrote is kept
#
# The release build and this machine's runsc are installed in its /usr/local, and /opt/sandbatch has tests/ and
# packaging/. The user "tester" lingers, and so has a systemd manager; "loner" has none. Its disk is built once, and
# kept in $TEST_CACHE.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
root=$(cd "$(dirname "$0")/../.." && pwd)
build=${RELEASE_BUILD:-$root/build}

# The guest is of this machine's release, so that the packages which the build was linked against fit it.
library_packages() {
    local library loaded_late=libarchive.so.13
    for library in $loaded_late $(readelf -d "$build"/{bin,libexec/sandbatch}/* | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p' | sort -u); do
        dpkg -S "*/x86_64-linux-gnu/$library" | sed -n '1s/:.*//p'
    done | sort -u
}

# build_disk FOLDER PACKAGE...: the kernel has NVMe and ext4 built in, so it needs no initramfs.
build_disk() {
    local out=$1 tree=$1.part/tree
    shift
    rm -rf "$out.part"
    mkdir -p "$tree"
    # shellcheck disable=SC1091,SC2016 # mmdebstrap gives the hook the root as $1
    SUITE=$(. /etc/os-release && if [ "$ID" = debian ]; then echo "$VERSION_CODENAME"; fi) \
        "$root/packaging/images/debian-root.sh" "$out.part/root.tar" "$@" -- \
        --customize-hook='chroot "$1" sh -ec "useradd -m -u 2000 tester; useradd -m -u 2001 loner"'
    tar -xf "$out.part/root.tar" -C "$tree"
    mkdir -p "$tree/var/lib/systemd/linger"
    touch "$tree/var/lib/systemd/linger/tester"
    echo guest >"$tree/etc/hostname"
    install "$root/tests/hosts/qemu_agent.sh" "$tree/usr/local/sbin/agent"
    printf '[Unit]\nWants=dbus.service systemd-logind.service user@2000.service\nAfter=user@2000.service\n%s\n' \
        $'[Service]\nExecStart=/usr/local/sbin/agent' >"$tree/etc/systemd/system/agent.service"
    cp "$tree"/boot/vmlinuz-* "$out.part/kernel"
    mkfs.ext4 -q -O ^has_journal -d "$tree" "$out.part/disk" 4G
    rm -rf "$tree" "$out.part/root.tar"
    mv "$out.part" "$out"
}

# Sets `machine` to a folder with the kernel and the disk.
provide_disk() {
    local cache packages key
    cache=$(realpath -m "${TEST_CACHE:-$root/build-test/cache}")
    mapfile -t packages < <(library_packages)
    packages+=(linux-image-cloud-amd64 tiny-initramfs systemd dbus dbus-user-session libpam-systemd apparmor docker.io
        python3 bats sqlite3 jq procps)
    key=$({ echo "${packages[*]}" && declare -f build_disk && cat "$root/tests/hosts/qemu_agent.sh"; } | sha256sum)
    machine=$cache/qemu-${key:0:12}
    mkdir -p "$cache"
    exec 9>"$cache/qemu.lock"
    flock 9
    [ -d "$machine" ] || build_disk "$machine" "${packages[@]}" >&2
    exec 9>&-
}

pack_files() {
    local files=$dir/files
    mkdir -p "$files/opt/sandbatch"
    cmake --install "$build" --strip --prefix "$files/usr/local" >/dev/null
    cp -r "$root"/{tests,packaging} "$files/opt/sandbatch"
    cp "$(command -v "${SANDBATCH_RUNSC:-runsc}")" "$files/usr/local/bin/runsc"
    tar -cf "$dir/files.tar" -C "$files" --mode=a+rX opt usr
    rm -r "$files"
}

# Sanitizers are too slow under emulation. RELEASE_BUILD names a build to use as it is.
provide_build() {
    [ -z "${RELEASE_BUILD-}" ] || return 0
    [ -f "$build/CMakeCache.txt" ] || cmake -S "$root" -B "$build" -G Ninja >&2
    cmake --build "$build" >&2
}

start() {
    mkdir -p "$dir"
    provide_build
    provide_disk
    pack_files
    mkfifo "$dir/line.in" "$dir/line.out"
    # The processor has no AVX, which is slow to emulate.
    qemu-system-x86_64 -accel tcg -cpu Westmere -smp 1 -m 2G -nodefaults -nic none -display none -no-reboot \
        -kernel "$machine/kernel" \
        -append 'root=/dev/nvme0n1 rw init=/lib/systemd/systemd console=ttyS0 quiet panic=-1 mitigations=off
            cryptomgr.notests systemd.unit=agent.service systemd.mask=apparmor.service' \
        -drive "if=none,id=root,format=raw,snapshot=on,file=$machine/disk" \
        -drive "if=none,id=files,format=raw,readonly=on,file=$dir/files.tar" \
        -device nvme,serial=guest -device nvme-ns,drive=root,nsid=1 -device nvme-ns,drive=files,nsid=2 \
        -serial "file:$dir/console" -serial "pipe:$dir/line" </dev/null >"$dir/log" 2>&1 3>&- &
    echo "$!" >"$dir/pid"
    if ! answer 300 || ! run 'tar -xf /dev/nvme0n2 -C /'; then
        stop
        exit 1
    fi
}

running() { grep -qsaF -- "$dir/files.tar" "/proc/$(<"$dir/pid")/cmdline"; }

# answer SECONDS: prints the agent's next answer, and returns its exit code.
answer() {
    local deadline=$((SECONDS + $1)) line='' part
    until IFS= read -r -t 1 part <>"$dir/line.out"; do
        line+=$part
        if ! running || ((SECONDS > deadline)); then
            tail -n 20 "$dir/log" "$dir/console" >&2
            echo "the guest did not answer" >&2
            return 125
        fi
    done
    line+=$part
    base64 -d <<<"${line#* }"
    return "${line%% *}"
}

run() {
    { base64 -w 0 <<<"$1" && echo; } 1<>"$dir/line.in"
    answer 900
}

stop() {
    [ -f "$dir/pid" ] || return 0
    if running; then kill -KILL "$(<"$dir/pid")"; fi
    while running; do sleep 0.1; done
    rm -f "$dir"/{pid,line.in,line.out,files.tar}
}

case ${1-}:$# in
start:2 | stop:2 | run:3)
    dir=$(realpath -m "$2")
    "$1" "${3-}"
    ;;
*)
    echo "usage: $0 start|stop DIR, or $0 run DIR COMMAND" >&2
    exit 2
    ;;
esac
