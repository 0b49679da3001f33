#!/usr/bin/env bats
# Jobs in pods on a real cluster, under the shipped RBAC and with Pod Security enforced. It enforces no NetworkPolicy.
# shellcheck disable=SC2016 # jobs' commands are quoted on purpose

load ../e2e/helpers
load ../e2e/start_modes
load ../e2e/gateway

export TEST_RUNTIME=kubernetes TEST_IMAGE=python:test
RUNC='runtime_class: none, accept_gaps: [noexec, pids]'

cluster() { "$ROOT/tests/hosts/kubernetes.sh" "$1" "$TEST_CLUSTER"; }

# A test cluster that the shell points at already is used, and left running.
setup_file() {
    make_site
    [ -z "${TEST_CLUSTER-}" ] || return 0
    local lines
    lines=$(TEST_CLUSTER=$BATS_FILE_TMPDIR/cluster cluster start)
    eval "$lines"
}

teardown_file() { TEST_CLUSTER=$BATS_FILE_TMPDIR/cluster cluster stop; }

setup() {
    common_setup
    configure "$RUNC"
}

teardown() {
    cluster start-api
    common_teardown
    local left
    left=$(pods)
    admin delete pods,resourcequotas --all >/dev/null
    assert_equal "$left" ""
}

configure() { echo "kubernetes: {$1}" >"$SANDBATCH_HOME/config.yaml"; }

admin() { kubectl --kubeconfig "$TEST_ADMIN_KUBECONFIG" --namespace sandbatch "$@"; }

pods() { admin get pods --output jsonpath='{.items[*].metadata.name}'; }

no_pods() { [ -z "$(pods)" ]; }

submit() { sb submit --runtime kubernetes --image "$TEST_IMAGE" --policy tested - >/dev/null; }

attempts() { sql "SELECT $1 FROM attempts WHERE job_id = (SELECT max(id) FROM results) ORDER BY attempt"; }

has_printed() { [ -n "$(sb logs "$1")" ]; }

# Starts a job that waits to be disturbed in its first attempt, and sets POD.
start_victim() {
    submit <<<'command: "echo started; [ $SANDBATCH_ATTEMPT != 1 ] || sleep 600"'
    start "$SANDBATCH" work --drain
    eventually has_printed "$(last id)"
    POD=$(pods)
}

# The job has no retries of its own, so it runs again only if it is not charged.
assert_new_attempt_after() {
    wait "$PID"
    assert_equal "$(attempts 'status, reason_code')" "error|$1"$'\nsucceeded|exited'
}

# first_attempt <MANIFEST: waits until an attempt has failed and the job is to run again, and then cancels it.
first_attempt() {
    submit
    local id
    id=$(last id)
    start "$SANDBATCH" work --drain
    eventually sql_is "SELECT count(*) FROM attempts WHERE job_id = $id AND attempt = 2" 1
    sb cancel "$id"
    wait "$PID"
    assert_equal "$(last status)" cancelled
    FIRST=$(attempts 'status, reason_code, reason' | head -n 1)
}

# conformance NAME SETTINGS
conformance() {
    echo "kubernetes: {$2}" >"$1.yaml"
    TEST_CONFIG=$PWD/$1.yaml "$BATS_ROOT/bin/bats" --tap "$ROOT/tests/e2e/conformance.bats" >"$1.log" 2>&1
}

@test "the conformance suite passes in gVisor with no gap, and on runc with two accepted" {
    # Side by side, as a pod's start is mostly waiting.
    start conformance gvisor ""
    local failed=
    conformance runc "$RUNC" || failed=1
    wait "$PID" || failed=1
    [ -z "$failed" ] || fail "$(grep -v '^ok' gvisor.log runc.log)"
}

@test "a missing class, a namespace without rights and an image outside the policy are refused at once" {
    local settings
    for settings in 'runtime_class: kata|kubernetes.runtime_class' 'namespace: default|rbac.yaml' \
        'context: other|kubernetes.context'; do
        configure "${settings%|*}"
        job <<<'command: [echo, ran]'
        assert_equal "$(last 'status, reason_code, attempts')" "error|start_failed|1"
        assert_contains "$(last reason)" "${settings#*|}"
    done
    configure "$RUNC"
    TEST_IMAGE=host job <<<'command: [echo, ran]'
    assert_contains "$(last 'reason_code, attempts, reason')" 'image_unavailable|1|the image "host"'
    TEST_IMAGE=localhost/other job <<<'command: [echo, ran]'
    assert_contains "$(last 'reason_code, attempts, reason')" 'image_unavailable|1|policy "tested" may not pull'
}

@test "an image's writable VOLUME is a gap in disk, so the job is refused" {
    TEST_IMAGE=python:volume job <<<'command: "echo ran >/var/tmp/x && echo wrote"'
    assert_equal "$(last 'status, stdout')" "error|"
    assert_contains "$(last reason)" "adding [disk] to kubernetes.accept_gaps"
}

@test "a gap that is not accepted refuses the job, and one that is stays out of enforced" {
    configure 'runtime_class: none, accept_gaps: [noexec]'
    job <<<'command: [echo, ran]'
    assert_equal "$(last 'status, attempts, stdout')" "error|1|"
    assert_contains "$(last reason)" "adding [pids] to kubernetes.accept_gaps"
    configure "$RUNC"
    job <<<'command: "echo $FROM_IMAGE; env | grep -c KUBERNETES; ls /var/run/secrets /.sandbatch/closed 2>&1 | cut -d: -f3"'
    assert_equal "$output" $'yes\n0\n No such file or directory\n Permission denied'
    assert_equal "$(attempts "enforced ->> 'pids', enforced ->> 'noexec', enforced ->> 'execve'")" "||Landlock"
    [[ $(last image_digest) == sha256:* ]]
}

@test "where a runtime allows namespaces, the guest holds every control on Linux too" {
    configure 'runtime_class: unfiltered'
    job <<'END'
command: |
  cp /bin/true program; /lib*/ld-linux*.so.? ./program 2>/dev/null || echo "not even through the loader"
  grep -c : /proc/net/dev
  for n in 1 2 3 4 5 6 7 8 9; do sleep 600 & done
limits: {pids: 8}
END
    assert_equal "$output" $'not even through the loader\n1'
    assert_contains "$(last stderr)" "Cannot fork"
}

@test "with IP sockets a job reaches loopback and the gateway, and not the node that a plain pod reaches" {
    cp "$ROOT/tests/full/programs/pod_network.py" .
    run admin --namespace default run --rm --stdin --quiet --restart Never --image "$TEST_IMAGE" plain -- \
        python3 - <pod_network.py
    assert_contains "$output" "node: reached"

    serve WEB 127.0.0.2
    policy tested "{extends: standard, network: {allow: ['*:*'], private: [127.0.0.0/8]}}"
    local settings
    for settings in "$RUNC" 'runtime_class: unfiltered' 'runtime_class: gvisor'; do
        configure "$settings"
        job <<<"{command: [python3, pod_network.py, 'http://$WEB/hello'], code: [pod_network.py], network: {allow: ['$WEB']}}"
        assert_equal "$output" $'loopback: reached\nnode: closed\nnode, unbound: closed\nnode, by UDP: closed\ngateway: hello'
    done
}

@test "what a job prints does not reach the node's logs in the clear" {
    submit <<<'command: "yes confidential | head -n 10000; sleep 600"'
    start "$SANDBATCH" work --drain
    eventually has_printed 1
    logged() { admin logs "$(pods)" --container job >logged && [ "$(wc -c <logged)" -gt 10000 ]; }
    eventually logged
    run grep -ac confidential logged
    assert_equal "$output" 0
    sb cancel 1
    wait "$PID"
    assert_equal "$(last status)" cancelled
}

@test "a warm pod serves a job, and a kept one serves several steps" {
    configure ""
    TEST_START_MODE=warm conform <<<'script: print(6 * 7)'
    assert_equal "$(result stdout)" 42
    stop "$WORKER"
    local id
    id=$(sb sandbox open --runtime kubernetes --image "$TEST_IMAGE")
    sb sandbox exec "$id" -- sh -c 'echo kept >file'
    run --separate-stderr sb sandbox exec "$id" -- cat file
    sb sandbox close "$id"
    assert_equal "$output" kept
}

@test "doctor passes a gVisor cluster, and names what is missing from another" {
    configure ""
    run --separate-stderr sb doctor --runtime kubernetes --image "$TEST_IMAGE"
    assert_status 0
    assert_contains "$output" gVisor
    configure "runtime_class: kata"
    run sb doctor --runtime kubernetes --image "$TEST_IMAGE"
    [ "$status" != 0 ]
    assert_contains "$output" kubernetes.runtime_class
}

@test "a pod that no node takes is unschedulable, and is tried again" {
    configure "$RUNC, node_selector: {pool: none}, start_timeout: 2s"
    first_attempt <<<'command: [echo, ran]'
    assert_contains "$FIRST" "error|unschedulable|"
    assert_contains "$FIRST" "didn't match Pod's node affinity/selector"
}

@test "an image that cannot be pulled is named, and is tried again" {
    policy tested '{extends: strict, images: ["localhost:1/*"]}'
    TEST_IMAGE=localhost:1/missing first_attempt <<<'command: [echo, ran]'
    assert_contains "$FIRST" 'error|image_unavailable|the node cannot pull the image "localhost:1/missing:latest"'
}

@test "a full quota is waited for, and named when it stays full" {
    admin create quota small --hard pods=0
    quota_is_counted() { [ "$(admin get quota small --output jsonpath='{.status.used.pods}')" = 0 ]; }
    eventually quota_is_counted
    configure "$RUNC, start_timeout: 1s"
    first_attempt <<<'command: [echo, ran]'
    assert_contains "$FIRST" "error|quota_exceeded|"

    configure "$RUNC"
    submit <<<'command: [echo, ran]'
    start "$SANDBATCH" work --drain 2>said
    eventually grep -q "exceeded quota" said
    admin delete quota small
    wait "$PID"
    assert_equal "$(attempts status)" succeeded
}

@test "an evicted pod's job runs again, uncharged" {
    start_victim
    jq -n --arg name "$POD" '{apiVersion: "policy/v1", kind: "Eviction", metadata: {name: $name}}' |
        admin create --raw "/api/v1/namespaces/sandbatch/pods/$POD/eviction" --filename -
    assert_new_attempt_after evicted
}

@test "a deleted pod's job runs again, uncharged" {
    start_victim
    admin delete pod "$POD" --force
    assert_new_attempt_after sandbox_removed
}

@test "a job that an outage of the API cut off runs again, uncharged" {
    start_victim
    cluster stop-api
    cluster start-api
    assert_new_attempt_after runtime_unreachable
}

@test "a job waits out an outage of the API, for up to outage_timeout, and doctor does not" {
    cluster stop-api
    run sb doctor --runtime kubernetes --image "$TEST_IMAGE"
    assert_contains "$output" "API does not answer"
    configure "$RUNC, outage_timeout: 1s"
    first_attempt <<<'command: [echo, ran]'
    assert_contains "$FIRST" "error|runtime_unreachable|"

    configure "$RUNC"
    submit <<<'command: [echo, ran]'
    start "$SANDBATCH" work --drain 2>said
    outlasted_a_restart() { [ "$(grep -c 'waits: ' said)" -ge 2 ]; }
    eventually outlasted_a_restart
    cluster start-api
    wait "$PID"
    assert_equal "$(last 'status, reason')" "succeeded|exited with code 0"
    assert_equal "$(attempts status | head -n 1)" succeeded
}

@test "a kuberc that makes delete interactive leaves no pod" {
    mkdir .kube
    cat >.kube/kuberc <<'END'
apiVersion: kubectl.config.k8s.io/v1beta1
kind: Preference
defaults: [{command: delete, options: [{name: interactive, default: "true"}]}]
END
    HOME=$PWD run kubectl delete --raw /api/v1/namespaces/sandbatch/pods/none
    assert_contains "$output" --interactive
    HOME=$PWD job <<<'command: [echo, ran]'
    assert_equal "$(last 'status, attempts')|$(pods)" "succeeded|1|"
}

@test "in a kept gVisor pod, a step that fails leaves it open, and one that runs out of memory is oom" {
    configure ""
    local id
    id=$(sb sandbox open --runtime kubernetes --image "$TEST_IMAGE" --memory 192M)
    run -1 sb sandbox exec "$id" -- python3 -c 'held = b"x" * (32 << 20); raise SystemExit(1)'
    assert_equal "$(last status)" failed
    run sb sandbox exec "$id" -- python3 -c $'held = []\nwhile True: held.append(b"x" * (8 << 20))'
    assert_equal "$(last 'status, reason_code')" "oom|memory_limit"
    sb sandbox close "$id" || true
    eventually no_pods
}

@test "a worker sweeps its own store's orphans, and no others" {
    start_victim
    local spec
    spec=$(admin get pod "$POD" --output json |
        jq '{apiVersion, kind, metadata: {labels: .metadata.labels}, spec: (.spec | del(.nodeName) | .nodeSelector = {a: "b"})}')
    crash "$PID"
    copy() { jq --arg name "$1" ".metadata.name = \$name | .metadata.labels += $2" <<<"$spec" | admin create --filename -; }
    copy ours-without-a-folder '{}'
    copy of-a-restored-copy '{"sandbatch/home": "other"}'
    copy of-another-store '{"sandbatch/store": "other"}'
    sb work --drain
    assert_equal "$(attempts status)" $'interrupted\nsucceeded'
    assert_equal "$(pods)" "of-a-restored-copy of-another-store"
    admin delete pods --all
}

@test "killing the worker, deleting a pod and restarting the API in a 40-job run lose no job and leave no pod" {
    submit <<<"{command: 'echo \$MATRIX_N; sleep 1', limits: {cpus: 0.2}, matrix: {n: [$(seq -s, 40)]}}"
    done_at_least() { [ "$(sql "SELECT count(*) FROM results WHERE status = 'succeeded'")" -ge "$1" ]; }
    export EVENTUALLY_SECONDS=180
    start "$SANDBATCH" work --drain --jobs 8
    eventually done_at_least 4
    crash "$PID"
    start "$SANDBATCH" work --drain --jobs 8
    eventually done_at_least 12
    # The newest has not finished yet.
    admin delete --wait=false "$(admin get pods --sort-by .metadata.creationTimestamp --output name | tail -n 1)"
    eventually done_at_least 22
    cluster stop-api
    cluster start-api
    wait "$PID"
    assert_equal "$(sql "SELECT status, reason_code, reason FROM results WHERE status != 'succeeded'")" ""
    assert_equal "$(sql "SELECT count(*) FROM results WHERE status = 'succeeded' AND trim(stdout, char(10)) = params ->> 'n'")" 40
    assert_equal "$(sql "SELECT count(*) FROM attempts WHERE status = 'succeeded'")" 40
    assert_equal "$(sql "SELECT DISTINCT status FROM attempts ORDER BY 1")" $'error\ninterrupted\nsucceeded'
    no_pods
}

@test "a pod is sent its set-up, and cannot change it" {
    for class in "$RUNC" 'runtime_class: gvisor'; do
        configure "$class"
        job <<'END'
command: greet; cat /node_modules/a; python3 -v -c 'import made' 2>&1 | grep -c 'made.* matches'; touch /setup/x || echo refused
setup:
  run: |
    cd $SANDBATCH_SETUP; mkdir bin python node_modules
    cp /bin/uname bin/real; ln -s real bin/greet; echo module >node_modules/a; echo N = 1 >python/made.py
END
        assert_equal "$(xargs <<<"$output")" "Linux module 1 refused"
    done
    assert_equal "$(sql 'SELECT jobs FROM setups')" 2
}

@test "a mount comes from the volume claim that the policy names, read-only, beside other inputs" {
    mkdir -p shared/data
    echo 7 >shared/data/.n
    echo 8 >shared/one
    chmod -R a+rwX shared
    admin apply -f - <<END
{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: PersistentVolume, metadata: {name: shared},
   spec: {capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], hostPath: {path: "$PWD/shared"}}},
  {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: datasets},
   spec: {volumeName: shared, accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Gi}}}}]}
END
    local settings manifest='inputs: [{path: shared/data, as: data, mount: true}, {path: shared/one, as: one, mount: true}, {text: "9", as: t}]
command: cat in/data/.n in/one in/t; touch in/data/new 2>/dev/null && echo " written"; true'
    policy tested "mounts: [$PWD/shared]"
    job <<<"$manifest"
    assert_status 2
    assert_contains "$stderr" volume_claims
    policy tested "mounts: [$PWD/shared]"$'\n'"volume_claims: {$PWD/shared: datasets}"
    for settings in "$RUNC" "runtime_class: gvisor"; do
        configure "$settings"
        job <<<"$manifest"
        assert_status 0
        assert_equal "$output" $'7\n8\n9'
    done
}

@test "root and a workdir work under gVisor where Pod Security allows them, and are refused with the remedy elsewhere" {
    policy tested 'extends: standard'
    run sb_exec --user root -- true
    assert_contains "$output" "need gVisor"
    configure ''
    run sb_exec --user root -- true
    assert_contains "$output" "pod-security.kubernetes.io/enforce=privileged"

    admin label namespace sandbatch --overwrite pod-security.kubernetes.io/enforce=privileged
    run sb_exec --user root --workdir /app --disk 4M -- sh -c 'echo $(id -u) $PWD; echo >/usr/new; chown 5 /usr/new
        head -c 3M /dev/zero >/one && echo one; head -c 3M /dev/zero >/tmp/two && echo two'
    local as_root
    as_root=$(last 'cause, stdout' | xargs)
    run sb_exec --workdir /app -- sh -c 'echo $(id -u) $PWD; echo >new && echo written; echo >/new || echo refused'
    admin label namespace sandbatch --overwrite pod-security.kubernetes.io/enforce=restricted
    assert_equal "$as_root" "disk|0 /app one"
    assert_equal "$(last stdout | xargs)" "1000 /app written refused"
}
