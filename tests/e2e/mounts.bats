#!/usr/bin/env bats
# Inputs with `mount: true`. helpers.bash says how the runtime is chosen.

load helpers

setup() {
    common_setup
    umask 022
    mkdir -p data/deep secret
    echo one >data/deep/a.txt
    echo hidden >data/.dot
    echo secret >secret/a.txt
}

# refused INPUT TEXT [FLAG...]
refused() {
    echo "{command: x, inputs: [$1]}" >job.yaml
    run sb check --policy tested "${@:3}" job.yaml
    assert_status 2
    assert_contains "$output" "$2"
}

@test "a folder and a file are shown read-only beside other inputs, with no way out, and retry tells of a change" {
    truncate -s 10G data/huge
    chmod 777 data
    ln -s "$PWD/secret/a.txt" data/link
    start python3 -c 'import os, socket, time
server = socket.socket(socket.AF_UNIX); server.bind("data/socket"); os.chmod("data/socket", 0o777); server.listen(); time.sleep(600)'
    eventually test -S data/socket
    job --allow-path data <<'END'
command: |
  cat in/data/.dot in/more/one.txt in/more/note in/plain; tail -c 7 in/data/huge | wc -c
  cat in/data/link || echo no-link
  touch in/data/new || echo no-write
  python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("in/data/socket")' || echo no-socket
inputs:
- {path: data, mount: true}
- {path: data/deep/a.txt, mount: true, as: more/one.txt}
- {text: "note\n", as: more/note}
- {text: "plain\n", as: plain}
END
    assert_equal "$(last stdout | xargs)" "hidden one note plain 7 no-link no-write no-socket"
    assert_equal "$(sql "SELECT source FROM findings WHERE kind = 'mount'" | xargs)" "in/data in/more/one.txt"

    run --separate-stderr sb retry 1
    assert_equal "$stderr" ""
    echo two >data/deep/b.txt
    run --separate-stderr sb retry 1
    assert_contains "$stderr" "/data has changed"
}

@test "a FIFO deep in a mounted folder does not reach the host" {
    local fifo line=
    mkfifo -m 666 data/deep/pipe
    exec {fifo}<>data/deep/pipe
    job --allow-path data <<<'{command: "echo job >in/data/deep/pipe", inputs: [{path: data, mount: true}]}'
    echo host >&"$fifo"
    read -r line <&"$fifo"
    assert_equal "$line" host
    if [ "$TEST_RUNTIME" = docker ] && [[ ${TEST_POLICY-} != *runsc* ]]; then
        assert_contains "$(last reason)" "data/deep/pipe is a FIFO"
    else
        assert_contains "$(last stderr)" "in/data/deep/pipe"
    fi
}

@test "a matrix mounts a path for each job, which is checked again when it runs" {
    mkdir data/swapped
    echo two >data/b.txt
    policy tested "mounts: [$PWD/data]"
    cat >job.yaml <<'END'
command: cat in/x/a.txt 2>/dev/null || cat in/x
inputs: [{path: "data/${{ matrix.part }}", mount: true, as: x}]
matrix: {part: [deep, b.txt, swapped]}
END
    sb submit --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    rmdir data/swapped
    ln -s ../secret data/swapped
    sb work --drain
    assert_equal "$(sql "SELECT status, stdout FROM results ORDER BY id" | xargs)" "succeeded|one succeeded|two error|"
    assert_contains "$(last reason)" "now a link"
}

@test "a mount needs the operator's word, and never shows the home, a credential or a special file" {
    local mount='{path: data, mount: true}'
    refused "$mount" "--allow-path"
    ln -s ../secret data/out
    refused '{path: data/out, mount: true}' "--allow-path" --allow-path data
    refused "{path: $BATS_TEST_TMPDIR, mount: true}" "sandbatch's own folder" --allow-path /
    refused "{path: $SANDBATCH_HOME/policies, mount: true}" "sandbatch's own folder" --allow-path /
    mkfifo data/fifo
    refused '{path: data/fifo, mount: true}' "regular file or a folder" --allow-path data
    refused '{path: /dev, mount: true}' "another file system" --allow-path /dev
    refused '{path: "data/*", mount: true}' "one file or folder" --allow-path data
    refused '{text: a, as: b, mount: true}' "one file or folder"
    refused "$mount, {text: a, as: data/b}" "two things" --allow-path data
    refused "$mount" "runsc" --allow-path data --runtime kubernetes
    chmod 700 secret
    refused '{path: secret, mount: true}' "chmod" --allow-path secret

    policy tested "binary_inputs: refuse"
    refused "$mount" "binary_inputs" --allow-path data
    policy tested "guardrails: {secrets: block}"
    refused "$mount" "guardrail" --allow-path data
    policy tested "services: {api: {url: 'https://api.test', headers: {Key: {file: $PWD/data/.dot}}}}"
    refused "$mount" "credential" --allow-path data
    policy tested "mounts: [data]"
    refused "$mount" "absolute"
}

@test "a path that is swapped between its check and the runtime's start shows nothing else" {
    local program
    program=$(command -v "$([ "$TEST_RUNTIME" = runsc ] && echo "${SANDBATCH_RUNSC:-runsc}" || echo docker)")
    mkdir bin
    cat >"bin/$TEST_RUNTIME" <<END
#!/bin/sh
case " \$* " in *" run "*) mv "$PWD/data/deep" "$PWD/moved" && ln -s "$PWD/secret" "$PWD/data/deep" ;; esac
exec "$program" "\$@"
END
    chmod +x "bin/$TEST_RUNTIME"
    PATH=$PWD/bin:$PATH SANDBATCH_RUNSC=$PWD/bin/runsc job --allow-path data <<<'{command: "cat in/deep/a.txt", inputs: [{path: data/deep, mount: true}]}'
    test -L data/deep
    if [ "$TEST_RUNTIME" = runsc ]; then
        assert_equal "$(last 'status, stdout')" "succeeded|one"
    else
        assert_equal "$(last 'status, stdout')" "error|"
        assert_contains "$(last reason)" "which was checked"
    fi
}

@test "a sandbox with a mount is not shared" {
    job --allow-path data -j 1 <<<'{command: cat in/data/deep/a.txt, inputs: [{path: data, mount: true}], isolation: shared,
        matrix: {n: [1, 2]}}'
    assert_equal "$(sql 'SELECT start_mode, stdout FROM results' | xargs)" "cold|one cold|one"
}
