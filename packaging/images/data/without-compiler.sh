#!/bin/sh
# Runs in the image before its packages are installed. Debian's scipy depends on pythran, which brings a C++ compiler
# that scipy needs only to be built. An empty package stands in for it.
set -eu
folder=$(mktemp -d)
mkdir -p "$folder/package/DEBIAN"
cat >"$folder/package/DEBIAN/control" <<END
Package: sandbatch-no-pythran
Version: 1
Architecture: all
Maintainer: sandbatch
Provides: python3-pythran
Description: keeps a compiler out of the image
END
dpkg-deb --build "$folder/package" "$folder/package.deb"
dpkg --install "$folder/package.deb"
rm -r "$folder"
