#!/bin/bash
# Makes the image that carries the guest into a pod: one static file, and nothing else.
#
#   guest-image.sh PATH/TO/sandbatch-guest NAME:TAG OUT.tar
set -euo pipefail
if [ $# != 3 ]; then
    echo "usage: $0 PATH/TO/sandbatch-guest NAME:TAG OUT.tar" >&2
    exit 2
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Each pod holds a copy in memory.
install --strip --mode=755 "$1" "$work/sandbatch-guest"
tar --create --file "$work/layer.tar" --directory "$work" --mtime=@0 --owner=0 --group=0 --numeric-owner sandbatch-guest
"$(dirname "$0")/image-archive.sh" "$work/layer.tar" "$2" '{"User":"1000:1000","Entrypoint":["/sandbatch-guest"]}' "$3"
