#!/bin/bash
# Lets containerd's runc shim drive runsc, as Debian has no gVisor shim. For a container that joins a pod's sandbox, runsc
# takes the stdio of `start`, not of `create`, and there is no process on the host for the shim to wait for. So `create`
# leaves one behind that keeps the stdio, starts the container when told to, and ends as it does.
set -euo pipefail
flags=()
while [[ $1 == --* ]]; do
    flags+=("$1" "$2")
    shift 2
done
# On a new kernel, runsc takes every network namespace for the root one, and will start only without its interfaces.
runsc=("${SANDBATCH_RUNSC:-runsc}" --network=none "${flags[@]}")
id=${!#}
turn=/run/runsc-turn-$id

option() { printf '%s\n' "${@:2}" | grep -x -A1 -- "$1" | tail -n 1; }

stand_in() {
    read -r <"$turn.go"
    "${runsc[@]}" start "$id" || true
    echo >"$turn.done"
    exit "$("${runsc[@]}" wait "$id" 2>/dev/null | jq .exitStatus | grep . || echo 137)"
}

# The shim looks for memory kills in the cgroup of the process that it waits for.
join_memory_cgroup_of() {
    local path
    if path=$(grep -oP '^\d+:memory:\K.*' "/proc/$1/cgroup"); then
        echo "$2" >"/sys/fs/cgroup/memory$path/cgroup.procs"
    else
        echo "$2" >"/sys/fs/cgroup$(grep -oP '^0::\K.*' "/proc/$1/cgroup")/cgroup.procs"
    fi
}

if [ "$1" = create ] && grep -q '"io.kubernetes.cri.container-type":"container"' "$(option --bundle "$@")/config.json"; then
    pid_file=$(option --pid-file "$@")
    "${runsc[@]}" "$@"
    mkfifo "$turn".{go,done}
    stand_in <&0 &
    join_memory_cgroup_of "$(<"$pid_file")" $!
    printf %s $! >"$pid_file"
elif [ "$1" = start ] && [ -p "$turn.go" ]; then
    echo >"$turn.go"
    read -r <"$turn.done"
    rm "$turn".{go,done}
elif [ "$1" = kill ]; then
    # The shim knows only runc's words for a container that has ended already.
    "${runsc[@]}" "$@" 2>&1 | sed -E 's/sandbox is not running|in state stopped/container not running/'
else
    exec "${runsc[@]}" "$@"
fi
