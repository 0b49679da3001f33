# Installs what is missing on Debian or Ubuntu. Sourced by examples/quickstart.sh and tests/run.sh.

say() { printf '\n==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "this needs root and there is no sudo; run it as root"
    fi
}

apt_update() {
    [ -z "${APT_UPDATED-}" ] && command -v apt-get >/dev/null || return 0
    as_root apt-get -qq update </dev/null || say "apt-get update failed; trying the package lists that are there"
    APT_UPDATED=1
}

apt_install() {
    command -v apt-get >/dev/null || die "this installs with apt-get; elsewhere, install these by hand: $*"
    apt_update
    # CI's machine is thrown away, so there dpkg need not wait for the disk.
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install -y \
        ${CI:+-o DPkg::Options::=--force-unsafe-io} --no-install-recommends "$@" >/dev/null
}

is_installed() { [[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# install_listed FILE...: each line is PACKAGE, "PACKAGE unless PROGRAM" or "PACKAGE or OTHER".
install_listed() {
    local package word other missing=()
    while read -r package word other; do
        [[ -z $package || $package == \#* ]] && continue
        is_installed "$package" && continue
        [ "$word" = unless ] && PATH=$PATH:/usr/sbin command -v "$other" >/dev/null && continue
        if [ "$word" = or ]; then
            is_installed "$other" && continue
            apt_update
            apt-cache show "$package" 2>/dev/null | grep '^Package:' >/dev/null || package=$other
        fi
        missing+=("$package")
    done < <(sort -u "$@")
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    apt_install "${missing[@]}"
}

os_release() {
    # shellcheck disable=SC1091
    (. /etc/os-release && echo "${!1-}")
}

# Prints the address of the mirror that this machine's own release comes from, or nothing.
apt_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $(os_release VERSION_CODENAME)" | sed -n 1p
}

# download_package NAME SUITE FOLDER: fetches a Debian suite's package as NAME.deb, from the mirror that this machine uses.
# It reads a package list of its own, so the machine's apt sources stay as they are.
download_package() {
    local name=$1 suite=$2 folder=$3 mirror options
    mirror=$(apt_mirror)
    [ "$(os_release ID)" = debian ] && [ -n "$mirror" ] || return 1
    mkdir -p "$folder/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$folder/sources.list"
    options=(-qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=/nonexistent
        -o "Dir::State::Lists=$folder/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none)
    apt-get "${options[@]}" update && (cd "$folder" && apt-get "${options[@]}" download "$name/$suite") &&
        mv "$folder/$name"_*.deb "$folder/$name.deb" && rm -r "$folder/lists"
}

# Keeps a runsc that is already there. Debian 12's own is from 2022, and much slower than the one in its backports.
install_runsc() {
    command -v "${SANDBATCH_RUNSC:-runsc}" >/dev/null && return
    say "Installing runsc"
    local folder package=runsc
    folder=$(mktemp -d)
    chmod 755 "$folder"
    if [ "$(os_release VERSION_CODENAME)" = bookworm ] && download_package runsc bookworm-backports "$folder"; then
        package=$folder/runsc.deb
    fi
    apt_install "$package" || { gvisor_instructions >&2 && die "cannot install runsc; get gVisor's own, and run this again"; }
    rm -r "$folder"
}

# Printed and not run, as trusting another repository is for the machine's owner to decide.
gvisor_instructions() {
    cat <<'END'

Where a distribution has no runsc, as Ubuntu 22.04 has none, gVisor's makers have a repository of their own
(https://gvisor.dev/docs/user_guide/install/). As root:

    apt-get install ca-certificates curl
    curl -fsSL https://gvisor.dev/archive.key -o /usr/share/keyrings/gvisor.asc
    echo 'deb [signed-by=/usr/share/keyrings/gvisor.asc] https://storage.googleapis.com/gvisor/releases release main' \
        >/etc/apt/sources.list.d/gvisor.list
    apt-get update && apt-get install runsc

END
}

# From Debian 13 on, docker.io is only the daemon.
install_docker_command() { command -v docker >/dev/null || apt_install docker-cli; }
