#!/usr/bin/env bats
# What one job of a shared sandbox can do to the next.

load helpers

# Only runsc protects shared jobs from each other. Elsewhere the sandbox is reset, or else replaced.
protected() { [ "$TEST_RUNTIME" = runsc ]; }

@test "a shared sandbox shows no attributes or IPC objects that an earlier job left" {
    job -j 1 <<'END'
script: |
  import ctypes, os
  libc = ctypes.CDLL(None)
  print(os.listxattr("/workspace"), libc.shmget(7, 0, 0), libc.semget(7, 0, 0), libc.msgget(7, 0))
  eval(os.environ["MATRIX_LEAVE"])
matrix: {leave: ["0", "os.setxattr('/workspace', 'user.note', b'x')", "libc.shmget(7, 99, 0o1600)", "libc.semget(7, 1, 0o1600)", "libc.msgget(7, 0o1600)", "1"]}
isolation: shared
END
    assert_equal "$(sql 'SELECT DISTINCT status, stdout FROM results')" "succeeded|[] -1 -1 -1"
    local after_attributes=cold
    if protected; then after_attributes=reused; fi
    assert_equal "$(sql 'SELECT start_mode FROM results' | xargs)" "cold reused $after_attributes cold cold cold"
}

@test "a message queue that a shared job made as a file is gone for the next" {
    job -j 1 <<<'{command: "ls /dev/mqueue; touch /dev/mqueue/left; echo end", matrix: {n: [1, 2]}, isolation: shared}'
    assert_equal "$(sql 'SELECT DISTINCT status, stdout FROM results')" "succeeded|end"
}

@test "/mnt is writable for each shared job that keeps a file there" {
    job -j 1 <<<'{command: "echo x >/mnt/a; chmod 555 /mnt; true", artifacts: [/mnt/a], matrix: {n: [1, 2]}, isolation: shared}'
    assert_equal "$(sql 'SELECT path FROM artifacts' | xargs)" "_root/mnt/a _root/mnt/a"
}

# forked <DEEDS: one job for each line of Python, in turn. Each first prints what it finds of the jobs before it.
forked() {
    jq -cR '{deed: .}' >deeds.jsonl
    job -j 1 <<'END'
script: |
  import json, os, random, resource, signal, subprocess, sys, time
  others = [pid for pid in os.listdir("/proc") if pid.isdigit() and int(pid) not in (1, os.getpid(), os.getppid())]
  print(hasattr(json, "mark"), os.getenv("MARK"), os.listdir("/tmp"), others, os.nice(0), os.get_blocking(1),
        resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 50, os.getppid() != 1, repr(sys.stdin.read(2)))
  print(random.random(), file=sys.stderr)
  exec(os.environ["MATRIX_CASE_DEED"])
stdin: unread
matrix: {case: {rows: deeds.jsonl}}
preload: [ctypes, json, random, subprocess]
isolation: shared
limits: {timeout: 6s}
END
    assert_equal "$(sql 'SELECT DISTINCT stdout FROM results')" "False None [] [] $(nice) True True True 'un'"
    assert_equal "$(sql "SELECT count(DISTINCT stderr) = count(*) FROM results")" 1
}

endings() { sql "SELECT start_mode, coalesce(exit_code, 'signal ' || signal, status) FROM results" | paste -sd ' '; }

@test "a forked job has its own ending, and leaves nothing to the next" {
    forked <<'END'
json.mark = os.environ["MARK"] = "1"; open("/tmp/mark", "w"); os.set_blocking(1, False); os.nice(3); sys.exit(3)
subprocess.Popen(["sh", "-c", "sleep 600 & sleep 600"], start_new_session=True)
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(600)
import ctypes; [ctypes.CDLL(None).kill(os.getppid(), number) for number in (signal.SIGSTOP, signal.SIGINT)]; sys.exit(4)
open(f"/proc/{os.getppid()}/mem", "r+b")
pass
END
    assert_equal "$(endings)" "cold|3 reused|0 reused|signal 15 reused|timeout reused|4 reused|1 reused|0"
}

@test "a job that would kill the interpreter that forked it, or change what the next inherits, is refused or costs only its sandbox" {
    forked <<'END'
os.kill(os.getppid(), signal.SIGKILL); os._exit(7)
resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (50, 50))
os.setpriority(os.PRIO_PROCESS, os.getppid(), 19)
pass
END
    if protected; then
        assert_equal "$(endings)" "cold|1 reused|1 reused|1 reused|0"
    else
        assert_equal "$(endings)" "cold|7 cold|0 cold|0 cold|0"
    fi
}

@test "a forked job's quick exit loses nothing that the usual one would have written" {
    forked <<'END'
import ctypes as c; libc = c.CDLL(None); libc.fopen.restype = c.c_void_p; libc.fputs(b"1", c.c_void_p(libc.fopen(b"out/n", b"w")))
json.file = open("out/n", "w"); json.file.write("2")
last = type("Last", (), {"__del__": lambda _, open=open: open("out/n", "w").write("3")})()
import atexit; atexit.register(lambda: open("out/n", "w").write("4"))
END
    assert_equal "$(sql 'SELECT group_concat(CAST(content AS TEXT)) FROM artifacts') $(endings)" "1,2,3,4 cold|0 reused|0 reused|0 reused|0"
}

@test "documents with no matrix share a sandbox, and each matrix has its own" {
    job -j 1 <<'END'
{isolation: shared, script: print(1)}
---
{isolation: shared, script: print(2), matrix: {n: [1]}}
---
{isolation: shared, script: print(3)}
END
    assert_equal "$(endings)" "cold|0 cold|0 reused|0"
}

@test "a preload that cannot wait costs shared jobs nothing, and an event says why" {
    job -j 1 <<<'{script: print(1), preload: [this], isolation: shared, matrix: {n: [1, 2]}}'
    assert_equal "$(endings) $(last stdout)" "cold|0 reused|0 1"
    assert_contains "$(sql "SELECT detail FROM events WHERE kind = 'preload_unused' AND job_id = 2")" "it printed"
}

@test "a port or an abstract name that one shared job used is free for the next" {
    policy tested $'extends: strict\nip_sockets: true'
    job -j 1 <<'END'
script: |
  import os, socket
  kind = os.environ["MATRIX_KIND"]
  family, address = (socket.AF_INET, ("127.0.0.1", 8000)) if kind == "tcp" else (socket.AF_UNIX, "\0name")
  with socket.socket(family) as server, socket.socket(family) as client:
      server.bind(address), server.listen(), client.connect(address)
      if kind == "unread":
          socket.send_fds(client, [b"x"], [server.fileno()])
      else:
          server.accept()[0].close(), client.recv(1)
matrix: {kind: [tcp, unread, unix], n: [1, 2]}
isolation: shared
END
    assert_equal "$(sql 'SELECT status, stderr, count(*) FROM results GROUP BY 1, 2')" "succeeded||6"
    assert_equal "$(last start_mode)" reused
}

@test "a lock, or a port that needed no listener, does not outlast its shared job" {
    policy tested $'extends: strict\nip_sockets: true'
    job -j 1 <<'END'
script: |
  import fcntl, os, socket
  lock, port = open(os.__file__), socket.socket()
  fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB), port.bind(("127.0.0.1", 8000))
  if os.environ["MATRIX_KEEP"] == "lock":
      one, other = socket.socketpair()
      socket.send_fds(one, [b"x"], [lock.fileno(), other.fileno()])
  elif os.environ["MATRIX_KEEP"] == "port":
      port.connect(("127.0.0.1", 8000))
matrix: {keep: [lock, port, nothing]}
isolation: shared
END
    assert_equal "$(sql 'SELECT status, stderr, count(*) FROM results GROUP BY 1, 2')" "succeeded||3"
}

@test "a shared job that has used the gateway leaves its sandbox to the next" {
    policy tested 'extends: open'
    job -j 1 <<'END'
script: |
  import os, socket, urllib.parse
  proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
  with socket.create_connection((proxy.hostname, proxy.port)) as line:
      line.sendall(b"GET http://refused.invalid/ HTTP/1.1\r\nHost: refused.invalid\r\n\r\n")
      print(line.recv(12).decode(), end="")
network: {allow: [allowed.invalid]}
matrix: {n: [1, 2, 3]}
isolation: shared
END
    assert_equal "$(endings) $(last stdout)" "cold|0 reused|0 reused|0 HTTP/1.1 403"
}

@test "folders that are on disk are as clean for the next shared job" {
    policy tested 'extends: standard'
    job -j 1 <<'END'
script: |
  import os
  print(sorted(os.listdir()), os.listdir("/tmp"), os.listxattr("."), oct(os.stat(".").st_mode))
  exec(os.environ["MATRIX_DEED"])
matrix: {deed: ["os.makedirs('/tmp/a/b'); os.chmod('/tmp/a', 0); os.mknod('left'); os.chmod('.', 0)", "os.setxattr('.', 'user.a', b'')", pass]}
isolation: shared
limits: {disk: 200M}
END
    assert_equal "$(sql 'SELECT count(DISTINCT stdout) FROM results') $(endings)" "1 cold|0 reused|0 cold|0"
}

@test "a shared job's peak memory is its own, or is not given" {
    job -j 1 <<'END'
script: "import os, time; data = b'x' * (int(os.environ['MATRIX_MIB']) << 20); time.sleep(0.3)"
matrix: {mib: [0, 100, 1, 2]}
isolation: shared
END
    local above_first='(peak_memory_bytes - (SELECT peak_memory_bytes FROM results WHERE id = 1)) >> 20'
    assert_equal "$(sql "SELECT start_mode, $above_first BETWEEN 70 AND 130 FROM results WHERE id = 2")" "reused|1"
    assert_equal "$(sql "SELECT id FROM results WHERE $above_first > 30")" 2
    # Only cgroup v1 lets a peak begin again.
    [ -e /sys/fs/cgroup/cgroup.controllers ] || assert_equal "$(last 'peak_memory_bytes > 0')" 1
}

@test "a shared job has the memory that it would have in a fresh sandbox" {
    job -j 1 <<'END'
script: |
  import os
  exec(os.environ["MATRIX_DEED"])
matrix: {deed: ["for n in range(40000): os.mknod(str(n))", "data = b'x' * (190 << 20)"]}
isolation: shared
limits: {memory: 256M}
END
    assert_equal "$(sql 'SELECT status FROM results' | xargs)" "succeeded succeeded"
}
