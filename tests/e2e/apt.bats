#!/usr/bin/env bats
# setup.apt, with real apt and dpkg, a repository on loopback, and the Debian root $TEST_APT_TAR.

load helpers
load gateway
load apt_repository

setup() {
    common_setup
    serve_repository
}

USE='sb-alias; sb-base; cat /var/lib/sb-tool/state; id -u; echo "${http_proxy-offline}"; touch /usr/bin/x || echo refused'
USED="sb-tool 1:2.1~rc-3 sb-base 1.0 configured by 0 1000 offline refused"

@test "on the host image packages install once from the policy's sources, and the host is unchanged" {
    policy tested "setup: {apt_sources: ['$SOURCE'], private: [127.0.0.2], root: true}"
    deb sb-local 3
    for _ in 1 2; do
        job <<<"{command: 'sb-local; python3 -c \"print(6)\"; $USE', setup: {apt: [sb-tool, ./sb-local.deb]}}"
        assert_equal "$(xargs <<<"$output")" "sb-local 3 6 $USED"
    done
    assert_equal "$(sql 'SELECT packages FROM setups' | jq -cS .)" \
        '{"apt":{"sb-base":"1.0","sb-local":"3","sb-tool":"1:2.1~rc-3"}}'
    [ ! -e /usr/bin/sb-tool ]
    job <<<'command: sb-tool'
    assert_equal "$(last exit_code)" 127
}

# bats test_tags=slow
@test "a Debian image installs from its own sources, and the rest of the set-up and root jobs see the packages" {
    import_debian
    export TEST_IMAGE=debian:12
    job <<<"{command: 'cat /setup/made; $USE', setup: {apt: sb-tool, run: 'sb-base >/setup/made'}}"
    assert_equal "$(xargs <<<"$output")" "sb-base 1.0 $USED"
    assert_equal "$(sql 'SELECT packages FROM job_setups WHERE job_id = 3' | jq -r '.apt["sb-base"]')" 1.0
    job <<<"{command: 'stat -c %U /var/lib/sb-tool/state', user: root, setup: {apt: sb-tool}}"
    assert_equal "$output|$(sql 'SELECT count(*) FROM setups')" "sb-daemon|2"
    job <<<"{command: 'true', setup: {apt: no-such-package}}"
    assert_contains "$(last 'reason_code, reason')" "setup_failed|"
    assert_contains "$(last reason)" "Unable to locate package no-such-package"
}

# bats test_tags=slow
@test "a kept sandbox and a root job have the packages on the host image" {
    policy tested $'extends: standard\nroot: true\nsetup: {allow: []}'
    deb sb-local 3
    id=$(sb sandbox open --runtime "$TEST_RUNTIME" --policy tested --apt ./sb-local.deb)
    run --separate-stderr sb sandbox exec "$id" -- sb-local
    sb sandbox close "$id"
    assert_equal "$output" "sb-local 3"
    run -0 --separate-stderr sb_exec --user root --apt ./sb-local.deb -- sh -c 'cd /usr/bin; cp sb-local copy; ./copy'
    assert_equal "$output" "sb-local 3"
}

# bats test_tags=slow
@test "a root job on the host image can use apt by itself" {
    policy tested $'extends: standard\nroot: true\nnetwork: {private: [127.0.0.2]}'
    run -0 --separate-stderr sb_exec --user root --disk 1G --memory 1G --timeout 5m --network "$REPOSITORY" -- sh -ec \
        "rm -rf /etc/apt/sources.list.d/*; echo '$SOURCE' >/etc/apt/sources.list
        { apt-get update && apt-get install -y sb-tool; } >&2; sb-alias"
    assert_equal "$output" "sb-tool 1:2.1~rc-3"
}

@test "what cannot be installed is refused before any job exists" {
    run -125 sb exec --apt ffmpeg -- true
    assert_contains "$output" 'policy "strict" gives a set-up only local files, and "ffmpeg" comes from a repository'
    run -125 sb exec --policy standard --apt 'curl jq' -- true
    assert_contains "$output" "list the packages, as in [curl, jq]"
    run -125 sb exec --policy standard --apt=-oDebug::x=1 -- true
    assert_contains "$output" "is not a Debian package"
    policy tested 'setup: {root: false}'
    run -125 sb_exec --apt ffmpeg -- true
    assert_contains "$output" '`setup: {root: false}`'
    policy tested "setup: {apt_sources: 'deb http://me:secret@$REPOSITORY/ ./'}"
    run -125 sb_exec --apt ffmpeg -- true
    assert_contains "$output" "has a login in a URL"
}
