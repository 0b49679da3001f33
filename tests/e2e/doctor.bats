#!/usr/bin/env bats
# doctor passes sound sandboxes, and each of its probes fails one that was weakened on purpose.
# shellcheck disable=SC2016,SC2154 # the wrappers are quoted on purpose; bats's `run` sets $stderr

load helpers
load images

ALL="start dns connection interfaces folders capabilities memory pids disk time seccomp sharing root_capabilities root_connection root_disk root_pids root_memory"

setup() {
    need_daemon
    common_setup
}

teardown() {
    common_teardown
    # It stays for as long as any of its sandboxes does.
    [ ! -e "$SANDBATCH_HOME/doctor" ] || fail "doctor left its home"
}

doctor() { run --separate-stderr sb doctor --json "$@"; }

# checks RESULT [RUNTIME]: the checks with that result. Whether AppArmor is worth a warning depends on the host.
checks() {
    jq -r --arg result "$1" --arg runtime "${2-}" 'select(.result == $result and .check != "apparmor" and
        ($runtime == "" or .runtime == $runtime)) | .check' <<<"$output" | xargs
}

remedy() { jq -r --arg runtime "$1" --arg check "$2" 'select(.runtime == $runtime and .check == $check) | .remedy' <<<"$output"; }

assert_failed() {
    assert_status 1
    assert_equal "$(checks failed)" "$1"
    jq -se 'map(select(.result != "ok")) | all(.remedy | length > 20)' <<<"$output"
}

# weak_runsc SCRIPT: puts a script in front of runsc. In it, `edit FILTER` changes the bundle with jq.
weak_runsc() {
    cat >weak-runsc <<END
#!/bin/bash -e
bundle=\${*: -2:1} real=$(command -v "${SANDBATCH_RUNSC:-runsc}")
edit() { jq "\$1" "\$bundle/config.json" >"\$bundle/edited" && mv "\$bundle/edited" "\$bundle/config.json"; }
[ "\$1" != checkpoint ] || exec "\$real" "\$@" # doctor asks first what the build can do
$1
exec "\$real" "\$@"
END
    chmod +x weak-runsc
    export SANDBATCH_RUNSC=$PWD/weak-runsc
}

# weak_docker SCRIPT: the same in front of docker.
weak_docker() {
    mkdir bin
    printf '#!/bin/bash\nreal=%q\n%s\nexec "$real" "$@"\n' "$(command -v docker)" "$1" >bin/docker
    chmod +x bin/docker
    PATH=$PWD/bin:$PATH
}

@test "every probe passes on each runtime that is there, and the user's results and hook see nothing" {
    echo "on_finish: [touch, $PWD/hooked]" >"$SANDBATCH_HOME/config.yaml"
    doc_run security 's/$/ --json/'
    assert_equal "$(checks ok runsc)|$(checks ok docker)|$(checks ok docker/runsc)" "$ALL|${ALL/ sharing/}|${ALL/ sharing/}"
    assert_contains "$(jq -r 'select(.runtime == "runsc" and .check == "sharing") | .detail' <<<"$output")" "interpreter"
    assert_contains "$(remedy docker sharing)" "only for jobs that trust each other"
    assert_contains "$(remedy kubernetes start)" "--runtime kubernetes --image"
    assert_equal "$(sb ls --json)" ""
    [ ! -e hooked ]
}

@test "the probes need nothing of the image, and the table names what held" {
    mkdir -p empty/etc
    sb image import empty empty
    run --separate-stderr sb doctor --runtime runsc --image empty
    assert_status 0
    assert_equal "$(grep -cE '^runsc +[a-z]+ +ok ' <<<"$output")" 12
    grep -E '^runsc +memory +ok +cgroup v[12] +killed at its limit' <<<"$output"
}

# bats test_tags=slow
@test "dns, connection and interfaces fail when a sandbox shares doctor's network" {
    weak_runsc 'edit "del(.linux.namespaces[] | select(.type == \"network\"))"; set -- "${@/#--network=none/--network=host}"'
    run --separate-stderr unshare --net sh -ec 'ip link set lo up; ip link add one type veth peer name two
        ip link set one up; exec "$0" doctor --json --runtime runsc' "$SANDBATCH"
    assert_failed "dns connection interfaces"
}

# bats test_tags=slow
@test "folders, capabilities, memory and disk fail when runsc is given a lax bundle and cgroup" {
    weak_runsc '
edit ".root.readonly = false | .process.capabilities.bounding = [\"CAP_CHOWN\"]
    | (.mounts[] | select(.destination == \"/tmp\") | .options) -= [\"size=4194304\"]"
read -r cgroup <"$bundle/cgroups"
for file in "$cgroup"/memory.{max,memsw.limit_in_bytes,limit_in_bytes}; do [ ! -e "$file" ] || echo 1G >"$file"; done'
    doctor --runtime runsc
    assert_failed "folders capabilities memory disk sharing" # a guest that cannot protect itself does not start
}

# bats test_tags=slow
@test "pids and time fail when the channel is meddled with, and seccomp under a permissive profile" {
    weak_runsc "exec /usr/bin/python3 $ROOT/tests/e2e/programs/meddling_relay.py \"\$real\" \"\$@\""
    echo '{"defaultAction": "SCMP_ACT_ALLOW"}' >"$SANDBATCH_HOME/policies/all.json"
    policy lax "seccomp: all.json"
    doctor --runtime runsc --policy lax
    assert_failed "pids time seccomp"
}

# bats test_tags=slow
@test "folders, capabilities, pids and disk fail when Docker's flags are dropped" {
    weak_docker 'for word; do shift
case $word in --read-only | --cap-drop=* | --pids-limit=* | --shm-size=*) ;; *) set -- "$@" "$word" ;; esac; done'
    policy plain "oci_runtime: runc"
    doctor --runtime docker --policy plain
    assert_failed "folders capabilities pids disk"
}

@test "Docker's runsc runtime without --network=none is tried, and gets that remedy only if it fails for it" {
    policy gvisor 'oci_runtime: runsc'
    weak_docker 'case $1 in
run) echo "OCI runtime start failed: cannot run with network enabled in root network namespace" >&2; exit 125 ;;
info) "$real" "$@" | jq "del(.Runtimes.runsc.runtimeArgs)"; exit ;;
esac'
    doctor --runtime docker --policy gvisor
    assert_equal "$(checks failed docker/runsc)|$(checks warning docker/runsc)" "start|"
    assert_contains "$output" 'upgrade runsc to release 20240807.0'
}

@test "a runsc that has helper programs is warned of until gvisor-bin/ is beside it" {
    weak_runsc '[ "$1" != flags ] || exec echo "  -sidecar-release-enforcement-policy value"; exit 1'
    doctor --runtime runsc
    assert_contains "$output" gvisor-bin/
    mkdir gvisor-bin
    doctor --runtime runsc
    assert_lacks "$output" gvisor-bin/
}

@test "with no runtime at all each is missing, with its remedy, and the exit code is 3" {
    export SANDBATCH_RUNSC=$PWD/absent DOCKER_HOST=unix://$PWD/absent
    doctor
    assert_status 3
    assert_equal "$(checks missing)" "start start start"
    assert_contains "$(remedy docker start)" DOCKER_HOST
    run sb doctor --runtime runsc
    assert_contains "$output" "Remedy: correct it or unset it"
    run sb doctor --runtime runsc --csv
    assert_equal "${lines[0]%$'\r'}" "runtime,check,result,detail,mechanism,remedy"
}

@test "a runtime that is there and cannot start a job fails with its own words" {
    weak_runsc 'echo "broken on purpose" >&2; exit 1'
    doctor --runtime runsc
    assert_status 3
    assert_equal "$(checks failed)|$(checks ok)" "start|"
    assert_contains "$output" "broken on purpose"
}

@test "programs, policies, credentials and folders that a job would miss are warned of" {
    weak_runsc 'exit 1' # no probe is wanted here
    mkdir -p prefix/bin prefix/libexec here
    cp "$SANDBATCH" prefix/bin
    cp -r "$(dirname "$SANDBATCH")/../libexec/sandbatch" prefix/libexec
    rm prefix/libexec/sandbatch/sandbatch-serve
    touch "$SANDBATCH_HOME/policies/here.key"
    echo 'upstream_proxy: {url: "http://127.0.0.1:1", credential: {env: UNSET_LOGIN}}' >"$SANDBATCH_HOME/config.yaml"
    policy broken "limts: {}"
    policy needy "mounts: [$PWD/here, $PWD/gone]
fetch: {logins: {'http://127.0.0.1:1/a/': {file: here.key}, 'http://127.0.0.1:1/b/': {env: UNSET_GIT_LOGIN}}}
services: {a: {url: 'http://127.0.0.1:1', headers: {A: {file: here.key}, B: {file: gone.key}, C: {env: PATH}, D: text}}}"
    run --separate-stderr unshare --mount bash -ec 'for git in $(type -aP git); do mount --bind /dev/null "$git"; done
        exec prefix/bin/sandbatch doctor --json --runtime runsc'
    local warned
    warned=$(jq -r 'select(.runtime == "host") | "\(.result) \(.check) \(.detail)"' <<<"$output")
    assert_equal "${warned//$BATS_TEST_TMPDIR/}" 'warning programs /work/prefix/libexec/sandbatch/sandbatch-serve is missing
warning programs git is not installed, so `code: [{repo: ...}]` is refused
warning credentials config.yaml names UNSET_LOGIN, which is not set here
warning policies /home/policies/broken.yaml:1:1: unknown key "limts"
warning credentials the policy needy names /home/policies/gone.key: No such file or directory
warning credentials the policy needy names UNSET_GIT_LOGIN, which is not set here
warning folders the policy needy names /work/gone: No such file or directory'
}

@test "an unknown runtime or policy is bad usage" {
    run sb doctor --runtime gvisor
    assert_status 2
    assert_contains "$output" "choose runsc, docker or kubernetes"
    run sb doctor --policy absent
    assert_status 2
}

@test "Ctrl-C leaves nothing, and the next doctor sweeps up after a killed one" {
    weak_runsc "[ \$1 != flags ] || exit; echo \"\${*: -1}\" >$PWD/name; exec sleep 600"
    start "$SANDBATCH" doctor --runtime runsc
    eventually test -s name
    kill -INT "$PID"
    wait "$PID" && status=0 || status=$?
    assert_status 130
    assert_equal "$(find /sys/fs/cgroup "$SANDBATCH_HOME" -name "$(<name)" -o -name doctor)" ""

    rm name
    start "$SANDBATCH" doctor --runtime runsc
    eventually test -s name
    crash "$PID"
    [ -n "$(find /sys/fs/cgroup -name "$(<name)")" ]
    SANDBATCH_RUNSC=/bin/false doctor --runtime runsc
    assert_equal "$(find /sys/fs/cgroup -name "$(<name)")" ""
}
