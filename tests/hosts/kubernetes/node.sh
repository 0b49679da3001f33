#!/bin/bash
# The first process in the test cluster's namespaces. kubernetes.sh starts it: node.sh STATE PROGRAMS
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
state=$1
PATH=$2:$PATH
ADDRESS=10.250.0.1
if [ $$ != 1 ]; then
    echo "only kubernetes.sh may start this" >&2
    exit 2
fi

# Every folder that the programs write to unasked becomes one of the cluster's own.
isolate_files() {
    local folder
    mount -t tmpfs tmpfs /run
    for folder in /var/lib /var/log; do
        mkdir -p "$state$folder"
        mount --bind "$state$folder" "$folder"
    done
    cp "$HERE"/*.{toml,yaml,conflist} "$HERE"/run*.sh "$state/admin.kubeconfig" /run
}

# The kubelet sets these for the whole machine unless they have its values already.
pretend_settings() {
    local setting
    for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        [ -f "/proc/sys/${setting%=*}" ] || continue
        echo "${setting#*=}" >"/run/${setting//\//-}"
        mount --bind "/run/${setting//\//-}" "/proc/sys/${setting%=*}"
    done
}

# Mounted anew, each hierarchy shows the cluster's cgroup as its root.
isolate_cgroups() {
    local mounts type folder options controllers
    mounts=$(awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" { print $3, $2, $4 }' /proc/mounts)
    while read -r type folder options; do
        umount "$folder"
        mount -t "$type" -o "$options" cgroup "$folder"
    done <<<"$mounts"
    if [ -f /sys/fs/cgroup/cgroup.controllers ]; then # v2 shares out only a cgroup that has no process
        mkdir /sys/fs/cgroup/node
        echo 1 >/sys/fs/cgroup/node/cgroup.procs
        controllers=$(sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers)
        echo "$controllers" >/sys/fs/cgroup/cgroup.subtree_control
    fi
}

make_network() {
    hostname node
    ip link set lo up
    ip link add node type veth peer name node-peer
    ip address add "$ADDRESS/24" dev node
    ip link set node up
    ip link set node-peer up
}

serve_api() {
    while :; do
        while [ -f "$state/api-stopped" ]; do sleep 0.1; done
        kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$ADDRESS" \
            --service-cluster-ip-range 10.251.0.0/24 --authorization-mode RBAC --token-auth-file "$state/tokens" \
            --tls-cert-file "$state/tls.crt" --tls-private-key-file "$state/tls.key" \
            --service-account-issuer test --service-account-key-file "$state/tls.crt" \
            --service-account-signing-key-file "$state/tls.key" --kubelet-preferred-address-types InternalIP &
        echo $! >"$state/api.pid"
        wait $! || sleep 0.1
    done
}

isolate_files
pretend_settings
isolate_cgroups
make_network
mount --make-rshared /
touch "$state/isolated"

etcd --data-dir /run/etcd --unsafe-no-fsync --log-level error &>"$state/etcd.log" &
serve_api &>"$state/api.log" &
containerd --config /run/containerd.toml &>"$state/containerd.log" &
for image in "$state"/*.image; do
    ctr --namespace k8s.io images import "$image"
    rm "$image"
done

export KUBECONFIG=/run/admin.kubeconfig
until kubectl get --raw /readyz &>/dev/null; do sleep 0.3; done
common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
kube-controller-manager "${common[@]}" --root-ca-file "$state/tls.crt" \
    --controllers serviceaccount,resourcequota,nodelifecycle,persistentvolume-binder,root-ca-cert-publisher \
    &>"$state/controllers.log" &
kube-scheduler "${common[@]}" &>"$state/scheduler.log" &
kubelet --kubeconfig "$KUBECONFIG" --config /run/kubelet.yaml --node-ip "$ADDRESS" &>"$state/kubelet.log" &
wait
