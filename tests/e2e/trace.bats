# What a traced job did, as gVisor reports it, in real sandboxes.

load helpers
load gateway
load start_modes

setup() {
    common_setup
    policy tested "extends: standard"
}

# traced [MANIFEST-LINE...] <SCRIPT: runs a shell script.
traced() {
    cat >script
    job < <(printf '%s\n' "trace: true" "code: [script]" "command: [sh, script]" "$@")
}

# programs [ID]: the first word of each program that job, or the last, started.
programs() { sql "SELECT json_extract(argv, '\$[0]') FROM processes WHERE job_id = ${1:-$(last id)} ORDER BY pid" | xargs; }

# accesses CONDITION: of the last job.
accesses() {
    sql "SELECT kind, target, error, count FROM accesses WHERE job_id = $(last id) AND ($1) ORDER BY target, kind" | xargs
}

written() { sql "SELECT target FROM accesses WHERE job_id = $1 AND kind = 'write' AND target <> '/dev/null'" | xargs; }
gaps() { sql "SELECT detail FROM findings WHERE source = 'trace'"; }

assert_no_helpers() {
    assert_equal "$(sql "SELECT argv FROM processes WHERE path || argv LIKE '%sandbatch%'
        UNION ALL SELECT target FROM accesses WHERE target LIKE '%sandbatch%'")" ""
    assert_equal "$(gaps)" ""
}

@test "a trace has the tree of programs, and what each opened or tried" {
    traced "env: {HIDDEN: never-stored-value}" <<'EOF'
cd out
echo one >note; echo two >>../out/./note
(cat note /root/.ssh/id_rsa /etc/passwd; :) >/dev/null
sh -c 'kill -TERM $$'
env true
exit 3
EOF
    assert_equal "$(sql "SELECT child.argv, parent.argv, child.cwd, child.exit_code, child.signal, child.duration_ms >= 0
        FROM processes child LEFT JOIN processes parent ON parent.pid = child.parent_pid")" \
        '["sh","script"]||/workspace|3||1
["cat","note","/root/.ssh/id_rsa","/etc/passwd"]|["sh","script"]|/workspace/out|1||1
["sh","-c","kill -TERM $$"]|["sh","script"]|/workspace/out||15|1
["env","true"]|["sh","script"]|/workspace/out|||1
["true"]|["sh","script"]|/workspace/out|0||1'
    assert_equal "$(accesses "target LIKE '/workspace/%' OR target LIKE '/root/%' OR target = '/etc/passwd'")" \
        "read|/root/.ssh/id_rsa|ENOENT|1 read|/workspace/out/note||1 write|/workspace/out/note||2 read|/workspace/script||1"
    assert_equal "$(sql "SELECT path FROM accesses JOIN processes USING (job_id, attempt, pid) WHERE target LIKE '/root/%'")" /usr/bin/cat
    assert_equal "$(sql "SELECT count(*) FROM processes, results WHERE processes.started_at BETWEEN submitted_at AND finished_at")" 5
    assert_lacks "$(sql 'SELECT * FROM traced_process; SELECT * FROM traced_access')" never-stored
    assert_no_helpers

    run -0 sb show 1 --trace
    assert_contains "$output" "exit 3           \$ sh script"
    assert_contains "$output" "                   write /workspace/out/note (2 times)"
    assert_contains "$output" "signal 15          \$ sh -c 'kill -TERM \$\$'"
    assert_contains "$output" "ENOENT               read /root/.ssh/id_rsa"
    assert_equal "$(sb query --json 'SELECT argv FROM processes' | jq -sc '.[0].argv')" '["sh","script"]'

    sb_exec -- true
    assert_equal "$(programs)" ""
    assert_contains "$(sb show 2 --trace)" "was not traced"
    sb gc --older-than 0s
    assert_equal "$(sql 'SELECT count(*) FROM processes UNION SELECT count(*) FROM accesses')" 0
}

@test "root is traced from outside too, with its workdir and the files that it wrote in the image" {
    policy tested "extends: open"
    traced "user: root" "workdir: /srv/app" <<'EOF'
echo >/etc/made
cat /etc/made /etc/passwd /root/.ssh/id_rsa
python3 -c 'import os; os.open("in-folder", os.O_CREAT, dir_fd=os.open("/var", os.O_RDONLY))'
id -u >/workspace/out/uid
EOF
    assert_equal "$(sql 'SELECT content FROM artifacts')|$(programs)|$(sql 'SELECT DISTINCT cwd FROM processes')" \
        "0|sh cat python3 id|/srv/app"
    assert_equal "$(written 1)" "/etc/made /var/in-folder /workspace/out/uid"
    assert_equal "$(accesses "kind = 'read' AND target IN ('/etc/made', '/etc/passwd', '/root/.ssh/id_rsa', '/srv/app/script')")" \
        "read|/etc/made||1 read|/root/.ssh/id_rsa|ENOENT|1 read|/srv/app/script||1"
    assert_no_helpers
}

@test "a job is never run untraced" {
    run -125 sb exec --trace --runtime docker -- true
    assert_contains "$output" "the runtime docker cannot trace"
    policy tested $'extends: strict\ntrace: true'
    run -125 sb exec --policy tested --runtime kubernetes --image python -- true
    assert_contains "$output" 'policy "tested" requires a trace'
    job <<<'{trace: false, command: [echo, ran]}'
    assert_equal "$(programs)" echo

    # gVisor runs the sandbox all the same if it does not know a point.
    cat >runsc <<EOF
#!/bin/sh
for word; do case \$word in --pod-init-config=*) sed -i s,sentry/clone,sentry/none, "\${word#*=}" ;; esac; done
exec $(command -v "${SANDBATCH_RUNSC:-runsc}") "\$@"
EOF
    chmod +x runsc
    SANDBATCH_RUNSC=$PWD/runsc job <<<'command: [echo, ran]'
    assert_equal "$(last 'status, stdout')" "error|"
    assert_contains "$(last reason)" "it sends no trace"
}

# bats test_tags=slow
@test "a trace is there after a time-out" {
    traced "limits: {timeout: 3s}" <<<'sleep 600'
    assert_equal "$(last status)" timeout
    assert_equal "$(sql 'SELECT argv, signal FROM processes')" $'["sh","script"]|9\n["sleep","600"]|9'
}

# bats test_tags=slow
@test "a trace is there after a memory kill" {
    traced "limits: {memory: 128M}" <<<'echo >out/before; python3 -c "b = b\"x\" * (1 << 30)"'
    assert_equal "$(last status)|$(programs)|$(written 1)" "oom|sh python3|/workspace/out/before"
}

@test "in a shared sandbox each row is the right job's, also in a forked interpreter" {
    echo 'import os; n = os.environ["SANDBATCH_JOB_ID"]; open("out/" + n, "w"); os.system("sleep 600 & env true"); exit(int(n))' >work.py
    job -j 1 <<'EOF'
{trace: true, isolation: shared, preload: [json], code: [work.py], matrix: {n: [1, 2, 3]}, command: [python3, work.py]}
EOF
    assert_equal "$(sql 'SELECT start_mode FROM results' | xargs) $(adopted 3)" "cold reused reused 1"
    for id in 1 2 3; do
        assert_equal "$(written $id)" "/workspace/out/$id"
        assert_equal "$(sql "SELECT argv, exit_code, cwd, path LIKE '%/python3%' FROM processes WHERE job_id = $id AND parent_pid IS NULL")" \
            "[\"python3\",\"work.py\"]|$id|/workspace|1"
        assert_contains "$(programs $id)" "env true"
    done
    assert_no_helpers
}

# bats test_tags=slow
@test "a warm interpreter is recorded as the job's command, and not at all if it declines the job" {
    start_worker --warm 1
    job <<<'{trace: true, preload: [json], command: ["true"]}'
    for flag in -c -Sc; do
        eventually waiting_sandboxes 1
        job <<<"{trace: true, preload: [json], command: [python3, $flag, 'open(\"out/a\", \"w\")']}"
        assert_equal "$(last start_mode)|$(programs)|$(written "$(last id)")" "warm|python3|/workspace/out/a"
    done
    assert_equal "$(adopted 2) $(adopted 3)" "1 0"
    assert_equal "$(sql 'SELECT json_extract(argv, "$[1]"), exit_code FROM processes WHERE job_id > 1' | xargs)" "-c|0 -Sc|0"
    assert_no_helpers

    # A sandbox that waits without a trace is not used for a job with one.
    job <<<'command: ["true"]'
    eventually waiting_sandboxes 2
    job <<<'{trace: true, command: ["true"]}'
    assert_equal "$(last start_mode)|$(programs)" "cold|true"
}

@test "each step of a kept sandbox has its own rows, also in a Python session" {
    box=$(sb sandbox open --policy tested --trace --session 3>&-)
    sb sandbox exec "$box" -- touch one
    sb sandbox exec "$box" -- python3 -c 'import os; name = "two"; open(name, "w")'
    run -4 sb sandbox exec "$box" -- python3 -c 'open(name + "-more", "w"); os.system("exec true"); exit(4)'
    sb sandbox close "$box"
    assert_equal "$(programs 1)|$(programs 2)|$(programs 3)|$(programs 4)" "|touch|python3|python3 sh true"
    assert_equal "$(written 2) $(written 3) $(written 4)" "/workspace/one /workspace/two /workspace/two-more"
    assert_equal "$(sql 'SELECT exit_code FROM processes WHERE parent_pid IS NULL' | xargs)" "0 0 4"
    assert_no_helpers
}

@test "connections are named as the gateway knows them, and a service's calls are shown in their place" {
    make_site
    serve WEB 127.0.0.2
    policy tested "extends: open
network: {allow: ['*:*'], private: [127.0.0.0/8]}
services: {llm: {url: 'http://$WEB/v1'}}"
    traced "network: {allow: ['$WEB']}" "services: [llm]" <<EOF
curl -s http://$WEB/ >/dev/null
curl -s https://refused.test/
curl -s \$SANDBATCH_SERVICE_LLM/echo >/dev/null
python3 -c 'import socket, sys; socket.gethostbyname(sys.argv[1])' unlisted.test 2>/dev/null
curl -s http://127.0.0.1:9/
true
EOF
    assert_equal "$(sql "SELECT json_extract(argv, '\$[#-1]') LIKE '%' || iif(target = '$WEB', '127.0.0.', substr(target, 1, 7)) || '%', target, error
        FROM accesses JOIN processes USING (pid) WHERE kind = 'connect' AND target NOT LIKE '/%' AND target NOT LIKE '%:53'
        AND target <> '127.0.0.1:9' ORDER BY pid" | xargs)" \
        "1|$WEB| 1|refused.test:443|gateway_refused 1|$WEB| 1|unlisted.test|gateway_refused"
    assert_equal "$(sb show 1 --json | jq -r '[.trace.entries[] | select(.kind == "process" or .kind == "call") | .text[:4]] | join(" ")')" \
        "sh s curl curl curl llm  pyth curl"
}

@test "arguments and paths pass the guardrails, and stay text" {
    policy tested $'extends: standard\nguardrails: {secrets: redact}'
    traced <<'EOF'
key=AKIA$(echo QWERTYUIOP234567)
env "$(printf 'A=\033[2J')" echo "$key" >"/tmp/$key"
EOF
    assert_lacks "$(sql 'SELECT * FROM traced_process; SELECT * FROM traced_access')" AKIAQWERTY
    assert_contains "$(written 1)" "/tmp/[REDACTED"
    assert_equal "$(sql "SELECT kind, action FROM findings WHERE source = 'trace'")" "secrets|redacted"
    assert_contains "$(sb show 1 --trace)" 'A=\x1b[2J'

    policy tested $'extends: standard\nguardrails: {secrets: block}'
    traced <<<'/bin/true "AKIA$(echo QWERTYUIOP234567)"'
    assert_equal "$(last 'status, reason_code')" "rejected|guardrail"
    assert_lacks "$(sql 'SELECT * FROM traced_process')" AKIAQWERTY
}

@test "what gVisor cannot report is still counted, and a finding says so" {
    traced <<'EOF'
large=$(head -c 120000 /dev/zero | tr '\0' x)
A=$large B=$large C=$large /bin/echo large environment
A=$(printf '\377') /bin/echo odd environment
/bin/echo "$(printf '\377')"
echo >"$(printf '\377')"
EOF
    assert_equal "$(sql "SELECT coalesce(argv, 'unknown'), exit_code FROM processes WHERE path IS NULL OR path LIKE '%echo'")" \
        $'["/bin/echo","large","environment"]|0\n["/bin/echo","odd","environment"]|0\nunknown|0'
    assert_contains "$(gaps)" "messages that gVisor dropped: 1"
    assert_contains "$(gaps)" "programs whose path and arguments are missing: 1"
    assert_contains "$(gaps)" "opens of files that are missing: 1"
}

# bats test_tags=slow
@test "a flood of opens pushes out no process, write or other refusal" {
    traced "limits: {timeout: 2m}" <<'EOF'
python3 -c 'import os
for n in range(25000):
    try: os.open(f"/tmp/{n}", os.O_RDONLY)
    except OSError: pass'
cat /root/.ssh/id_rsa >out/key
EOF
    assert_equal "$(programs)|$(written 1)" "sh python3 cat|/workspace/out/key"
    assert_equal "$(accesses "target LIKE '/root/%'")" "read|/root/.ssh/id_rsa|ENOENT|1"
    assert_contains "$(gaps)" "the trace is full after 20000 searches"
    assert_lacks "$(gaps)" "dropped"
}

@test "the trace's evidence replaces a hint, unless the job coped with that wall" {
    traced <<<'touch /etc/settings 2>/dev/null'
    assert_equal "$(last cause)" read_only
    assert_contains "$(last reason)" "the trace shows that it tried to write /etc/settings"
    traced <<<'sh -c "echo >/etc/settings; exit 0" 2>/dev/null; exit 1'
    assert_equal "$(last 'status, cause')" "failed|"
    policy tested "extends: strict"
    traced <<<'cp /bin/true mine; ./mine 2>/dev/null || exit 1'
    assert_equal "$(last cause)" not_executable
    assert_contains "$(last reason)" "the trace shows that /workspace/mine could not be executed"
}

# bats test_tags=slow
@test "a trace shows that a job met its limit of processes" {
    traced "limits: {pids: 4}" <<<'exec 2>/dev/null; for n in 1 2 3 4 5 6; do sleep 600 & done'
    assert_equal "$(last cause)" pids
    assert_contains "$(last reason)" "the trace shows"
}

# bats test_tags=slow
@test "an imported image is traced too" {
    load images
    tiny_root root
    sb image import tiny root
    TEST_IMAGE=tiny sb_exec --trace -- sh -c 'echo >out/a'
    assert_equal "$(programs)|$(written 1)" "sh|/workspace/out/a"
    assert_no_helpers
}

# bats test_tags=slow
@test "what a process does after its step is recorded in a later one, and a cached job names the job that ran" {
    box=$(sb sandbox open --policy tested --trace --keep-processes 3>&-)
    sb sandbox exec "$box" -- sh -c 'mkfifo go done; (read -r word <go; touch late; echo >done) >/dev/null 2>&1 &'
    sb sandbox exec "$box" -- sh -c 'echo now >go; read -r word <done'
    sb sandbox close "$box"
    assert_equal "$(programs 2)|$(programs 3)" "sh mkfifo|sh touch"
    assert_contains "$(written 3)" /workspace/late

    for _ in 1 2; do job <<<'{trace: true, cache: true, command: ["true"]}'; done
    assert_equal "$(programs 4)|$(sb show 5 --trace)" "true|job 5 ran nothing: it has the result of job 4, from the cache"
}
