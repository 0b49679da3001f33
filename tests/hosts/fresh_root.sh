#!/usr/bin/env bash
# A minimal Debian root with nothing added: no compiler, git, sudo or Python. It needs root and mmdebstrap.
#
#   fresh_root.sh make DIR          builds it, of $SUITE (default: bookworm), from the mirror that this machine uses
#   fresh_root.sh clone DIR         clones this repository's HEAD to /sandbatch in it
#   fresh_root.sh run DIR CMD...    runs a command in it, in /sandbatch if that is there
#
# A command gets its own mounts and processes, which end with it, so `rm -rf DIR` is all the cleaning up. It shares the
# machine's network, devices and cgroups. With SOURCE_TREE set, that folder is its /sandbatch, read-only.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=packaging/install.bash
. "$repository/packaging/install.bash"

(($# >= 2)) || die "usage: ${0##*/} make|clone|run DIR [CMD...]"
root=$(realpath -m "$2")

make_root() {
    local mirror=
    [ "$(os_release ID)" != debian ] || mirror=$(apt_mirror)
    # A mirror may be a snapshot, so the root's apt treats dates as this machine's does.
    local dates
    dates=$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)
    # packaging/images/debian-root.sh says why descriptors are closed.
    mmdebstrap --quiet --variant=minbase --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
        ${dates:+"--aptopt=$dates"} --dpkgopt=force-unsafe-io \
        "${SUITE:-bookworm}" "$root" ${mirror:+"$mirror"} 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
    cp /etc/hosts "$root/etc/hosts"
    # There is no init here, so a package must not start its service.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
}

# pivot_root and not chroot, since the kernel refuses a user namespace to a process in a chroot.
enter() {
    mount --bind "$root" "$root"
    mount -t proc proc "$root/proc"
    mount --rbind /sys "$root/sys"
    mount --rbind /dev "$root/dev"
    [ -z "${SOURCE_TREE-}" ] || mount --mkdir --bind --read-only "$SOURCE_TREE" "$root/sandbatch"
    cd "$root"
    pivot_root . mnt
    hash -r
    umount --lazy /mnt
    cd /sandbatch 2>/dev/null || cd /
    # The shell stays as PID 1, to reap orphans.
    # shellcheck disable=SC2016
    exec env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin ${CI:+"CI=$CI"} \
        ${http_proxy:+"http_proxy=$http_proxy"} bash -c '"$@"; exit' - "$@"
}

case $1 in
make) make_root ;;
clone) git clone --quiet "file://$repository" "$root/sandbatch" ;;
run) exec unshare --mount --propagation private --pid --kill-child "$0" enter "$root" "${@:3}" ;;
enter) (($$ == 1)) || die "enter is the inner half of run" && enter "${@:3}" ;;
*) die "there is no action $1; choose from make, clone, run" ;;
esac
