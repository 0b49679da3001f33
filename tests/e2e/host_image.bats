#!/usr/bin/env bats
# Programs outside /usr on the host image. tests/unit/host_settings_test.c has the rule for /etc.

load helpers
load images

setup() {
    common_setup
    TOOLS=$PWD/tools
    mkdir -p tools/bin
    printf '#!/bin/sh\necho "tool $(touch "$0.new" 2>/dev/null || echo read-only)"\n' >tools/bin/own-tool
    chmod -R a+rx tools
}

@test "a command that the host has elsewhere is named, and a policy's folder brings it in, read-only and on PATH" {
    local command
    for command in '[own-tool]' 'own-tool --now' '[env, own-tool]' "[$TOOLS/bin/own-tool]"; do
        PATH=$PATH:$TOOLS/bin job <<<"command: $command"
        assert_contains "$(last reason)" "the host has it as $TOOLS/bin/own-tool, which jobs get from a policy with"
    done
    policy tested "{extends: standard, languages: {own: {file: a.own, compile: [own-tool, a.own], run: [./a]}}}"
    PATH=$PATH:$TOOLS/bin job <<<"{language: own, script: x}"
    assert_contains "$(last reason)" "the host has it as $TOOLS/bin/own-tool"
    job <<<"command: [$TOOLS/bin/own-tool]" # a job cannot ask what other folders hold
    assert_lacks "$(last reason)" "the host has"

    need_daemon
    policy tested "host_image: {folders: [$TOOLS/]}"
    local runtime
    for runtime in runsc docker; do
        TEST_RUNTIME=$runtime run --separate-stderr sb_exec -- sh -c 'own-tool; ls "$0"; python3 -c "print(1)"' "$PWD"
        assert_equal "$output" $'tool read-only\ntools\n1'
    done
    run sb exec -- test -e "$TOOLS"
    assert_status 1
}

@test "a folder that jobs must not see, or cannot read, is refused with the reason" {
    mkdir -m 700 closed
    ln -s /etc settings
    local case
    for case in "folders: [/etc/ssh]|folder of the system" "folders: [$PWD/settings]|folder of the system" \
        "folders: [$BATS_TEST_TMPDIR]|would show jobs the home folder" "folders: [$PWD/closed]|every user may read" \
        "folders: [$PWD/missing]|No such file" "path: [$TOOLS/bin]|no folder that holds it" \
        "folders: [~/.pyenv]|whole path" "folders: [/opt/../etc]|whole path"; do
        policy tested "host_image: {${case%|*}}"
        run sb_exec -- echo ran
        assert_status 125
        assert_contains "$output" "${case#*|}"
    done
}

# in_furnished_host CMD...: runs it where this machine seems to have settings below /usr, a key and an authority.
in_furnished_host() {
    unshare --mount --propagation private bash -ec '
        mount --bind certs /etc/ssl/certs
        mount --bind -o ro settings /usr/local/etc
        exec "$@"' - "$@"
}

@test "settings below /usr, and what was added to /etc/ssl/certs, stay out unless the policy lets them in" {
    cp -a /etc/ssl/certs certs
    mkdir -m 755 settings
    echo SECRET | tee certs/server.key settings/npmrc >>certs/ca-certificates.crt
    chmod a+r certs/server.key settings/npmrc
    local look='grep -Rls SECRET /etc/ssl/certs /usr/local/etc | sort | xargs; ls -A /usr/etc 2>/dev/null
        openssl verify /usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt >/dev/null && echo verified
        python3 -c "import ssl; print(len(ssl.create_default_context().get_ca_certs()) > 100)"'
    run --separate-stderr in_furnished_host "$SANDBATCH" exec --policy tested -- sh -c "$look"
    assert_equal "$output" $'\nverified\nTrue'

    policy tested 'host_image: {folders: [/usr/local/etc], local_certificates: true}'
    run in_furnished_host "$SANDBATCH" exec --policy tested -- sh -c "$look"
    assert_equal "${lines[0]}" "/etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/server.key /usr/local/etc/npmrc"
}
