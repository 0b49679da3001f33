#!/usr/bin/env bats
# cgroup v2, systemd and AppArmor, in an emulated machine. Its commands start in a system service that is not delegated,
# as cron's do.
# shellcheck disable=SC2016 # the guest's commands are quoted on purpose

load ../e2e/helpers

setup_file() { "$ROOT/tests/hosts/qemu.sh" start "$BATS_FILE_TMPDIR/guest"; }
teardown_file() { "$ROOT/tests/hosts/qemu.sh" stop "$BATS_FILE_TMPDIR/guest"; }

setup() { :; }

teardown() {
    guest 'for try in {1..40}; do
        left=$(find /sys/fs/cgroup -name "sb-*" -o -name "sandbatch-*.scope" -o -name supervisor)
        [ -n "$left" ] || exit 0
        sleep 0.5
    done
    echo "$left"'
    assert_equal "$output" ""
}

# guest COMMAND: through bats's `run`. In it, `as USER CMD...` runs a program with an empty environment.
guest() {
    run "$ROOT/tests/hosts/qemu.sh" run "$BATS_FILE_TMPDIR/guest" '
        export SANDBATCH=/usr/local/bin/sandbatch
        as() { setpriv --reuid "$1" --regid "$1" --clear-groups env -i "${@:2}"; }
        enforced() { sqlite3 "$1/sandbatch.db" "SELECT enforced ->> '\''$2'\'' FROM attempts ORDER BY job_id DESC LIMIT 1"; }
        '"$1"
}

assert_passed() {
    assert_status 0
    grep -q '^ok 1 ' <<<"$output" || fail "no test ran"
}

conformance() {
    guest "as $1 PATH=\$PATH SANDBATCH=\$SANDBATCH bats -f '^(limit|clean-up):' sandbatch/tests/e2e/conformance.bats"
    printf '%s\n' "$output"
    assert_passed
}

@test "the limit and clean-up cases pass as root" { conformance root; }

@test "the limit and clean-up cases pass for an ordinary user" { conformance tester; }

@test "a job sees its own memory and CPUs, as root and as an ordinary user" {
    local user
    for user in root tester; do
        guest "as $user PATH=\$PATH SANDBATCH=\$SANDBATCH bats -f 'own memory' sandbatch/tests/e2e/small_machine.bats"
        assert_passed
    done
}

# For one user only, since copying these files is slow under emulation.
@test "an ordinary user's job keeps large files on disk" {
    guest "as tester PATH=\$PATH SANDBATCH=\$SANDBATCH bats -f 'no memory' sandbatch/tests/e2e/small_machine.bats"
    assert_passed
}

@test "from an empty environment, a user's job runs in a scope of their own systemd" {
    guest 'as tester "$SANDBATCH" exec -- sh -c "id -u; sleep 600" >/tmp/out 2>&1 &
        until [ -s /tmp/out ]; do sleep 0.5; done
        cat /tmp/out
        cd /sys/fs/cgroup/user.slice/user-2000.slice/user@2000.service/app.slice/sandbatch-*.scope
        cat sb-*/{memory.max,memory.swap.max,cpu.max}
        as tester XDG_RUNTIME_DIR=/run/user/2000 /usr/bin/systemctl --user daemon-reload
        cat sb-*/{memory.max,cpu.max}
        kill $(cat supervisor/cgroup.procs)
        wait'
    assert_equal "$(xargs <<<"$output")" "1000 536870912 0 100000 100000 536870912 100000 100000"
}

@test "a user with no systemd manager is refused, with the remedies" {
    guest 'as loner "$SANDBATCH" exec -- true'
    assert_status 125
    assert_contains "$output" "loginctl enable-linger"
    assert_contains "$output" "allow_rlimits_only"
}

@test "a delegated service is used as it is, though shared, by one sandbatch after another and two at once" {
    guest 'systemd-run --quiet --wait --pipe --collect --uid loner -p Delegate=yes \
        -p ExecStartPre="$SANDBATCH exec -- true" sh -ec "
            $SANDBATCH exec --timeout 10m -- sh -c \"echo up; sleep 600\" >~/out 2>&1 &
            until [ -s ~/out ]; do sleep 0.5; done
            $SANDBATCH exec -- true
            sed s,.*/,, /proc/self/cgroup
            kill \$! && wait
            sed s,.*[.],, /proc/self/cgroup" </dev/null | cat
        enforced /home/loner/.local/state/sandbatch memory'
    assert_equal "$(xargs <<<"$output")" "supervisor service cgroup v2"
}

@test "a kept sandbox's keeper gives the cgroup that it borrowed back" {
    guest 'systemd-run --quiet --wait --pipe --collect --uid loner -p Delegate=yes sh -ec "
            $SANDBATCH sandbox open >~/box
            sed s,.*/,, /proc/self/cgroup
            xargs $SANDBATCH sandbox close <~/box
            timeout 60 sh -c \"while grep -q supervisor /proc/self/cgroup; do sleep 0.5; done\"
            sed s,.*[.],, /proc/self/cgroup" </dev/null | cat'
    assert_equal "$(xargs <<<"$output")" "supervisor service"
}

@test "cgroups delegated by hand: a missing cpu controller, and a dead worker's leaf" {
    guest "bats -f 'without the cpu controller|in a delegated cgroup, a dead' sandbatch/tests/e2e/rootless.bats"
    assert_passed
}

@test "root in a cgroup namespace, with no systemd, uses its container's cgroup and leaves it as it was" {
    guest 'mkdir /sys/fs/cgroup/container
        (echo 0 >/sys/fs/cgroup/container/cgroup.procs && exec unshare --cgroup --mount sh -ec "
            mount -t tmpfs none /run; umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
            sandbatch exec -- echo ran
            cat /proc/self/cgroup /sys/fs/cgroup/cgroup.subtree_control")
        rmdir /sys/fs/cgroup/container
        enforced /root/.local/state/sandbatch memory'
    assert_equal "$(xargs <<<"$output")" "ran 0::/ cgroup v2"
}

@test "where only root may make user namespaces, the message names the setting" {
    guest 'sysctl -q kernel.unprivileged_userns_clone=0
        as tester "$SANDBATCH" exec -- true || true
        sysctl -q kernel.unprivileged_userns_clone=1'
    assert_contains "$output" "sysctl kernel.unprivileged_userns_clone=1"
}

@test "each shipped unit runs a job in gVisor, and its stop and restart let that job finish" {
    guest 'row() { sqlite3 -cmd ".timeout 20000" "$home/sandbatch.db" "SELECT $1 FROM results WHERE id = $id"; }
        # through VERB: submits a job, and does that to the unit once the job has been taken.
        through() {
            id=$(as $user "${server[@]}" $SANDBATCH submit - <<<"{command: sleep 3; echo $1, limits: {timeout: 5m}}")
            until [ "$(row status)" != queued ]; do systemctl -q is-active $unit; sleep 0.5; done
            systemctl $1 $unit
            row "status, attempts, rtrim(stdout, char(10))"
            enforced $home kernel; enforced $home memory
            systemctl show --value -p Result -p NRestarts -p ActiveState $unit | sort
        }
        listening() { until (: </dev/tcp/127.0.0.1/8080) 2>/dev/null; do systemctl -q is-active $unit; sleep 0.5; done; }

        user=tester unit=sandbatch@tester home=/home/tester/.local/state/sandbatch server=()
        systemctl start $unit
        for verb in restart stop; do through $verb; done

        user=loner unit=sandbatch-serve@loner home=/home/loner/.local/state/sandbatch
        server=(SANDBATCH_URL=http://127.0.0.1:8080 SANDBATCH_TOKEN=$(as loner $SANDBATCH token add a --role submit))
        systemctl start $unit
        for verb in restart stop; do listening; through $verb; done'
    local each="succeeded|1|restart gVisor cgroup v2 0 active success succeeded|1|stop gVisor cgroup v2 0 inactive success"
    assert_equal "$(xargs <<<"$output")" "$each $each"
}

@test "on Docker, the shipped AppArmor profile denies what Docker's own allows, and a memory kill is seen" {
    guest 'eval "$(sandbatch/tests/hosts/docker.sh start /var/tmp/docker)"
        trap "sandbatch/tests/hosts/docker.sh stop /var/tmp/docker" EXIT
        export SANDBATCH_HOME=/var/tmp/home
        look() {
            sandbatch exec --runtime docker -- sh -c "cat /proc/self/attr/current; echo fine >out/file && cat out/file
                ls /home 2>/dev/null && echo listed || echo denied"
            enforced $SANDBATCH_HOME apparmor
        }
        look
        apparmor_parser --replace sandbatch/packaging/apparmor/sandbatch
        look
        journalctl -b -o cat | grep -m 1 -o "apparmor=.\?DENIED.*profile=.\?sandbatch.*name=.\?/home/" >/dev/null && echo audited
        sandbatch exec --runtime docker --memory 64M -- python3 -c "bytearray(b\"x\") * (256 << 20)" 2>/dev/null || true
        sqlite3 $SANDBATCH_HOME/sandbatch.db "SELECT status, peak_memory_bytes > 0 FROM results WHERE id = 3"'
    assert_equal "$(xargs <<<"$output")" \
        "docker-default (enforce) fine listed docker-default sandbatch (enforce) fine denied sandbatch audited oom|1"
}
