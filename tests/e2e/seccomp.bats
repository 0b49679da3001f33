#!/usr/bin/env bats
# Real programs under the built-in allow-list, and operators' profiles. tests/unit/seccomp_test.c has the rules.
# shellcheck disable=SC2016,SC2154 # jobs' commands are quoted on purpose; bats's `run` sets $stderr

load helpers

# profile JSON: makes it the tested policy's.
profile() {
    echo "$1" >"$SANDBATCH_HOME/policies/profile.json"
    policy tested $'extends: strict\nseccomp: profile.json'
}

# bats test_tags=slow
@test "Python's threads, processes, asyncio, sqlite3 and data libraries run" {
    job <<'END'
limits: {memory: 1G, timeout: 3m}
script: |
  import asyncio, concurrent.futures, multiprocessing, shutil, sqlite3, subprocess
  import matplotlib.pyplot, numpy, pandas

  async def child():
      process = await asyncio.create_subprocess_exec("echo", "3", stdout=subprocess.PIPE)
      return int((await process.communicate())[0])

  with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
      print(sum(pool.map(abs, manager.list([-1, 0]))))
  print(concurrent.futures.ThreadPoolExecutor(2).submit(abs, -2).result())
  print(asyncio.run(child()))
  database = sqlite3.connect("data.db")
  database.execute("PRAGMA journal_mode = WAL")
  print(pandas.read_sql("SELECT 4 AS x", database).x[0])
  print(round(numpy.linalg.det(numpy.diag([1.0, 5.0]))))
  matplotlib.pyplot.plot([1, 2])
  matplotlib.pyplot.savefig("/tmp/plot.png")
  shutil.copy2("/tmp/plot.png", "out")
END
    assert_equal "$(xargs <<<"$output")|$(last stderr)" "1 2 3 4 5|"
    assert_equal "$(sql 'SELECT path FROM artifacts')" plot.png
}

# bats test_tags=needs-runsc-2024
@test "ls -l says nothing of the host's links on stderr" {
    run --separate-stderr sb_exec -- ls -l /usr/bin/awk /etc/os-release
    assert_equal "$status|${#lines[@]}|$stderr" "0|2|"
}

# bats test_tags=slow
@test "shells, Node, git, pip, npm and a compiler run" {
    policy tested 'extends: standard'
    job <<'END'
limits: {memory: 1G, timeout: 3m}
language: bash
script: |
  set -euo pipefail
  cat <(seq 3 | sort -r | xargs) <<<""
  node -e 'new (require("worker_threads").Worker)(`console.log(require("child_process").execSync("echo node") + "")`, {eval: true})'
  git init -q repo && git -C repo -c user.name=n -c user.email=n@example.org commit -q --allow-empty -m git
  git clone -q repo clone && git -C clone log --format=%s
  mkdir -p wheel/w-1.dist-info package && cd wheel
  echo 'print("pip")' >w.py
  printf 'Metadata-Version: 2.1\nName: w\nVersion: 1\n' >w-1.dist-info/METADATA
  printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >w-1.dist-info/WHEEL
  touch w-1.dist-info/RECORD
  python3 -m zipfile -c ../w-1-py3-none-any.whl ./* && cd ..
  python3 -m pip install -q --no-index --target site w-1-py3-none-any.whl && PYTHONPATH=site python3 -m w
  echo '{"name": "p", "version": "1.0.0", "scripts": {"test": "echo npm"}}' >package/package.json
  (cd package && npm install --offline --silent && npm test --silent)
  echo 'int puts(const char *); int main(void) { return puts("cc") < 0; }' >c.c && make -s c && ./c
END
    assert_equal "$(xargs <<<"$output")" "3 2 1 node git pip npm cc"
}

@test "the calls that the list leaves out fail in a real sandbox, and work under a profile that allows them" {
    cat >calls.py <<'END'
import ctypes, errno, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def attempt(name, call):
    try:
        failure = ctypes.get_errno() if call() == -1 else 0
    except OSError as error:
        failure = error.errno
    print(name, errno.errorcode.get(failure, "ok"))
attempt("process_vm_readv", lambda: libc.process_vm_readv(os.getpid(), None, 0, None, 0, 0))
attempt("unshare", lambda: libc.unshare(0))
attempt("ptrace", lambda: libc.ptrace(2, 99999, None, None))
attempt("socket", socket.socket)
attempt("memfd", lambda: os.memfd_create("x"))
END
    job <<<'{code: [calls.py], command: [python3, calls.py]}'
    assert_equal "$(xargs <<<"$output")" "process_vm_readv EPERM unshare EPERM ptrace EPERM socket EPERM memfd ENOSYS"
    profile '{"defaultAction": "SCMP_ACT_ALLOW"}'
    job <<<'{code: [calls.py], command: [python3, calls.py]}'
    assert_contains "$(xargs <<<"$output")" "unshare ok ptrace ESRCH socket EPERM memfd ENOSYS"
}

@test "a profile's argument rules and errno values hold, with a second architecture too" {
    profile '{"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["SCMP_ARCH_X86", "SCMP_ARCH_X32", "SCMP_ARCH_ARM"],
              "syscalls": [{"names": ["fchmod"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28,
                            "args": [{"index": 1, "op": "SCMP_CMP_MASKED_EQ", "value": 2, "valueTwo": 2}]}]}'
    run sb_exec -- python3 -c 'import os; fd = os.open("f", os.O_CREAT); os.fchmod(fd, 0o644); print("ok"); os.fchmod(fd, 0o666)'
    assert_equal "${lines[0]}" ok
    assert_contains "$output" 'No space left on device'
}

@test "check names the calls that a profile lacks, and with those a program starts" {
    profile '{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": ["read", "write"], "action": "SCMP_ACT_ALLOW"}]}'
    echo 'command: [/bin/echo, started]' >job.yaml
    run sb check --policy tested job.yaml
    assert_status 2
    assert_contains "$output" 'cannot start a program: it must also allow execve, openat'
    profile "$(jq --arg names "${output##*allow }" '.syscalls[0].names += ($names | split(", "))' \
        "$SANDBATCH_HOME/policies/profile.json")"
    sb check --policy tested job.yaml
    job <<<'command: [/bin/echo, started]'
    assert_equal "$output" started
}
