#!/usr/bin/env bats
# A failed job's reason names the wall that it met, and what lifts it.

load helpers

# explained NAME CAUSE PART...: that job simply failed, with that cause, and its reason has each part.
explained() {
    local part
    assert_equal "$1 $(sql "SELECT status, reason_code, cause FROM results WHERE name = '$1'")" "$1 failed|exit_code|$2"
    for part in "${@:3}"; do
        assert_contains "$(sql "SELECT reason FROM results WHERE name = '$1'")" "$part"
    done
}

@test "the walls of strict" {
    job <<'END'
name: threads
script: |
  import threading, time
  for _ in range(100): threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
---
{name: server, script: "import socket; socket.create_server(('127.0.0.1', 0))"}
---
{name: program, script: "import shutil, subprocess; subprocess.run(shutil.copy('/bin/true', './program'))"}
---
{name: module, script: import absent.part}
---
{name: call, command: unshare --user true}
---
{name: plain, command: "echo no >&2; exit 1"}
---
{name: fine, command: "echo No module named x >&2"}
END
    explained threads pids 'limit of 64 processes' 'raise limits.pids'
    explained server socket 'hint: ' 'system call socket' '"standard"'
    explained program not_executable 'hint: ' 'nothing writable is executable'
    explained module module 'hint: ' 'the module "absent"' "\"$TEST_IMAGE\""
    explained call syscall 'hint: ' 'system call unshare'
    assert_equal "$(sql "SELECT reason, cause FROM results WHERE name IN ('plain', 'fine') ORDER BY id" | xargs)" \
        'exited with code 1| exited with code 0|'
}

@test "the walls of standard, which exec tells only when it knows more than the exit code" {
    policy tested 'extends: standard'
    gcc -fsanitize=address -x c -o checked - <<<'int main(void) { return 0; }'
    job <<<'{name: sanitizer, command: [./checked], code: [checked]}'
    explained sanitizer syscall 'system call ptrace' detect_leaks=0
    # The sandbox has only loopback, so the name is asked of nobody.
    run -1 --separate-stderr sb_exec -- python3 -c 'import socket; socket.getaddrinfo("absent.invalid", 80)'
    assert_contains "$stderr" 'hint: its output suggests that it wanted the network'
    run -1 --separate-stderr sb_exec -- false
    assert_equal "$stderr" ''
}

@test "a job whose own sandbox could not start has a finding, though it exits with 0" {
    job <<<'command: "echo bwrap: No permissions to create a new namespace >&2; echo done"'
    assert_equal "$(last "status, cause") $(sql "SELECT source, kind FROM findings")" \
        "succeeded|nested_sandbox stderr|nested_sandbox"
    assert_contains "$stderr" "--dangerously-bypass-approvals-and-sandbox"
}
