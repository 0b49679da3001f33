# For tests that run programs as people do in a plain container: under `standard`, and with no setting but more time.
# shellcheck disable=SC2154 # bats's `run` sets $output

# everywhere EXPECTED <SCRIPT: runs a bash script on runsc and on Docker, in a copy of the working folder. It must print
# just that, and nothing on stderr.
everywhere() {
    local script
    script=$(cat)
    need_daemon
    printf 'set -euo pipefail\n%s\n' "$script" >test.sh
    policy tested 'extends: standard'
    for TEST_RUNTIME in runsc docker; do
        job <<<'{command: [bash, test.sh], code: [.], limits: {timeout: 15m}}'
        assert_equal "$TEST_RUNTIME|$(last 'status, stderr')|$output" "$TEST_RUNTIME|succeeded||$1"
    done
}
