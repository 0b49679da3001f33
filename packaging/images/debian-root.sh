#!/bin/bash
# Builds a minimal Debian root with mmdebstrap, for `sandbatch image import`. Needs no Docker.
#
#   debian-root.sh OUT.tar PACKAGE... [-- MMDEBSTRAP-OPTION...]
#
# SUITE (default: bookworm) and MIRROR (default: Debian's own, with security updates) choose the source.
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 OUT.tar PACKAGE... [-- MMDEBSTRAP-OPTION...]" >&2
    exit 2
fi
out=$1
shift
options=()
while (($#)) && [ "$1" != -- ]; do
    options+=("--include=$1")
    shift
done
options+=("${@:2}")

# Ubuntu keeps Debian's keys apart from its own.
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if [ -f "$keyring" ]; then options+=("--keyring=$keyring"); fi

trap 'rm -f "$out.part"' EXIT
# mmdebstrap has sh write to a pipe that it opens, and sh can name no descriptor above 9, so those must be free.
# shellcheck disable=SC2016 # mmdebstrap gives the hook the root as $1
mmdebstrap --variant=essential --format=tar --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --customize-hook='echo "sandbox:x:1000:1000:sandbox:/workspace:/bin/sh" >>"$1/etc/passwd"' \
    --customize-hook='echo "sandbox:x:1000:" >>"$1/etc/group"' \
    --customize-hook='rm -f "$1/etc/resolv.conf" "$1/etc/hostname"' \
    "${options[@]}" "${SUITE:-bookworm}" "$out.part" ${MIRROR:+"$MIRROR"} 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
mv "$out.part" "$out"
