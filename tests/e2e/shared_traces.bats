#!/usr/bin/env bats
# What a job can leave that emptying folders does not remove.

load helpers

@test "a shared sandbox in which a job left attributes or IPC objects is not used again" {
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
    assert_equal "$(sql 'SELECT start_mode FROM results' | xargs)" "cold reused cold cold cold cold"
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
os.kill(os.getppid(), signal.SIGSTOP); os.kill(os.getppid(), signal.SIGINT); sys.exit(4)
open(f"/proc/{os.getppid()}/mem", "r+b")
pass
END
    assert_equal "$(endings)" "cold|3 reused|0 reused|signal 15 reused|timeout reused|4 reused|1 reused|0"
}

@test "a job that kills the interpreter that forked it, or changes what the next would inherit, costs only its sandbox" {
    forked <<'END'
os.kill(os.getppid(), signal.SIGKILL); os._exit(7)
resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (50, 50))
os.setpriority(os.PRIO_PROCESS, os.getppid(), 19)
pass
END
    assert_equal "$(endings)" "cold|7 cold|0 cold|0 cold|0"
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
