# An apt repository on loopback, for files that load gateway.bash too. tests/hosts/apt.sh makes $TEST_APT_TAR and
# the packages of nginx, which only slow cases use.

# deb NAME VERSION [CONTROL-LINE]: packs the folder NAME/, with a program of that name, into NAME.deb.
deb() {
    mkdir -p "$1/DEBIAN" "$1/usr/bin"
    printf '#!/bin/sh\necho %s %s\n' "$1" "$2" >"$1/usr/bin/$1"
    printf '%s\n' "Package: $1" "Version: $2" "Architecture: all" "Maintainer: nobody" ${3+"$3"} "Description: test" \
        >"$1/DEBIAN/control"
    chmod -R u=rwx,go=rx "$1"
    dpkg-deb -Zgzip --root-owner-group --build "$1" "$1.deb" >/dev/null
}

# Serves nginx, sb-base, and sb-tool, which needs sb-base and has a maintainer script. $SOURCE is the line for apt.
serve_repository() {
    export SITE=$BATS_TEST_TMPDIR/site
    mkdir -p "$SITE/sb-tool/DEBIAN"
    cat >"$SITE/sb-tool/DEBIAN/postinst" <<'END'
#!/bin/sh -e
useradd --system sb-daemon
mkdir /var/lib/sb-tool
echo "configured by $(id -u)" >/var/lib/sb-tool/state
chown sb-daemon /var/lib/sb-tool/state
ln -s sb-tool /usr/bin/sb-alias
END
    [ -z "${TEST_DEBS-}" ] || cp "$TEST_DEBS"/*.deb "$SITE"
    (cd "$SITE" && deb sb-base 1.0 && deb sb-tool 1:2.1~rc-3 'Depends: sb-base' &&
        dpkg-scanpackages . 2>/dev/null >Packages)
    serve REPOSITORY 127.0.0.2
    SOURCE="deb [trusted=yes] http://$REPOSITORY/ ./"
}

# Imports a Debian root whose only source is that repository, as debian:12, and lets set-ups reach it.
import_debian() {
    [ -s "${TEST_APT_TAR-}" ] || fail "start tests/hosts/apt.sh first" || return
    mkdir -p sources/etc/apt
    echo "$SOURCE" >sources/etc/apt/sources.list
    cp "$TEST_APT_TAR" debian.tar
    tar -rf debian.tar -C sources ./etc/apt/sources.list
    sb image import debian:12 debian.tar >/dev/null
    rm -r debian.tar sources
    policy tested "extends: standard
root: true
network: {allow: ['$REPOSITORY'], private: [127.0.0.2]}"
}
