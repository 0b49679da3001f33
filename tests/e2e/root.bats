#!/usr/bin/env bats
# `user: root` and `workdir`, on the runtime that helpers.bash chooses.

load helpers
load images
load start_modes

setup() {
    common_setup
    policy tested $'extends: standard\nroot: true'
}

# Imports "owned": a shell, some tools, and files with several owners and modes.
import_owned() {
    local tool
    tiny_root owned
    for tool in stat id mkdir rm; do
        cp "$(type -P $tool)" owned/bin/
        ldd "$(type -P $tool)" | grep -o '/[^ ]*' | xargs cp --parents --target-directory owned
    done
    mkdir -p owned/{root,home/ada,app/src,etc,tmp,locked}
    echo in-root >owned/root/note
    echo in-home >owned/home/ada/note
    echo in-tmp >owned/tmp/note
    echo image | tee owned/app/{kept,replaced,src/kept} >owned/locked/note
    echo private >owned/etc/private
    ln -s app owned/link
    chown -R 1234:99 owned/home/ada
    chmod 700 owned/root owned/locked
    chmod 600 owned/etc/private
    chmod 4755 owned/bin/id
    tar -C owned -cf owned.tar .
    sb image import owned owned.tar 2>/dev/null
    export TEST_IMAGE=owned
}

@test "root changes the whole root as in a container, and the host and the next job see none of it" {
    local name=sandbatch-test-$RANDOM
    job <<END
user: root
language: sh
script: |
  set -e
  grep CapBnd /proc/self/status | grep -qE '00000000a80[04][02]5fb'
  echo \$(id -u) \$HOME \$USER
  echo x >/usr/bin/$name; echo x >/$name; echo x >>/etc/hosts; rm /usr/bin/yes
  useradd --create-home ada
  chown ada /$name
  su ada -c 'echo y >/$name; id -un; ! touch /etc/no 2>/dev/null'
  python3 -c 'import multiprocessing, socket; multiprocessing.Lock(); socket.create_server(("", 80))'
  echo done >\$SANDBATCH_OUT/result.txt
END
    assert_status 0
    assert_equal "$(last stdout)" $'0 /root root\nada'
    assert_equal "$(sb get "$(last id)" result.txt)" 'done'
    assert_equal "$(sb show --json "$(last id)" | jq -r '[.. | .enforced? | objects][0] | "\(.user)|\(.no_new_privileges)"')" "uid 0|null"
    [ ! -e "/usr/bin/$name" ] && [ -e /usr/bin/yes ]
    run sb_exec --user root -- sh -c "echo /usr/bin/ye[s] /sandbatch-test-* /usr/bin/sandbatch-test-*; grep -c ada /etc/passwd"
    assert_equal "$output" $'/usr/bin/yes /sandbatch-test-* /usr/bin/sandbatch-test-*\n0'
}

@test "limit: all that root writes counts toward one disk limit, and its processes toward pids under any user" {
    job <<'END'
user: root
limits: {disk: 10M}
language: sh
script: |
  for folder in / /usr/lib /tmp /var/tmp /dev /dev/shm /workspace /root /etc; do
    head -c 3M /dev/zero >$folder/big && echo written
  done
END
    assert_equal "$(last 'status, cause, stdout')" $'failed|disk|written\nwritten\nwritten'
    assert_contains "$(last reason)" "the writable root was full at limits.disk (10M)"
    job <<'END'
user: root
limits: {pids: 8}
script: |
  import os, time
  for count in range(40):
      if os.fork() == 0:
          os.setuid(2000 + count)
          time.sleep(60)
      time.sleep(0.02)
  print("no limit")
END
    assert_equal "$(last 'status, cause, stdout')" "failed|pids|"
}

@test "root cannot mount, look into the guest, or read a file of the host's that an ordinary job cannot" {
    mkdir -p data/closed tools/bin
    echo open | tee data/open data/private data/closed/file >tools/private
    chmod 600 data/private tools/private
    chmod 700 data/closed
    chmod o+x "$BATS_RUN_TMPDIR"
    policy tested $'extends: standard\nroot: true\n'"mounts: [$PWD/data]"
    job <<'END'
user: root
inputs: [{path: data, mount: true}]
language: sh
script: |
  cd $SANDBATCH_IN/data && cat open
  for try in 'cat private' 'cat closed/file' 'chmod 644 private' 'touch new' "umount $PWD" 'mount -t tmpfs x /mnt' \
      'head -c 0 /proc/1/mem' 'date -s 2001-01-01' 'unshare -m true'; do
    ! $try >/dev/null 2>&1 || echo "could $try"
  done
END
    assert_equal "$(last 'status, stdout')" "succeeded|open"
}

# bats test_tags=needs-runsc-2024
@test "an image keeps its owners, set-id bits, /root and /home for root, and an ordinary job gains nothing" {
    import_owned
    run --separate-stderr sb_exec --user root -- sh -c 'cat /root/note /home/ada/note /tmp/note /etc/private
        stat -c "%u:%g %a" /home/ada/note /bin/id /root'
    assert_equal "$(xargs <<<"$output")" "in-root in-home in-tmp private 1234:99 644 0:0 4755 0:0 700"
    local flags
    for flags in '' '--workdir /app'; do
        # shellcheck disable=SC2086
        run sb_exec $flags -- sh -c 'id -u; ls -A /root; ls -A /home; ls -A /tmp; cat /etc/private /locked/note; echo >/new'
        assert_equal "$(grep -cE 'note$|ada|^private|^image' <<<"$output") ${lines[0]}" "0 1000"
        assert_contains "$output" "cannot create /new"
    done
    assert_contains "$(last reason)" '`user: root`'
    run sb_exec --workdir /locked -- ls
    assert_contains "$(last reason)" 'only root may enter the workdir /locked in this image; add `user: root`'
}

@test "the code lands in the workdir over the image's files, and the inputs and artifacts stay where they are" {
    import_owned
    mkdir src
    echo job | tee replaced src/new >data.txt
    local user
    for user in 'sandbox /link/' 'root /app'; do
        job <<END
user: ${user% *}
workdir: ${user#* }
code: [replaced, src]
inputs: [data.txt]
stdin: typed
command: [sh, -ec, 'pwd; ls; cat kept replaced src/kept src/new \$SANDBATCH_IN/data.txt - >\$SANDBATCH_OUT/all; rm kept']
END
        assert_status 0
        assert_equal "$(last stdout | xargs)" "/app kept replaced src"
        assert_equal "$(sb get "$(last id)" all | xargs)" "image job image job job typed"
    done
}

# bats test_tags=slow
@test "a workdir that the image lacks is made, and holds the policy's walls" {
    policy tested 'extends: strict'
    local folder
    for folder in '/a b/c:d,e' /usr/src/app /tmp/x /workspace/x; do
        run sb_exec --workdir "$folder" --disk 2M -- sh -c 'pwd; cp /bin/true .; ./true; head -c 3M /dev/zero >big'
        assert_equal "${lines[0]}" "$folder"
        assert_contains "$output" "Permission denied"
        assert_contains "$output" "No space left"
    done
}

# bats test_tags=slow
@test "a waiting sandbox serves root once, even for a shared matrix" {
    start_worker --warm 1
    local manifest='{user: root, workdir: /app, stdin: x, script: "import os; print(os.getcwd(), input()); os.mkdir(\"/once\")"'
    job <<<"$manifest}"
    eventually waiting_sandboxes 1
    job <<<"$manifest}"
    assert_equal "$(last 'status, start_mode, stdout') $(adopted)" "succeeded|warm|/app x 1"
    job <<<"$manifest, isolation: shared, matrix: {n: [1, 2, 3]}}"
    assert_status 0
}

@test "a policy decides who may be root, and a bad workdir is refused" {
    echo '{user: root, command: id}' >job.yaml
    run sb check job.yaml
    assert_status 2
    assert_contains "$output" 'job.yaml:1:8: policy "strict" does not permit `user: root`; use the policy "standard"'
    sb check --policy standard job.yaml
    policy typo 'root: maybe'
    run sb check --policy typo job.yaml
    assert_contains "$output" '"maybe" is not true, false or own_kernel'
    local case
    for case in 'app|must be an absolute path' '/a/../b|must be an absolute path' "/proc/1|is the sandbox's own" \
        '/|add `user: root`'; do
        run sb exec --workdir "${case%|*}" -- true
        assert_contains "$output" "${case#*|}"
    done
}

# bats test_tags=slow
@test "on Docker with runc, only the policy open permits root" {
    need_daemon
    run sb exec --runtime docker --policy standard --user root -- id -u
    assert_contains "$output" 'only where the sandbox has a kernel of its own'
    run sb exec --runtime docker --policy open --user root -- sh -c 'cp /usr/bin/id /id && chmod u+s /id && su nobody -s /id -- -u'
    assert_equal "$output" 0
}

@test "a kept sandbox and debug are root's too, and put and get take absolute paths where the user may" {
    mkdir tests
    echo one >tests/one
    local id
    id=$(sb sandbox open --runtime "$TEST_RUNTIME" --policy tested --user root --workdir /app)
    sb sandbox put "$id" tests /opt/checks
    sb sandbox put "$id" tests/one /workspace/
    sb sandbox put "$id" tests/one
    run sb sandbox exec "$id" -- sh -c 'cat /opt/checks/one /workspace/one /app/one >/etc/made'
    assert_equal "$(sb sandbox get "$id" /etc/made | xargs) $(sb sandbox get "$id" one)" "one one one one"
    sb sandbox close "$id"

    id=$(sb sandbox open --runtime "$TEST_RUNTIME" --policy tested)
    sb sandbox put "$id" tests/one /tmp/one
    run sb sandbox put "$id" tests/one /etc/one
    assert_contains "$output" "(--user root) may write there"
    assert_equal "$(sb sandbox get "$id" /tmp/one)" one
    sb sandbox close "$id"

    job <<<'{user: root, workdir: /app, command: "false"}'
    assert_equal "$(sb debug "$(last id)" -- sh -c 'id -u; pwd' | xargs)" "0 /app"
}

@test "with --keep-processes a server answers in later steps, and a time-out ends only its own step's processes" {
    local id ask='import urllib.request as u; print(u.urlopen("http://127.0.0.1:8000/page").read().decode(), end="")'
    id=$(sb sandbox open --runtime "$TEST_RUNTIME" --policy tested --keep-processes --session)
    sb sandbox exec "$id" -- sh -c 'echo served >page; env python3 -m http.server 8000 &
        (while :; do head -c 100K /dev/zero; sleep 0.1; echo >>ticks; done) &' >/dev/null
    eventually sb sandbox exec "$id" -- env python3 -c "$ask"
    sb sandbox exec "$id" -- python3 -c 'import subprocess; kept = subprocess.Popen(["sleep", "601"])'
    run sb sandbox exec --timeout 1s "$id" -- sh -c '(setsid sleep 602 &); sleep 603'
    assert_status 124
    assert_equal "$(sb sandbox exec "$id" -- python3 -c 'print(kept.poll())')" None
    run sb sandbox exec --timeout 1s "$id" -- python3 -c 'subprocess.run(["sleep", "604"])'
    assert_status 124
    assert_equal "$(sb sandbox exec "$id" -- sh -c 'cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ao "sleep.60[0-9]" | tr -d "\0"')" sleep601
    assert_equal "$(sb sandbox exec "$id" -- env python3 -c "$ask")" served
    eventually sb sandbox exec "$id" -- sh -c '[ $(wc -l <ticks) -gt 15 ]'
    sb sandbox close "$id"
}

# bats test_tags=slow
@test "over MCP, only the processes of a call with keep_processes last" {
    call() { jq -cn --argjson arguments "$2" "{jsonrpc: \"2.0\", id: $1, method: \"tools/call\", params: {name: \"run_command\", \$arguments}}"; }
    coproc MCP { sb mcp --runtime "$TEST_RUNTIME" --policy tested --user root --warm 0 3>&-; }
    local pid=$MCP_PID to=${MCP[1]} answer
    {
        echo '{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}'
        call 1 '{"command": "sleep 600 & echo $! >/kept", "keep_processes": true}'
        call 2 '{"command": "sleep 600 & echo $! >/ended"}'
        call 3 '{"command": "for name in kept ended; do kill -0 $(cat /$name) && echo $name; done; true"}'
    } >&"$to"
    for _ in 0 1 2 3; do read -r -t 60 answer <&"${MCP[0]}"; done
    exec {to}>&-
    wait "$pid"
    assert_equal "$(jq -r '.result.structuredContent.stdout' <<<"$answer")" kept
}

@test "the manual's example runs" {
    job < <(doc_block root yaml)
    assert_equal "$(last 'status, stdout') $(sb get "$(last id)" user.txt)" "succeeded|/app ada"
}
