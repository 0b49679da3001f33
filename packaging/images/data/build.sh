#!/bin/bash
# Builds the data-analysis image without Docker:
#
#   packaging/images/data/build.sh data.tar && sandbatch image import data data.tar
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mapfile -t packages <"$here/packages.txt"
exec "$here/../debian-root.sh" "${1:?usage: $0 OUT.tar}" "${packages[@]}" -- \
    --essential-hook="chroot \"\$1\" sh <$(printf %q "$here/without-compiler.sh")"
