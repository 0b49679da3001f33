#!/bin/bash
# A private one-node cluster: etcd, the API server, the controller manager, the scheduler, a kubelet and containerd.
# Needs root. It has mount, network, process and cgroup namespaces of its own, and no route out of them.
#
#   kubernetes.sh start DIR        prints the lines that point a shell at it, and keeps them in DIR/env
#   kubernetes.sh stop DIR         ends it, and removes its pods, files and cgroups
#   kubernetes.sh stop-api DIR     kills the API server
#   kubernetes.sh start-api DIR    starts that again, and waits for it
#
# KUBECONFIG is then the worker's, under packaging/kubernetes/, and TEST_ADMIN_KUBECONFIG may do anything. The images
# are python:test and the guest of $SANDBATCH. Runtime classes: `gvisor` is runsc, and `unfiltered` is runc without the
# pod's seccomp profile.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
HOSTS=$(cd "$(dirname "$0")" && pwd)
ROOT=${HOSTS%/tests/hosts}
SANDBATCH=${SANDBATCH:-$ROOT/build-test/bin/sandbatch}
PROGRAMS=$(realpath -m "${TEST_CACHE:-$ROOT/build-test/cache}")/kubernetes

die() {
    echo "$*" >&2
    exit 1
}

install_programs() {
    [ ! -x "$PROGRAMS/bin/kube-apiserver" ] || return 0
    command -v micromamba >/dev/null ||
        die "the test cluster's programs come from conda-forge: put micromamba on PATH, or put etcd, kube-apiserver," \
            "kube-controller-manager, kube-scheduler, kubelet and kubectl in $PROGRAMS/bin"
    micromamba create --quiet --yes --prefix "$PROGRAMS" --channel conda-forge \
        'kubernetes-server=1.34' 'kubernetes-node=1.34' 'kubernetes-client=1.34' etcd >&2
}

make_images() {
    local kit=$ROOT/packaging/kubernetes version
    eval "$("$HOSTS/images.sh" start "$dir")"
    version=$("$SANDBATCH" --version)
    "$kit/guest-image.sh" "${SANDBATCH%/*}/../libexec/sandbatch/sandbatch-guest" \
        "localhost/sandbatch-guest:${version##* }" "$state/guest.image"
    # It is the pause image too.
    "$kit/image-archive.sh" "$TEST_PYTHON_TAR" docker.io/library/python:test \
        '{"Env":["PATH=/usr/bin:/bin","FROM_IMAGE=yes"],"Cmd":["sleep","infinity"]}' "$state/python.image"
    "$kit/image-archive.sh" "$TEST_PYTHON_TAR" docker.io/library/python:volume \
        '{"Env":["PATH=/usr/bin:/bin"],"Volumes":{"/var/tmp":{}}}' "$state/volume.image"
}

# account NAME GROUP: adds a token, and writes a kubeconfig with it.
account() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,$1,$1,$2" >>"$state/tokens"
    kubeconfig "$token" >"$state/$1.kubeconfig"
}

kubeconfig() {
    jq -n --arg ca "$state/tls.crt" --arg token "$1" '{
        apiVersion: "v1", kind: "Config", "current-context": "test",
        clusters: [{name: "test", cluster: {server: "https://127.0.0.1:6443", "certificate-authority": $ca}}],
        users: [{name: "test", user: {token: $token}}],
        contexts: [{name: "test", context: {cluster: "test", user: "test"}}]
    }'
}

make_credentials() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$state/tls.key" -out "$state/tls.crt" 2>/dev/null
    account admin system:masters
}

# The cluster's cgroups lie below one of its own in each hierarchy.
make_cgroups() {
    local name controllers path mount
    name=sandbatch-kubernetes-$(openssl rand -hex 4)
    if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
        echo "/sys/fs/cgroup/$name"
    else
        while IFS=: read -r _ controllers path; do
            mount=/sys/fs/cgroup/${controllers#name=}
            [ -n "$controllers" ] || mount=/sys/fs/cgroup/unified
            if [ -d "$mount" ]; then echo "$mount${path%/}/$name"; fi
        done </proc/self/cgroup
    fi >"$dir/cgroups"
    while read -r path; do
        mkdir "$path"
        if [[ $path == */cpuset/* ]]; then
            cat "$path/../cpuset.cpus" >"$path/cpuset.cpus"
            cat "$path/../cpuset.mems" >"$path/cpuset.mems"
        fi
    done <"$dir/cgroups"
}

launch() {
    # shellcheck disable=SC2016 # for the inner shell
    exec setsid unshare --mount --net --pid --uts --ipc --fork --kill-child --mount-proc \
        bash -ec 'while read -r path; do echo 0 >"$path/cgroup.procs"; done <"$0"; exec unshare --cgroup "$@"' \
        "$dir/cgroups" "$HOSTS/kubernetes/node.sh" "$state" "$PROGRAMS/bin"
}

running() { [ -f "$dir/pid" ] && grep -qsaF -- "$state" "/proc/$(<"$dir/pid")/cmdline"; }

admin() { "$state/bin/kubectl" --kubeconfig "$state/admin.kubeconfig" --request-timeout 10s "$@"; }

await() {
    local deadline=$((SECONDS + 180))
    until "$@" >/dev/null 2>&1; do
        if ! running || ((SECONDS > deadline)); then
            tail -n 15 "$state"/*.log >&2
            die "the test cluster never got to: $*"
        fi
        sleep 0.3
    done
}

node_takes_pods() {
    admin get node node --output json |
        jq -e '(.spec.taints | not) and any(.status.conditions[]; .type == "Ready" and .status == "True")'
}

add_runtime_class() {
    jq -n --arg name "$1" --arg handler "$2" \
        '{apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: {name: $name}, handler: $handler}' |
        admin create --filename - >/dev/null
}

start() {
    ! running || die "a cluster is running in $dir already"
    install_programs
    mkdir -p "$state/bin"
    trap stop EXIT
    make_images
    make_credentials
    make_cgroups
    launch </dev/null >"$state/node.log" 2>&1 3>&- &
    echo $! >"$dir/pid"
    # The API is on the cluster's own loopback, so kubectl goes there.
    printf '#!/bin/sh\nKUBECACHEDIR=%q exec nsenter --net=/proc/%d/ns/net %q "$@"\n' \
        "$state/cache" $! "$PROGRAMS/bin/kubectl" >"$state/bin/kubectl"
    chmod +x "$state/bin/kubectl"
    until [ -f "$state/isolated" ] || ! kill -0 $! 2>/dev/null; do sleep 0.05; done

    await admin get --raw /readyz
    admin apply --kustomize "$ROOT/packaging/kubernetes" >/dev/null
    add_runtime_class unfiltered unfiltered
    add_runtime_class gvisor runsc
    kubeconfig "$(admin create token sandbatch-worker --namespace sandbatch --duration 24h)" >"$state/worker.kubeconfig"
    await admin get serviceaccount default --namespace sandbatch
    await node_takes_pods
    trap - EXIT
    printf 'export PATH=%q KUBECONFIG=%q TEST_ADMIN_KUBECONFIG=%q TEST_CLUSTER=%q\n' \
        "$state/bin:$PATH" "$state/worker.kubeconfig" "$state/admin.kubeconfig" "$dir" | tee "$dir/env"
}

stop() {
    local path deadline=$((SECONDS + 60))
    # This ends the namespace's first process, and the kernel ends all the others.
    if running; then kill -KILL "$(<"$dir/pid")"; fi
    [ ! -f "$dir/cgroups" ] || while read -r path; do
        while [ -d "$path" ] && ! find "$path" -depth -type d -delete 2>/dev/null; do
            ((SECONDS < deadline)) || die "cannot remove the cgroup $path"
            sleep 0.1
        done
    done <"$dir/cgroups"
    rm -rf --one-file-system "$state" "$dir/cgroups" "$dir/pid" "$dir/env"
}

stop-api() {
    touch "$state/api-stopped"
    nsenter --pid="/proc/$(<"$dir/pid")/ns/pid_for_children" sh -c "kill -KILL $(<"$state/api.pid")"
}

start-api() {
    rm -f "$state/api-stopped"
    await admin get --raw /readyz
}

case ${1-}:$# in
start:2 | stop:2 | stop-api:2 | start-api:2)
    dir=$(realpath -m "$2")
    state=$dir/cluster
    "$1"
    ;;
*)
    echo "usage: $0 start|stop|stop-api|start-api DIR" >&2
    exit 2
    ;;
esac
