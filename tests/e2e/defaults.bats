#!/usr/bin/env bats
# A sandbox's defaults give a program the result that it would have in a plain container, at about the same cost.

load helpers
load start_modes

teardown() {
    if [ -n "${BOX-}" ]; then sb sandbox close "$BOX"; fi
    common_teardown
}

# Prints 200,000 lines, and says on stderr whether that took under 20,000 writes. Unbuffered, it takes 400,000.
write_printer() {
    cat >printer.py <<'END'
import sys
def writes(): return int(dict(line.split() for line in open("/proc/self/io"))["syscw:"])
before = writes()
for i in range(200000): print(i % 10)
print("few" if 0 < writes() - before < 20000 else writes() - before, file=sys.stderr)
END
}

assert_printed_cheaply() { assert_equal "$(last 'start_mode, length(stdout), stderr')" "$1|400000|few"; }

@test "many prints take few system calls: cold, under a shell, warm, forked and in a session" {
    write_printer
    local keys='code: [printer.py], command: [python3, printer.py]'
    job <<<"{$keys}"
    assert_printed_cheaply cold
    job <<<'{code: [printer.py], command: "cd . && python3 printer.py | cat", env: {PYTHONPATH: src}}'
    assert_printed_cheaply cold
    job -j 1 <<<"{$keys, preload: [json], isolation: shared, matrix: {n: [1, 2]}}"
    assert_printed_cheaply reused
    assert_equal "$(adopted)" 1

    TEST_START_MODE=warm conform <<<"{$keys, preload: [json]}"
    assert_printed_cheaply warm
    assert_equal "$(adopted)" 1
    stop "$WORKER"

    BOX=$(sb sandbox open --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested --session 3>&-)
    sb sandbox exec "$BOX" -- python3 -c "$(<printer.py)"$'\nsys.stdout.close()' >/dev/null
    assert_printed_cheaply reused
    sb sandbox exec "$BOX" -- python3 -c "$(<printer.py)" >/dev/null
    assert_printed_cheaply reused
}

@test "output keeps its order and its last lines, however a script that printed fast goes on" {
    jq -cR '{deed: .}' >deeds.jsonl <<'END'
print("last"); os._exit(0)
print("last"); os.kill(os.getpid(), 9)
sys.stdout.buffer.write(b"last\n"); os.abort()
print("la", end=""); subprocess.run(["echo", "st"])
print("la", end=""); os.wait() if os.fork() else print("st")
print("la", end=""); multiprocessing.Pool(1).map(os.system, ["echo st"])
time.sleep(0.3); print("last"); ctypes.string_at(0)
print("last"); exec("while True: pass")
END
    job <<'END'
script: |
  import ctypes, multiprocessing, os, subprocess, sys, time
  for i in range(5000): print(i % 10)
  exec(os.environ["MATRIX_CASE_DEED"])
matrix: {case: {rows: deeds.jsonl}}
limits: {timeout: 5s}
END
    assert_equal "$(sql "SELECT length(stdout), substr(stdout, -5, 4), count(*) FROM results GROUP BY 1, 2")" "10005|last|8"
}

@test "a job's own sitecustomize runs, and its own choice of buffering holds" {
    mkdir lib
    echo 'print("mine")' >lib/sitecustomize.py
    job <<'END'
code: [lib]
env: {PYTHONPATH: lib, SHOW: "import sys; print(type(sys.stdout.buffer).__name__, sys.stdout.write_through, sys.path[1])"}
command: python3 -u -c "$SHOW"; PYTHONUNBUFFERED=1 python3 -c "$SHOW"; PYTHONUNBUFFERED= python3 -c "$SHOW"
END
    assert_equal "$(last stdout | xargs)" \
        "mine FileIO True /workspace/lib mine FileIO True /workspace/lib mine BufferedWriter False /workspace/lib"
}

@test "git commits in a repository that the job made or cloned, under the job's own name if it gives one" {
    job <<'END'
command: |
  set -e
  git init -q first; git -C first commit -q --allow-empty -m one
  git clone -q first second; cd second; git commit -q --allow-empty -m two
  git config --global user.name Ada; git commit -q --allow-empty -m three
  git log --format='%an <%ae>'
END
    assert_equal "$(last stdout | xargs)" "Ada <sandbox@localhost> sandbox <sandbox@localhost> sandbox <sandbox@localhost>"
}

@test "a job does not inherit the worker's soft limit on open files" {
    ulimit -Sn 256
    job <<<'script: "import os; print(len([os.dup(0) for _ in range(1000)]))"'
    assert_equal "$(last 'status, stdout')" "succeeded|1000"
}

@test "the standard streams can be opened by name" {
    job <<<'{command: "cat /dev/stdin >/dev/stdout; echo err >/dev/stderr; cat /dev/fd/0 >/dev/null", stdin: text}'
    assert_equal "$(last 'status, stdout, stderr')" "succeeded|text|err"
}
