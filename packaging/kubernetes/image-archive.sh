#!/bin/bash
# Wraps one layer as an image archive that `skopeo copy oci-archive:`, `ctr images import` and `docker load` all read.
# The same input gives the same bytes.
#
#   image-archive.sh LAYER.tar NAME:TAG CONFIG OUT.tar    CONFIG is the image's "config" object, as JSON
set -euo pipefail
if [ $# != 4 ]; then
    echo "usage: $0 LAYER.tar NAME:TAG CONFIG OUT.tar" >&2
    exit 2
fi
layer=$1 name=$2 settings=$3 out=$4

case $(uname -m) in
x86_64) architecture=amd64 ;;
aarch64) architecture=arm64 ;;
*) architecture=$(uname -m) ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/blobs/sha256"

# add <BYTES: stores a blob, and prints its hash.
add() {
    local hash
    hash=$(tee "$work/new" | sha256sum | cut -d' ' -f1)
    mv "$work/new" "$work/blobs/sha256/$hash"
    echo "$hash"
}

# describe KIND HASH: the members of a blob's descriptor.
describe() {
    printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' \
        "$1" "$2" "$(stat -c %s "$work/blobs/sha256/$2")"
}

layer=$(add <"$layer")
config=$(printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$architecture" "$settings" "$layer" | add)
manifest=$(printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' \
    application/vnd.oci.image.manifest.v1+json "$(describe config.v1+json "$config")" \
    "$(describe layer.v1.tar "$layer")" | add)
printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"%s":"%s","%s":"%s"}}]}' \
    "$(describe manifest.v1+json "$manifest")" io.containerd.image.name "$name" \
    org.opencontainers.image.ref.name "${name##*:}" >"$work/index.json"
printf '{"imageLayoutVersion":"1.0.0"}' >"$work/oci-layout"
printf '[{"Config":"blobs/sha256/%s","RepoTags":["%s"],"Layers":["blobs/sha256/%s"]}]' \
    "$config" "$name" "$layer" >"$work/manifest.json"
tar --create --file "$out" --directory "$work" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX blobs index.json manifest.json oci-layout
