#!/usr/bin/env bats
# What every job may count on, on every runtime and in every start mode. helpers.bash says how the runtime is chosen.
#
#   TEST_START_MODE   cold (default), warm, snapshot, reused or forked: how each test's sandbox is made to start
#
# Names that begin with "limit:" or "clean-up:" are the ones that depend on the host's cgroups.

load helpers
load start_modes

# On Kubernetes an operator can accept that a control does not hold; docs/kubernetes.md lists them.
gap_accepted() { grep -qs "accept_gaps:.*$1" "$SANDBATCH_HOME/config.yaml"; }

@test "a job's stdout, stderr and exit code are recorded apart" {
    conform <<<'command: "echo out; echo err >&2; exit 3"'
    assert_status 1
    assert_equal "$(result 'status, reason_code, exit_code, signal, stdout, stderr, stdout_bytes')" $'failed|exit_code|3||out\n|err\n|4'
}

@test "code, inputs, stdin and the environment arrive, and artifacts and the result come back" {
    mkdir lib
    echo 'FACTOR = 2' >lib/settings.py
    printf '1\n2\n3\n' >numbers.txt
    cat >main.py <<'END'
import json, os, sys
from lib.settings import FACTOR
total = FACTOR * sum(map(int, open("in/numbers.txt")))
os.makedirs("out/deep")
open("out/deep/r\u00e9sum\u00e9 1.txt", "w").write(sys.stdin.read() + os.environ["WHO"])
json.dump({"total": total, "big": 2 ** 70}, open("out/result.json", "w"))
END
    conform <<<'{command: [python3, main.py], code: [main.py, lib], inputs: [numbers.txt], stdin: "hello ", env: {WHO: NO}}'
    assert_status 0
    assert_equal "$(result result)" '{"total": 12, "big": 1180591620717411303424}'
    assert_equal "$(sb get "$JOB" 'deep/résumé 1.txt')" "hello NO"
}

@test "file names arrive and return as their exact bytes" {
    local composed=$'caf\xc3\xa9' decomposed=$'cafe\xcc\x81'
    mkdir names
    echo one >"names/$composed"
    echo two >"names/$decomposed"
    conform <<<'{command: "cp names/* out/", code: [names]}'
    assert_status 0
    assert_equal "$(sb get "$JOB" "$composed") $(sb get "$JOB" "$decomposed")" "one two"
}

@test "exit 137 is an exit code, and a signal is a signal" {
    conform <<<'command: "exit 137"'
    assert_equal "$(result 'status, exit_code, signal')" "failed|137|"
    conform <<<'command: "kill -KILL $$"'
    assert_equal "$(result 'status, reason_code, exit_code, signal')" "failed|signal||9"
}

@test "a command that is not in the image fails with 127, and the reason names it" {
    local command
    for command in '[no-such-tool]' '"no-such-tool --now"'; do
        conform <<<"command: $command"
        assert_equal "$(result 'status, reason_code, exit_code')" "failed|command_not_found|127"
        assert_contains "$(result reason)" no-such-tool
    done
}

@test "a script runs through its #! line, and a compiled program gets 126 and the policy that allows it" {
    printf '#!/bin/sh\necho "ran $1"\n' >run.sh
    chmod +x run.sh
    conform <<<'{command: [./run.sh, it], code: [run.sh]}'
    assert_equal "$(result 'status, stdout')" "succeeded|ran it"
    cp /bin/true program
    conform <<<'{command: [./program], code: [program]}'
    assert_equal "$(result 'status, reason_code, exit_code')" "failed|not_executable|126"
    assert_contains "$(result reason)" '"standard"'
}

@test "nothing writable is executable under strict" {
    conform <<<'command: "for d in /workspace /tmp /dev/shm; do cp /bin/true $d/t; $d/t 2>/dev/null; echo $?; done"'
    assert_equal "$(result stdout)" $'126\n126\n126'
}

@test "a job that oversleeps is a timeout, and what it printed and wrote is kept" {
    conform <<'END'
script: |
  import time
  print("first")
  open("out/partial", "w").close()
  time.sleep(600)
limits: {timeout: 3s}
END
    assert_equal "$(result 'status, reason_code, exit_code, run_ms >= 3000, stdout')" "timeout|time_limit||1|first"
    assert_contains "$(result reason)" 3s
    assert_equal "$(sql "SELECT path FROM artifacts WHERE job_id = $JOB")" partial
}

@test "cat with 20 MB of stdin finishes, and every byte is counted" {
    yes 123456789 | head -c 20000000 >big.txt
    conform <<<'{command: [cat], stdin: {path: big.txt}}'
    assert_equal "$(result 'status, stdout_bytes, stdout_truncated')" "succeeded|20000000|1"
}

@test "clean-up: a process left in the background does not hold the job" {
    conform <<<'command: "sleep 600 & echo hi"'
    assert_equal "$(result 'status, stdout')" "succeeded|hi"
}

@test "all 256 bytes are exact in stdout_raw and from logs, and stdout and JSON stay valid" {
    conform <<<'script: "import sys; sys.stdout.buffer.write(bytes(range(256)))"'
    local expected
    expected=$(printf '%02X' {0..255})
    assert_equal "$(result 'hex(stdout_raw)')" "$expected"
    assert_equal "$(sb logs "$JOB" | od -An -v -tx1 | tr -d ' \n' | tr a-f A-F)" "$expected"
    assert_equal "$(result 'length(stdout), unicode(stdout), unicode(substr(stdout, 256))')" "256|65533|65533"
    sb show --json "$JOB" | iconv -f utf-8 -t utf-8 | jq -e '.stdout | length == 256'
}

@test "endless output keeps its head and tail around a count of what is missing" {
    conform <<<'{command: "echo first; yes | head -c 3000000; echo last", limits: {stdout: 1K}}'
    assert_equal "$(result 'status, stdout_bytes, stdout_truncated')" "succeeded|3000011|1"
    [[ $(result stdout) == first*"[sandbatch: 2998987 bytes omitted]"*last ]]
    conform <<<'{command: [yes], limits: {timeout: 1s}}'
    assert_equal "$(result 'status, stdout_truncated, length(stdout_raw) < 1049000')" "timeout|1|1"
}

@test "limit: memory past the limit is oom, and the reason names the limit" {
    conform <<'END'
script: |
  held = []
  while True:
      held.append(b"x" * (16 << 20))
limits: {memory: 128M}
END
    assert_equal "$(result 'status, reason_code')" "oom|memory_limit"
    assert_contains "$(result reason)" 128M
    assert_next_job_runs
}

@test "limit: a job is oom at once when the process that was killed is not its first" {
    [ "$TEST_RUNTIME" != kubernetes ] || skip "a cluster tells of a memory kill only when the container has ended"
    conform <<'END'
script: |
  import subprocess, time
  subprocess.run(["python3", "-c", "import threading; threading.Thread(target=lambda: b'x' * (1 << 30)).start()"])
  time.sleep(600)
limits: {memory: 96M, timeout: 10m}
END
    assert_equal "$(result 'status, run_ms < 300000')" "oom|1"
}

@test "limit: a fork loop meets its limit, and the next job runs" {
    conform <<'END'
script: |
  import os, time
  count = 1
  try:
      while True:
          if os.fork() == 0:
              time.sleep(600)
          count += 1
  except BlockingIOError:
      print(count)
      raise
limits: {pids: 16, timeout: 5m} # an emulated machine forks slowly
END
    if gap_accepted pids; then # the node's own limit stops it, or the memory limit
        [[ $(result 'status, exit_code') =~ ^(failed\|1|oom\|)$ ]] || fail "$(result '*')"
    else
        assert_equal "$(result 'status, exit_code, stdout')" "failed|1|16"
    fi
    assert_next_job_runs
}

@test "limit: a small pids limit still lets a job start" {
    conform <<<'{command: "echo hi", limits: {pids: 8}}'
    assert_equal "$(result 'status, stdout')" "succeeded|hi"
}

@test "limit: each writable folder holds disk and no more" {
    conform <<'END'
command: |
  for folder in /workspace /tmp /dev/shm; do
      head -c 4M /dev/zero >$folder/fits && ! head -c 2M /dev/zero >$folder/more && echo held
  done
  exit 1
limits: {disk: 4M}
END
    assert_equal "$(result 'status, stdout')" $'failed|held\nheld\nheld'
    assert_contains "$(result stderr)" "No space left on device"
    assert_contains "$(result reason)" "limits.disk"
}

@test "limit: a job gets no more CPU than its share" {
    conform <<<'{command: "while :; do :; done", limits: {cpus: 0.2, timeout: 2s}}'
    # In a gVisor pod only the guest counts CPU time, and it counts throttled time as used. The pod's limit is
    # checked in tests/unit/kubernetes_test.c.
    if [[ $TEST_RUNTIME == kubernetes && $(sql "SELECT enforced FROM attempts") == *gVisor* ]]; then
        assert_equal "$(result status)" timeout
        return
    fi
    # The kernel's throttle is the subject here: a slow machine can only lower this figure.
    assert_equal "$(result 'status, cpu_ms BETWEEN 1 AND run_ms * 0.2 + 300')" "timeout|1"
}

@test "thread counts follow cpus" {
    conform <<<'{command: "echo $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS", limits: {cpus: 1.5}}'
    assert_equal "$(result stdout)" "2 2"
}

@test "artifacts past their limit fail the job and are named, and those that fit are kept" {
    conform <<<'{command: "head -c 2M /dev/zero >out/big; truncate -s 1T out/hole; echo ok >out/small", limits: {artifacts: 1M}}'
    assert_equal "$(result 'status, reason_code, exit_code')" "failed|artifact_limit|0"
    assert_equal "$(sql "SELECT path FROM artifacts WHERE job_id = $JOB")" small
    assert_equal "$(sql "SELECT source FROM findings WHERE job_id = $JOB AND kind = 'artifact_limit'")" $'out/big\nout/hole'
}

@test "links and special files among the outputs never reach the host" {
    conform <<<'command: "cd out; ln -s /etc/passwd link; ln -s .. up; mkfifo fifo; echo x >file; chmod 0 file"'
    assert_status 0
    sb get "$JOB" -o fetched
    assert_equal "$(find fetched -mindepth 1 -printf '%P %y\n')" "file f"
    assert_equal "$(sql "SELECT count(*) FROM findings WHERE job_id = $JOB AND kind = 'artifact_type'")" 3
}

@test "clean-up: a job that kills or stops PID 1 ends with a true status, and the next job runs" {
    # gVisor lets a job signal PID 1, and Linux does not.
    conform <<<'command: "kill -KILL 1; sleep 1; echo survived"'
    [[ $(result 'status, reason_code, stdout') =~ ^(failed\|sandbox_died\||succeeded\|exited\|survived)$ ]] || fail "$(result '*')"
    conform <<<'{command: "kill -STOP 1; sleep 600", limits: {timeout: 1s}}'
    assert_equal "$(result status)" timeout
    assert_next_job_runs
}

@test "a job that writes to the guest's descriptors costs at most itself" {
    conform <<<'{command: "for fd in /proc/1/fd/*; do yes garbage | head -c 100000 >$fd; done; true", limits: {timeout: 5s}}'
    [[ $(result 'status, reason_code') =~ ^(succeeded\|exited|failed\|sandbox_died|timeout\|time_limit)$ ]] || fail "$(result '*')"
    assert_next_job_runs
}

@test "a shared job cannot reach the guest or the parent interpreter, or else enforced says so" {
    cp "$ROOT/tests/e2e/programs/hostile_neighbour.py" .
    local command
    for command in 'python3, hostile_neighbour.py' 'env, python3, hostile_neighbour.py'; do # forked, and not
        job -j 1 <<<"{command: [$command], code: [hostile_neighbour.py], preload: [json], isolation: shared, matrix: {n: [1, 2]}}"
        if [ "$TEST_RUNTIME" != runsc ]; then
            assert_equal "$(sql "SELECT DISTINCT json_extract(enforced, '$.sharing') FROM attempts")" "a reset only"
            return
        fi
        assert_equal "$(last 'status, start_mode, stdout, stderr')" "succeeded|reused|2 others, allowed: []|"
    done
    assert_equal "$(adopted 2) $(adopted 4)" "1 0"
    assert_equal "$(sql "SELECT DISTINCT json_extract(enforced, '$.sharing') FROM attempts")" "separate users, and a reset"
}

@test "a job's links lead the guest of a shared sandbox to nothing that the job could not read" {
    job -j 1 <<'END'
command: "ln -s /proc/self/mem mem; for n in 0 1 2 3; do ln -s /proc/self/fd/$n fd$n; done; echo x >own; ln -s own link"
artifacts: [mem, fd0, fd1, fd2, fd3, link]
isolation: shared
matrix: {n: [1, 2]}
END
    assert_equal "$(last 'status, start_mode')" "succeeded|reused"
    assert_equal "$(sql "SELECT DISTINCT path FROM artifacts")" link
}

@test "a job sees nothing of the host's environment, homes or store" {
    export HOST_ONLY=host-marker
    conform <<END
command: |
  env; cat /proc/*/environ /proc/*/cmdline
  for path in "$SANDBATCH_HOME" "$PWD" /home/* /root/* /root/.[a-z]* /dev/mem /var/run/docker.sock; do
      if [ -e "\$path" ]; then echo "sees \$path"; fi
  done
END
    assert_status 0
    assert_contains "$(result stdout)" "HOME=/workspace/"
    assert_lacks "$(result stdout)" host-marker
    assert_lacks "$(result stdout)" "sees /"
}

@test "a job is uid 1000 with no capabilities, and can write only to its three folders" {
    conform <<'END'
script: |
  import ctypes, os
  print(os.getuid(), os.getgid(), os.getcwd())
  print({line.split()[1] for line in open("/proc/self/status") if line.startswith(("CapPrm", "CapEff", "CapBnd"))})
  print("no new privileges", ctypes.CDLL(None).prctl(39, 0, 0, 0, 0))
  # gVisor says EACCES where Linux says EROFS, so the mount's flag is what tells.
  print([line.split()[3].split(",")[0] for line in open("/proc/mounts") if line.split()[1] == "/"][-1])
  for folder in "/", "/etc", "/usr", "/dev", "/home", "/root", "/proc/sys", "/var/tmp", "/tmp", "/dev/shm", os.environ["HOME"]:
      try:
          open(folder + "/probe", "w").close()
          print("writable", folder)
      except OSError:
          pass
END
    assert_equal "$(result stdout)" "1000 1000 /workspace
{'0000000000000000'}
no new privileges 1
ro
writable /tmp
writable /dev/shm
writable /workspace/.home"
}

@test "seccomp denies tracing, bpf, io_uring, mounts, namespaces and IP sockets" {
    cp "$ROOT/tests/e2e/programs/denied_calls.py" .
    conform <<<'{command: [python3, denied_calls.py], code: [denied_calls.py]}'
    assert_equal "$(result 'status, stdout')" "succeeded|14 denied, allowed: []"
}

@test "Python's threads, multiprocessing, asyncio and sqlite3 work" {
    conform <<'END'
script: |
  import asyncio, concurrent.futures, multiprocessing, sqlite3, subprocess
  with concurrent.futures.ThreadPoolExecutor(4) as threads, multiprocessing.get_context("fork").Pool(2) as processes:
      print(sum(processes.map(abs, [-1, -2])), sum(threads.map(abs, [-3, -4])))
  print(asyncio.run(asyncio.sleep(0, "async")), sqlite3.connect("db").execute("SELECT 6 * 7").fetchone()[0])
  subprocess.run(["echo", "child"], check=True)
END
    assert_equal "$(result 'status, stdout')" $'succeeded|3 7\nasync 42\nchild'
}

@test "enforced names what held each control, and timing is measured" {
    conform <<<'command: [sleep, "0.5"]'
    assert_equal "$(result 'run_ms >= 200, startup_ms >= 0, queue_ms >= 0, cpu_ms >= 0, finished_at > started_at')" "1|1|1|1|1"
    sql "SELECT enforced FROM attempts WHERE job_id = $JOB" |
        jq -e --argjson gap "$(gap_accepted pids && echo true || echo false)" \
            '(has("pids") != $gap) and ([.memory, .cpus, .disk, .network, .root, .seccomp, .timeout] | all(type == "string"))'
}

@test "clean-up: a file, process or variable of one job is never seen by the next" {
    conform <<<'{command: "touch left /tmp/left /dev/shm/left $HOME/left; sleep 600 & true", env: {LEFT: "1"}}'
    assert_status 0
    conform <<<'command: "find /workspace /tmp /dev/shm -name left; grep -l ^sleep /proc/[0-9]*/comm; echo ${LEFT-clean}"'
    assert_equal "$(result stdout)" clean
}

@test "limits.stack is the stack of a command, and of a Python that was waiting" {
    job <<'END'
isolation: shared
matrix: {n: [1, 2]}
limits: {stack: 100M}
script: |
  import functools, resource, sys
  sys.setrecursionlimit(10 ** 6)
  depth = functools.lru_cache(None)(lambda n: n and depth(n - 1) + 1)
  print(resource.getrlimit(resource.RLIMIT_STACK)[0] >> 20, depth(40000) if sys.version_info < (3, 12) else 40000)
---
{command: "echo $(($(ulimit -s) / 1024)) 40000", limits: {stack: 100M}}
END
    assert_equal "$(sql 'SELECT DISTINCT status, rtrim(stdout, char(10)) FROM results')" "succeeded|100 40000"
}
