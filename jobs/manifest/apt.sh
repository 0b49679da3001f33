# How `setup.apt` installs packages, as root in a sandbox. sandbatch appends the calls. All that changes outside
# /workspace becomes the layer, so apt keeps its lists, downloads and settings in there.
set -eu
scratch=/workspace/.apt
export DEBIAN_FRONTEND=noninteractive APT_CONFIG=$scratch/apt.conf PATH="$PATH:/usr/sbin:/sbin"
mkdir -p $scratch/lists/partial $scratch/cache/archives/partial $scratch/sources /workspace/out
cat >"$APT_CONFIG" <<END
Dir::State::lists "$scratch/lists";
Dir::Cache "$scratch/cache";
APT::Sandbox::User "root";
APT::Install-Recommends "false";
Acquire::Languages "none";
Dpkg::Use-Pty "false";
Dpkg::Options { "--force-confold"; "--force-unsafe-io"; };
END

# add_source list|sources TEXT: from now on, the image's own sources are not used.
add_source() {
    printf '%s\n\n' "$2" >>"$scratch/sources/sandbatch.$1"
    printf 'Dir::Etc::sourcelist "/dev/null";\nDir::Etc::sourceparts "%s";\n' $scratch/sources >>"$APT_CONFIG"
}

installed() { dpkg-query -W -f '${db:Status-Abbrev}"${Package}": "${Version}"\n' | sed -n 's/^ii *//p' | sort -u; }

install_apt() {
    if ! command -v apt-get >/dev/null; then
        echo "the image has no apt-get, which setup.apt needs; choose a Debian or Ubuntu image" >&2
        exit 127
    fi
    mkdir -p /var/log/apt
    installed >$scratch/before
    # No service is started. Docker's Debian and Ubuntu images have the same file.
    [ -e /usr/sbin/policy-rc.d ] || { printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d && chmod 755 /usr/sbin/policy-rc.d; }
    # A source that cannot be read matters only if a package is missing for it, and then the install fails.
    apt-get update -q || true
    apt-get install -qy -- "$@"
    echo "{$(installed | comm -13 $scratch/before - | sed '$!s/$/,/')}" >/var/log/apt/sandbatch.json
    echo "{\"apt\": $(cat /var/log/apt/sandbatch.json)}" >/workspace/out/result.json
}

