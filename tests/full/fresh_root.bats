#!/usr/bin/env bats
# What a stranger does first, in minimal Debian 12 roots that have nothing installed. It tests the last commit, not the
# working tree. The later tests use the build and the package that the first one makes.

load ../e2e/helpers

fresh_root() { "$ROOT/tests/hosts/fresh_root.sh" "$@"; }

setup_file() {
    export SOURCE=$BATS_FILE_TMPDIR/source PACKAGED=$BATS_FILE_TMPDIR/packaged
    fresh_root make "$SOURCE"
    cp -a "$SOURCE" "$PACKAGED"
}

setup() { DELEGATED=(); }

teardown() {
    # This fails if a process or a cgroup was left in one.
    ((${#DELEGATED[@]} == 0)) || rmdir "${DELEGATED[@]}"
}

# Gives uid 1000 a cgroup, as systemd would, and lists in JOINED the folders to enter.
delegate() {
    local name=sandbatch-test-fresh-$$ controller top
    if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
        top=/sys/fs/cgroup/$name
        mkdir -p "$top/user"
        echo '+memory +pids +cpu' | tee /sys/fs/cgroup/cgroup.subtree_control >"$top/cgroup.subtree_control"
        JOINED=("$top/user") DELEGATED=("$top/user" "$top")
    else
        mapfile -t DELEGATED < <(for controller in memory pids cpu cpuacct; do
            top=/sys/fs/cgroup/$controller$(sed -nE "s/^[0-9]+:([^:]*,)?$controller(,[^:]*)?://p" /proc/self/cgroup)
            [ -d "$top" ] || top=/sys/fs/cgroup/$controller
            realpath "$top/$name"
        done | sort -u)
        mkdir "${DELEGATED[@]}"
        JOINED=("${DELEGATED[@]}")
    fi
    chown -R 1000 "${JOINED[@]}"
}

# as_alice SCRIPT: runs it in the packaged root, in the delegated cgroup if there is one.
as_alice() (
    for folder in "${JOINED[@]}"; do echo 0 >"$folder/cgroup.procs"; done
    fresh_root run "$PACKAGED" setpriv --reuid alice --regid alice --init-groups --reset-env bash -ec "cd; $1"
)

# follow_guides ROOT PREFIX: every one that is installed there, with the programs that they say they need.
follow_guides() {
    local guide
    fresh_root run "$1" apt-get -qq install -y --no-install-recommends python3-pip git npm curl jq g++ >/dev/null
    cp "$ROOT"/tests/e2e/{guide,guide_forge,examples_model}.py "$1/tmp"
    fresh_root run "$1" env -C /tmp bash -ec 'git config --global user.name test
        git config --global user.email test@localhost
        git init -q -b main app && echo first >app/app.txt && git -C app add . && git -C app commit -qm first
        git clone -q --bare app forge/team/app.git'
    for guide in "$1$2"/share/doc/sandbatch/docs/guides/*.md; do
        fresh_root run "$1" env -C /tmp "SANDBATCH_HOME=/var/lib/${guide##*/}" python3 guide.py "${guide#"$1"}"
    done
    assert_contains "$(cat "$1/tmp/scheduled-agent/reports/log-agent/latest/report.md")" "('/checkout', 3)"
    assert_contains "$(git -C "$1/tmp/nightly-fix/app.git" show first-try)" "+fixed on night 1"
}

@test "the quick start goes from a clone to a result, and the package builds there" {
    run -1 fresh_root run "$SOURCE" bash -c 'command -v gcc cmake git python3 runsc sudo'
    fresh_root clone "$SOURCE"
    run -0 fresh_root run "$SOURCE" examples/quickstart.sh
    assert_contains "$output" 'sales-report  succeeded'
    assert_contains "$output" '| Americas | 309.00 |'

    fresh_root run "$SOURCE" apt-get -qq install -y --no-install-recommends dpkg-dev file >/dev/null
    fresh_root run "$SOURCE" cmake --build build --target package
    cp "$SOURCE"/sandbatch/build/sandbatch_*.deb "$PACKAGED/tmp/sandbatch.deb"
}

@test "installed from the clone, which is then removed, it runs every guide" {
    fresh_root run "$SOURCE" cmake --install build >/dev/null
    rm -r "${SOURCE:?}/sandbatch"
    follow_guides "$SOURCE" /usr/local
}

@test "the package brings what it needs, and runs a job as root with no checkout" {
    fresh_root run "$PACKAGED" sh -c 'apt-get -qq update &&
        DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends /tmp/sandbatch.deb' >/dev/null
    run -0 fresh_root run "$PACKAGED" sandbatch run /usr/share/doc/sandbatch/examples/sales-report/job.yaml
    assert_contains "$output" '3 regions, 866.00 in all'
    run -0 fresh_root run "$PACKAGED" sandbatch doctor --runtime runsc
    assert_lacks "$output" "is missing"
    run -0 fresh_root run "$PACKAGED" /usr/libexec/sandbatch/sandbatch-serve --version # its libraries came too
}

@test "the package runs every guide" {
    follow_guides "$PACKAGED" /usr
}

@test "the package's files are stripped, and where Debian looks for them" {
    local file
    for file in etc/apparmor.d/sandbatch usr/lib/systemd/system/sandbatch{,-serve}@.service \
        usr/share/man/man1/sandbatch{,-serve,-token-add}.1.gz usr/share/sandbatch/python/sandbatch/py.typed \
        usr/share/{bash-completion/completions/sandbatch,zsh/vendor-completions/_sandbatch,doc/sandbatch/copyright}; do
        assert_equal "$(stat -c '%U %a' "$PACKAGED/$file")" "root 644"
    done
    for file in "$PACKAGED"/usr/bin/sandbatch "$PACKAGED"/usr/libexec/sandbatch/*; do
        assert_lacks "$(readelf --section-headers "$file")" .symtab
    done
}

@test "an ordinary user is told what to do without a cgroup, and then runs a job" {
    fresh_root run "$PACKAGED" useradd --create-home --uid 1000 alice
    run as_alice 'sandbatch run /usr/share/doc/sandbatch/examples/hello.yaml'
    assert_status 3
    assert_contains "$output" allow_rlimits_only
    run -0 as_alice 'echo "allow_rlimits_only: true" >.local/state/sandbatch/config.yaml
        sandbatch exec -- python3 -c "print(6 * 7)"
        rm .local/state/sandbatch/config.yaml'
    assert_contains "$output" 42
}

@test "an ordinary user with a cgroup runs a job with no setting" {
    delegate
    run -0 as_alice 'sandbatch run /usr/share/doc/sandbatch/examples/sales-report/job.yaml'
    assert_contains "$output" '3 regions, 866.00 in all'
}

@test "purging the package leaves only the users' results" {
    fresh_root run "$PACKAGED" dpkg --purge sandbatch
    assert_equal "$(find "$PACKAGED"/{usr,etc} -name '*sandbatch*')" ""
    [ -s "$PACKAGED/home/alice/.local/state/sandbatch/sandbatch.db" ]
}
