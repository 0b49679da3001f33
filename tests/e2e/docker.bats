#!/usr/bin/env bats
# What is particular to the docker runtime. conformance.bats has what all runtimes share.
# shellcheck disable=SC2016,SC2154 # jobs' commands are quoted on purpose; bats's `run` sets $stderr

load helpers
load images

setup() {
    [ -n "${TEST_PODMAN-}" ] || need_daemon
    common_setup
    export TEST_RUNTIME=docker
}

teardown() {
    common_teardown
    if [ -d own ]; then "$ROOT/tests/hosts/docker.sh" stop own; else eventually no_container; fi
}

containers() { docker ps --all --quiet --filter "label=sandbatch.store=$(sql 'SELECT id FROM store_identity')"; }
no_container() { [ ! -s "$SANDBATCH_HOME/sandbatch.db" ] || [ -z "$(containers)" ]; }
own_daemon() { eval "$("$ROOT/tests/hosts/docker.sh" start own)"; }
enforced() { sql "SELECT json_extract(enforced, '$.$1') FROM attempts ORDER BY job_id DESC, attempt DESC LIMIT 1"; }

# sleeper: starts a job, and waits until it runs. Its second attempt ends at once.
sleeper() {
    start "$SANDBATCH" exec --runtime docker --policy tested -- \
        sh -c 'echo started; [ "$SANDBATCH_ATTEMPT" != 1 ] || sleep 600' >out 2>err
    eventually grep -q started out
}

# through SCRIPT: puts a docker command in front of the real one. It logs each call, and runs SCRIPT in its place.
through() {
    mkdir -p bin
    printf '#!/bin/bash\nreal=%q\necho "$1" >>%q\n%s\nexec "$real" "$@"\n' "$(PATH=${PATH#"$PWD/bin:"} command -v docker)" \
        "$PWD/calls" "${1-}" >bin/docker
    chmod +x bin/docker
    PATH=$PWD/bin:${PATH#"$PWD/bin:"}
}

# daemon_says FILTER: changes the daemon's account of itself with jq.
daemon_says() { through "if [ \$1 = info ]; then \$real \"\$@\" | jq $(printf %q "$1"); exit; fi"; }

@test "the manual's example runs" {
    doc_run docker
    assert_equal "$output $(last runtime)" "hello docker"
}

@test "the container has every wall, and no mount but the guest, /usr and its own size, all read-only" {
    sleeper
    run docker container inspect "$(containers)"
    assert_equal "$(jq -c '.[0] | [.Config.User, (.HostConfig | .NetworkMode, .ReadonlyRootfs, .CapDrop, .SecurityOpt[0],
        .Memory, .MemorySwap, .NanoCpus, .PidsLimit, .LogConfig.Type, .Privileged)]' <<<"$output")" \
        '["1000:1000","none",true,["ALL"],"no-new-privileges:true",536870912,536870912,1000000000,65,"none",false]'
    assert_equal "$(jq -c '[.[0].Mounts[] | [.Destination, .RW]] | sort' <<<"$output")" \
        '[["/.sandbatch",false],["/proc/meminfo",false],["/sys/devices/system/cpu/online",false],["/usr",false]]'
}

@test "oci_runtime chooses the kernel, and enforced says what held" {
    sb_exec -- true
    assert_equal "$(enforced kernel)" "the host's, in namespaces (runc)"
    assert_contains "$(enforced pids)" cgroup
    assert_equal "$(last 'peak_memory_bytes > 0')" 1
    TEST_POLICY='oci_runtime: runsc' policy tested 'extends: strict'
    run sb_exec -- uname -r
    assert_equal "$(enforced kernel) $(enforced pids)" "gVisor RLIMIT_NPROC"
    assert_lacks "$output" "$(uname -r)"
}

@test "a runtime that is not registered is refused by name" {
    policy tested $'extends: strict\noci_runtime: kata'
    run sb_exec -- echo ran
    assert_status 125
    assert_contains "$output" 'has no runtime "kata"'
    assert_equal "$(last 'status, attempts')" "error|1"
}

# bats test_tags=slow
@test "gVisor under a name that says nothing is known by what a container sees, and asked for once" {
    through 'if [ $1 = info ]; then $real "$@" | jq ".Runtimes.sealed = {} | .Runtimes.\"runsc-like\" = {}"; exit; fi
        set -- "${@/#--runtime=sealed/--runtime=runsc}"; set -- "${@/#--runtime=runsc-like/--runtime=runc}"'
    TEST_POLICY='oci_runtime: sealed' policy tested 'extends: strict'
    job <<<'{command: "true", limits: {pids: 8}}'
    assert_equal "$(last status)|$(enforced kernel)|$(enforced pids)" "succeeded|gVisor|RLIMIT_NPROC"
    rm calls
    sb_exec -- true
    assert_equal "$(cat calls)" run
    TEST_POLICY='oci_runtime: runsc-like' policy tested 'extends: strict'
    sb_exec -- true
    assert_equal "$(enforced kernel)" "the host's, in namespaces (runsc-like)"
}

# bats test_tags=shims
@test "a containerd shim needs no registering, from Docker 23 on" {
    TEST_POLICY='oci_runtime: io.containerd.sealed.v1' policy tested 'extends: strict'
    if [[ $(docker version --format '{{.Server.Version}}') == 20.* ]]; then
        run sb_exec -- true
        assert_contains "$output" 'before version 23, Docker takes only a runtime that is registered'
        return
    fi
    mkdir shims
    ln -s "$(command -v containerd-shim-runc-v2)" shims/containerd-shim-sealed-v1
    PATH=$PWD/shims:$PATH own_daemon
    sb_exec -- true
    assert_equal "$(enforced kernel)" "the host's, in namespaces (io.containerd.sealed.v1)"
}

# bats test_tags=any-engine
@test "an image that only the daemon has runs where the policy allows it, follows a rebuild, and is imported for runsc" {
    local name=mine-$$ id version
    tiny_root root
    for version in one two; do
        echo "$version" >root/version
        tar -C root -cf root.tar .
        docker import root.tar "$name"
        id=$(docker image inspect --format '{{.Id}}' "$name") id=${id#sha256:}
        TEST_IMAGE=$name run --separate-stderr sb_exec -- cat /version
        assert_equal "$output|$(last image_digest)" "$version|sha256:$id"
    done
    # A manifest cannot choose it by itself, even once it has been copied for another job.
    local runtime
    for runtime in runsc docker; do
        run sb run --policy tested - <<<"{runtime: $runtime, image: $name, command: [cat, /version]}"
        assert_contains "$output" "pass --image $name, or list it under \`images\`"
    done
    sb image rm "$name"
    run sb run --policy tested - <<<"{runtime: docker, image: $name, command: [cat, /version]}"
    assert_contains "$output" "pass --image $name"
    policy tested "images: [mine-*]"
    sb run --policy tested - <<<"{runtime: docker, image: $name, command: [cat, /version]}"
    sb image rm "$name"
    run sb image import other "docker-daemon:${id:0:12}"
    assert_contains "$output" 'Docker has no image'
    policy tested $'extends: strict\nimages: [python]'
    run sb run --policy tested - <<<"{image: $name, command: [cat, /version]}"
    assert_contains "$output" "sandbatch image import $name docker-daemon:$name"
    sb image import "$name" "docker-daemon:$name"
    docker image rm "$name"
    [ -n "${TEST_PODMAN-}" ] || TEST_RUNTIME=runsc
    sb run --policy tested --runtime "$TEST_RUNTIME" - <<<"{image: $name, command: [cat, /version]}"
    assert_equal "$(last stdout)" two
}

@test "a usual start is one call of docker" {
    sb_exec -- true
    through
    run -1 sb_exec -- false
    assert_equal "$(cat calls)" run
}

@test "jobs do not share a process limit under runc" {
    job -j 3 <<'END'
matrix: {copy: [1, 2, 3]}
limits: {pids: 8}
command: for i in 1 2 3 4 5 6; do sleep 2 & done; wait
END
    assert_equal "$(sql "SELECT count(*) FROM results WHERE status = 'succeeded'")" 3
}

@test "an image's volumes, health check and home folders give a job nothing" {
    tiny_tar root.tar
    layout oci root.tar 'd data 777; f home/user/key; f root/key' --config \
        '{"Volumes": {"/data": {}}, "User": "0", "Healthcheck": {"Test": ["CMD-SHELL", "echo >/tmp/checked"], "Interval": 1000000}}'
    sb image import eager oci
    local oci_runtime
    for oci_runtime in runc runsc; do
        TEST_POLICY="oci_runtime: $oci_runtime" policy tested 'extends: strict'
        TEST_IMAGE=eager run --separate-stderr sb_exec -- sh -c '
            for file in /data/x /proc/sys/kernel/hostname /home/x /root/x; do (echo >$file) && echo wrote $file; done
            for file in /tmp/* /home/* /root/* /dev/mem; do [ -e $file ] && echo saw $file; done; echo done'
        assert_equal "$output" "done"
    done
}

@test "neither the docker command's proxies nor the host's resolver reach a job" {
    mkdir client
    echo '{"proxies": {"default": {"httpProxy": "http://user:hunter2@proxy.invalid", "allProxy": "hunter2"}}}' >client/config.json
    export DOCKER_CONFIG=$PWD/client
    sleeper
    assert_lacks "$(docker container inspect "$(containers)")" hunter2
    run sb_exec -- cat /etc/resolv.conf
    assert_equal "$(grep -v '^#' <<<"$output" | grep '^nameserver\|^search')" "nameserver 0.0.0.0"
}

@test "the daemon is asked again once the docker command's settings change, with an empty DOCKER_CONFIG too" {
    through
    export DOCKER_CONFIG='' HOME=$PWD
    mkdir .docker
    sb_exec -- true
    echo '{}' >.docker/config.json
    : >calls
    sb_exec -- true
    grep -qx info calls
}

@test "a daemon that cannot hold a limit is refused, unless the operator accepts rlimits" {
    local case
    for case in '.PidsLimit = false:cannot limit processes' '.MemoryLimit = false:cannot limit memory' \
        '.CpuCfsQuota = false:cannot limit CPU' '.CgroupDriver = "none":has no cgroups' \
        '.SwapLimit = false | .Name = "elsewhere":out of swap' \
        '.Runtimes.runc.runtimeArgs = ["--ignore-cgroups"]:ignores cgroups'; do
        daemon_says "${case%:*}"
        run sb_exec -- echo ran
        assert_status 125
        assert_contains "$output" "${case##*:}"
    done
    echo 'allow_rlimits_only: true' >"$SANDBATCH_HOME/config.yaml"
    run sb_exec -- sh -c 'ulimit -v'
    assert_equal "$output|$(enforced memory)|$(enforced swap)" "524288|RLIMIT_AS, for each process|"
}

@test "a limit that the daemon drops after all stops the job before it runs" {
    through 'set -- "${@/--memory*/--rm}"'
    run sb_exec -- echo ran
    assert_contains "$output" 'did not set the memory limit'
    through '[ $1 != run ] || echo "WARNING: Your kernel does not support PIDs limit. PIDs limit discarded." >&2'
    run sb_exec -- echo ran
    assert_contains "$output" "dropped one of the job's limits"
    assert_equal "$(sql "SELECT count(*) FROM results WHERE status = 'error' AND stdout_bytes IS NULL")" 2
}

@test "with a daemon on another machine, the host image is refused and memory kills are still seen" {
    daemon_says '.Name = "elsewhere"'
    run sb_exec -- true
    assert_contains "$output" 'on another machine'
    tiny_root root && sb image import tiny root
    TEST_IMAGE=tiny job <<<'{command: "x=a; while :; do x=$x$x; done", limits: {memory: 128M, disk: 1M}}'
    assert_equal "$(last 'status, peak_memory_bytes')" "oom|"
    TEST_IMAGE=tiny job <<<'command: kill -9 $$'
    assert_equal "$(last 'status, signal')" "failed|9"
}

@test "a container that someone else kills is not the job's failure" {
    sleeper
    docker kill "$(containers)"
    wait "$PID"
    assert_equal "$(sql 'SELECT status, reason_code FROM attempts ORDER BY attempt')" $'error|sandbox_removed\nsucceeded|exited'
}

@test "a dead worker's container is swept, even if it is frozen and the sweeper has another DOCKER_HOST" {
    sleeper
    docker pause "$(containers)"
    crash "$PID"
    DOCKER_HOST=unix://$PWD/none.sock sb exec -- true
    no_container
}

@test "a stopped daemon gives a clear message, and the job waits for it" {
    start env DOCKER_HOST="unix://$PWD/docker.sock" "$SANDBATCH" exec --runtime docker -- echo ran >out 2>err
    eventually sql_is "SELECT reason_code FROM attempts WHERE attempt = 1" runtime_unreachable
    assert_contains "$(sql 'SELECT reason FROM attempts')" 'the Docker daemon does not answer; start it'
    ln -s "${DOCKER_HOST#unix://}" docker.sock
    wait "$PID"
    assert_equal "$(cat out)" ran
}

# bats test_tags=slow
@test "after a prune the image and the guest are loaded again, and gc removes what is obsolete" {
    own_daemon
    tiny_root root && sb image import tiny root
    export TEST_IMAGE=tiny
    sb_exec -- sh -c :
    docker volume prune --force && docker volume ls --quiet | xargs -r docker volume rm
    sb_exec -- sh -c :
    docker image prune --all --force
    sb_exec -- sh -c :
    assert_equal "$(sql "SELECT group_concat(attempts) FROM results WHERE status = 'succeeded'")" 1,2,2
    sb gc
    assert_equal "$(docker images --quiet | wc -l)" 1
    sb image rm tiny && sb gc
    assert_equal "$(docker images --quiet | wc -l)" 0
}

@test "a daemon that stops under a job is not the job's failure" {
    own_daemon
    sleeper
    kill "$(cat own/pid)"
    eventually sql_is "SELECT status FROM attempts WHERE attempt = 1" error
    run sql "SELECT reason_code FROM attempts WHERE attempt = 1"
    [[ $output == runtime_unreachable || $output == sandbox_removed ]]
}

# bats test_tags=slow
@test "a start that fails half-way under runsc leaves none of gVisor's processes" {
    own_daemon
    TEST_POLICY='oci_runtime: runsc' policy tested 'extends: strict'
    # A runsc that creates the sandbox and then fails to start it.
    printf '#!/bin/bash\n[[ " $* " != *" start "* ]] || exit 1\nexec %q "$@"\n' "$(command -v runsc)" >runsc
    chmod +x runsc
    jq --arg path "$PWD/runsc" '.runtimes.runsc.path = $path' own/daemon.json >changed.json
    cp changed.json own/daemon.json
    kill -HUP "$(cat own/pid)"
    reloaded() { docker info --format '{{json .Runtimes}}' | grep -qF "$PWD/runsc"; }
    eventually reloaded
    run sb_exec -- true
    assert_equal "$(last 'status, reason_code')" "error|start_failed"
    run -1 pgrep --full "^runsc-(gofer|sandbox) .*$(cat own/run)/"
}
