# docker-guard in front of a real daemon. The conformance suite runs through it too: see tests/run.sh.
# What must be refused is only ever created, never started, and names no host folder but the test's own.

load helpers
load images

setup_file() {
    need_daemon
    export DAEMON=$DOCKER_HOST
    cd "$BATS_FILE_TMPDIR" || return
    mkdir listed unlisted
    echo shared >listed/file
    tiny_tar tiny.tar
    docker import tiny.tar guard-test-foreign >/dev/null
    docker create --name guard-test-foreign --network none guard-test-foreign sh >/dev/null
    eval "$("$ROOT/tests/hosts/guard.sh" start guard --name tested --allow-mount "$PWD/listed")"
    [ "$DOCKER_HOST" != "$DAEMON" ]
    docker import tiny.tar tiny >/dev/null
}

teardown_file() {
    "$ROOT/tests/hosts/guard.sh" stop "$BATS_FILE_TMPDIR/guard"
    direct rm guard-test-foreign
    direct image rm guard-test-foreign sandbatch-guard/tested/tiny
}

teardown() {
    direct ps --all --quiet --filter label=sandbatch.guard=tested | xargs -r docker --host "$DAEMON" rm --force
    direct volume ls --quiet --filter name=guard_tested_ | xargs -r docker --host "$DAEMON" volume rm
    common_teardown
}

direct() { docker --host "$DAEMON" "$@"; }

# refused CAUSE DOCKER-ARGUMENT...
refused() {
    run ! docker "${@:2}"
    assert_contains "$output" "docker-guard refused"
    assert_contains "$output" "$1"
}

# raw <BYTES: prints the status of each answer.
raw() {
    /usr/bin/python3 -c '
import re, socket, sys
guard = socket.socket(socket.AF_UNIX)
guard.connect(sys.argv[1])
guard.sendall(sys.stdin.buffer.read())
guard.shutdown(socket.SHUT_WR)
print(*re.findall(r"HTTP/1.1 (\d+)", guard.makefile(errors="replace").read()))' "${DOCKER_HOST#unix://}"
}

@test "a sandbox runs through the guard, with every docker command on the machine" {
    local client
    head -c 3000000 /dev/urandom >data
    for client in $(type -ap docker | xargs realpath | sort -u); do
        run -7 "$client" run --rm --network none tiny sh -c 'exit 7'
        "$client" run --rm -i --network none tiny cat <data >copy
        cmp data copy
        run "$client" run --rm --network none --mount "type=bind,readonly,src=$BATS_FILE_TMPDIR/listed,dst=/a" tiny cat /a/file
        assert_equal "$output" shared
    done
    assert_contains "$(docker events --since 1 --until "$(date +%s.%N)" --format '{{.Action}}')" die
}

@test "a container that asks for more than a sandbox is refused, and never made" {
    local row cause flags
    for row in "Privileged --privileged" "CapAdd --cap-add=NET_RAW" "Devices --device=/dev/null" "PidMode --pid=host" \
        "IpcMode --ipc=host" "UTSMode --uts=host" "UsernsMode --userns=host" "CgroupnsMode --cgroupns=host" \
        "SecurityOpt --security-opt=seccomp=unconfined" "SecurityOpt --security-opt=apparmor=unconfined" \
        "Paths --security-opt=systempaths=unconfined" "VolumesFrom --volumes-from=guard-test-foreign" \
        "Binds --volume=$PWD:/a" "--allow-mount --mount=type=bind,readonly,src=$BATS_FILE_TMPDIR/unlisted,dst=/a" \
        "read-only --mount=type=bind,src=$BATS_FILE_TMPDIR/listed,dst=/a" \
        "DriverConfig --mount=src=v,dst=/a,volume-opt=o=bind,volume-opt=device=$PWD"; do
        read -r cause flags <<<"$row"
        refused "$cause" create --network none "$flags" tiny sh
    done
    refused Network create --network host tiny sh
    refused Network create tiny sh
    assert_equal "$(direct ps --all --quiet --filter label=sandbatch.guard=tested)" ""
    assert_contains "$(cat "$BATS_FILE_TMPDIR/guard/log")" "HostConfig.Privileged is not allowed"
}

@test "calls that sandbatch does not need are refused, also on the guard's own container" {
    docker run --detach --name guard-test-own --network none tiny sleep 600
    refused "does not need" exec guard-test-own ls
    refused "does not need" update --cpus 1 guard-test-own
    refused "does not need" commit guard-test-own
    refused "does not need" export --output tar guard-test-own
    refused "does not need" volume create v
    refused "does not need" network ls
    refused "does not need" images
    refused "never run" cp "$BATS_FILE_TMPDIR/listed/file" guard-test-own:/file
}

@test "what the guard did not make cannot be seen or touched" {
    local id verb
    id=$(direct inspect --type container --format '{{.Id}}' guard-test-foreign)
    for verb in "container inspect" start kill wait "rm --force"; do
        # shellcheck disable=SC2086
        refused "not made through this guard" $verb "${id:0:12}"
    done
    refused "not made through this guard" cp "$BATS_FILE_TMPDIR/listed/file" guard-test-foreign:/file
    assert_equal "$(docker ps --all --quiet)" ""
    assert_equal "$(docker events --since 1 --until "$(date +%s.%N)" --filter "container=$id")" ""
    run ! docker create --pull never --network none guard-test-foreign sh
    assert_contains "$output" "No such image"

    direct volume create sandbatch-guard_tested_planted
    refused "not made through this guard" create --network none --mount src=planted,dst=/a tiny sh
    refused "not made through this guard" volume rm planted
}

@test "a request cannot ride behind another" {
    local ping='GET /_ping HTTP/1.1\r\n' hidden='GET /networks HTTP/1.1\r\nHost: docker\r\n\r\n'
    local upgrade='Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n'
    docker create --name guard-test-own --network none tiny sh
    assert_equal "$(printf %b "$ping\r\n$ping\r\n$hidden" | raw)" "200 200 403"
    assert_equal "$(printf %b "$ping$upgrade$hidden" | raw)" "200 403"
    assert_equal "$(printf %b "${ping}Content-Length: 40\r\n\r\n$hidden" | raw)" 403
    assert_equal "$(printf %b "${ping}Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n$hidden" | raw)" 403
    assert_equal "$(printf %b "POST /containers/guard-test-absent/attach HTTP/1.1\r\n$upgrade$hidden" | raw)" 404
    assert_equal "$(printf %b "POST /containers/guard-test-own/attach HTTP/1.1\r\n$upgrade$hidden" | raw)" 101
}

@test "bad settings are explained" {
    run -2 sb docker-guard --daemon "$DAEMON"
    assert_contains "$output" --listen
    run -2 sb docker-guard --daemon "$DAEMON" --listen s --allow-mount relative
    assert_contains "$output" "absolute path"
    run -3 sb docker-guard --daemon absent.sock --listen s
    assert_contains "$output" "cannot reach the Docker daemon at absent.sock"
    run -3 sb docker-guard --daemon "$DAEMON" --listen "$DOCKER_HOST"
    assert_contains "$output" "in use"
}
