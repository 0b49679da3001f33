#!/usr/bin/env bats
# Warm pools and the waiting interpreter.

load helpers
load images
load serve
load start_modes

# warm_up [KEYS]: a worker with one sandbox ready for jobs that have those keys.
warm_up() {
    start_worker --warm 1
    job <<<"{command: ['true'], ${1-}}"
    eventually waiting_sandboxes 1
}

sandboxes() { find "$SANDBATCH_HOME/run/owners" -mindepth 2 -maxdepth 2 -name '*@*' -printf '%f\n'; }

@test "a job's own code, environment, time-out and inputs never force a cold start" {
    warm_up
    head -c 5M /dev/urandom >blob.bin
    echo 'wc -c <in/blob.bin; echo $WHO' >tool.sh
    job <<<'{command: [sh, tool.sh], code: [tool.sh], inputs: [blob.bin], env: {WHO: me}, limits: {timeout: 3h}}'
    assert_equal "$(last 'start_mode, stdout')" $'warm|5242880\nme'
}

@test "a sandbox serves one job, and other limits get other sandboxes" {
    warm_up
    local first
    first=$(sandboxes)
    job <<<'command: ["true"]'
    eventually waiting_sandboxes 1
    [ "$(sandboxes)" != "$first" ]
    job <<<'{command: ["true"], limits: {memory: 200M}}'
    assert_equal "$(sql 'SELECT start_mode FROM results ORDER BY id' | xargs)" "cold warm cold"
    eventually waiting_sandboxes 2
}

# bats test_tags=slow
@test "time spent waiting and importing is not the job's" {
    warm_up "preload: [pandas]"
    sleep 2
    job <<<'{script: "import pandas; print(pandas.Series([1, 2]).sum())", preload: [pandas]}'
    assert_equal "$(last 'start_mode, stdout')" "warm|3"
    # The job's clock runs inside the time between its claim and its record, and its CPU inside that on each core.
    local span="(julianday(finished_at) - julianday(started_at)) * 86400000 + 20"
    assert_equal "$(last "startup_ms + run_ms <= $span, cpu_ms <= $(nproc) * ($span)")" "1|1"
}

@test "a sandbox that died while waiting costs the job nothing" {
    warm_up
    local name
    name=$(sandboxes)
    if [ "$TEST_RUNTIME" = docker ]; then
        docker kill "${name#*@}"
    else
        xargs kill -KILL <"$(head -n 1 "$SANDBATCH_HOME"/run/owners/*/"$name"/cgroups)/cgroup.procs" || true
    fi
    job <<<'command: [echo, fine]'
    assert_equal "$(last 'status, attempts, stdout')" "succeeded|1|fine"
}

@test "idle sandboxes are retired" {
    start_worker --warm 1 --warm-idle 1h
    job <<<'command: ["true"]'
    eventually waiting_sandboxes 1
    stop "$WORKER"
    start_worker --warm 1 --warm-idle 2s
    job <<<'command: ["true"]'
    eventually waiting_sandboxes 0
    kill -0 "$WORKER"
}

@test "the pool stays within its memory budget" {
    start_worker --warm 4 --warm-memory 1M 2>worker.log
    job <<<'command: [sleep, "1"]'
    job <<<'command: ["true"]'
    assert_equal "$(last start_mode)" cold
    eventually waiting_sandboxes 0
    assert_equal "$(grep -c 'raise --warm-memory' worker.log)" 1
}

@test "the idle sandboxes of shared tokens stay within the memory budget too" {
    serve --warm-memory 2M
    local name secret
    for name in one two three; do
        secret=$(token "$name" submit --isolation shared)
        post "$secret" '/v1/jobs?wait=60s' '{"script": "print(1)", "preload": ["decimal"]}'
    done
    assert_equal "$(sql 'SELECT DISTINCT status, isolation FROM results')" "succeeded|shared"
    EVENTUALLY_SECONDS=10 eventually waiting_sandboxes 0
    assert_contains "$(<"$SERVE_LOG")" "raise --warm-memory"
}

@test "a small budget is used by a sandbox that fits it" {
    start_worker --warm 1 --warm-memory 90M
    job <<<'{command: ["true"], limits: {memory: 80M}}'
    eventually waiting_sandboxes 1
    job <<<'{command: ["true"], limits: {memory: 80M}}'
    assert_equal "$(last start_mode)" warm
}

# same_as_cold KEYS: the job gives the same in a waiting interpreter as it does cold. Sets ADOPTED to 1 or 0.
# PRELOAD names other modules to preload. With FORKED, the second job of a shared sandbox must give the same too.
same_as_cold() {
    local preload="preload: [${PRELOAD-decimal, random, logging}]"
    local manifest="{$preload, $1}" seen='status, exit_code, signal, stdout, stderr' cold
    if [ -z "${WORKER-}" ]; then warm_up "$preload"; fi
    echo "$manifest" >cold.yaml
    sb run --home "$BATS_TEST_TMPDIR/cold" --runtime "$TEST_RUNTIME" cold.yaml >/dev/null 2>&1 || true
    cold=$(SANDBATCH_HOME=$BATS_TEST_TMPDIR/cold last "$seen, (SELECT group_concat(sha256) FROM artifacts WHERE job_id = id)")
    eventually waiting_sandboxes 1
    job <<<"$manifest"
    assert_equal "$(last start_mode)" warm
    assert_equal "$(last "$seen, (SELECT group_concat(sha256) FROM artifacts WHERE job_id = id)")" "$cold"
    ADOPTED=$(adopted)
    [ -n "${FORKED-}" ] || return 0
    echo "{isolation: shared, matrix: {n: [1, 2]}, $preload, $1}" >cold.yaml
    sb run --home "$BATS_TEST_TMPDIR/cold" --runtime "$TEST_RUNTIME" -j 1 cold.yaml >/dev/null 2>&1 || true
    local SANDBATCH_HOME=$BATS_TEST_TMPDIR/cold
    assert_equal "$(last "start_mode, $seen, (SELECT group_concat(sha256) FROM artifacts WHERE job_id = id)")" "reused|$cold"
    assert_equal "$(adopted)" "$ADOPTED"
}

@test "a script cannot tell a waiting or a forked interpreter from a new one" {
    mkdir tools
    cp "$ROOT/tests/e2e/programs/self_portrait.py" tools/
    echo 'VALUE = 7' >tools/neighbour.py
    FORKED=1 same_as_cold 'command: [python3, tools/self_portrait.py, -x, "é b"], code: [tools], stdin: "line", env: {WHO: me}'
    assert_equal "$ADOPTED $(last 'status, exit_code')" "1 failed|1"
    assert_contains "$(last stdout)" "neighbour 7"
    assert_equal "$(sb get "$(last id)" unflushed.txt)" "kept"
}

@test "nor can a -c command, and exit codes and signals are the interpreter's own" {
    same_as_cold 'command: [python3, -c, "import sys; print(sorted(globals()), sys.argv, sys.path, __loader__); 1 / 0", a]'
    assert_equal "$ADOPTED" 1
    same_as_cold 'script: "raise SystemExit(42)"'
    FORKED=1 same_as_cold 'script: "raise KeyboardInterrupt"'
    assert_equal "$ADOPTED $(last signal)" "1 2"
}

# bats test_tags=slow
@test "a waiting interpreter's quick exit loses nothing that the usual one would have written" {
    local script
    while read -r -u 4 script; do
        echo "$script" >last_words.py
        PRELOAD="" same_as_cold 'command: [python3, last_words.py], code: [last_words.py]'
        assert_equal "$ADOPTED $(last stdout)" "1 kept"
    done 4<<'END'
print("kept", end="")
import ctypes; ctypes.CDLL(None).printf(b"kept")
import sys; sys.file = open(1, "w", closefd=False); sys.file.write("kept")
import os; last = type("Last", (), {"__del__": lambda _, write=os.write: write(1, b"kept")})()
import sys; many = [[n] for n in range(200000)]; sys.file = open(1, "w", closefd=False); sys.file.write("kept")
import gc; file = open(1, "w", closefd=False); file.write("kept"); gc.freeze()
import functools, os, weakref; a = set(); r = weakref.ref(a, functools.partial(eval("lambda _: w(1, b'kept')", {"w": os.write})))
import os, sys, weakref; a = set(); sys.r = weakref.proxy(a, eval("lambda _: w(1, b'kept')", {"w": os.write}))
import os; bare = type("Bare", (), {"__slots__": (), "__del__": lambda _, write=os.write: write(1, b"kept")})()
import gc; late = type("Late", (), {"__del__": lambda _: print("!")})(); print("kept", end=""); gc.freeze()
nosy = type("Nosy", (), {"__getattribute__": print})(); print("kept", end="")
import importlib.util as u, sys; s = u.find_spec("this"); m = sys.modules["this"] = u.module_from_spec(s); u.LazyLoader(s.loader).exec_module(m); print("kept", end="")
END
}

@test "a warm job's quick exit does not skip a preloaded library's own" {
    PRELOAD=ctypes same_as_cold "script: 'import ctypes; ctypes.CDLL(None).printf(b\"kept\")'"
    assert_equal "$ADOPTED $(last stdout)" "1 kept"
}

@test "a command string goes to the waiting interpreter only where the shell would do no more than run it" {
    local show="import os, sys; print(sys.argv, os.environ[\\\"PWD\\\"])"
    same_as_cold "command: \"python3 -c '$show' '\$HOME *' \\\"a  b\\\"c '' \\n\""
    assert_equal "$ADOPTED $(last stdout)" "1 ['-c', '\$HOME *', 'a  bc', ''] /workspace"
    same_as_cold "command: \"python3 -c '$show' \\\"\$HOME\\\"\""
    assert_equal "$ADOPTED $(last stdout)" "0 ['-c', '/workspace/.home'] /workspace"
}

# bats test_tags=slow
@test "a job that could tell the difference gets a new interpreter, and an event says so" {
    echo 'print("my own")' >random.py
    FORKED=1 same_as_cold 'script: "import random", code: [random.py]'
    assert_equal "$ADOPTED $(last stdout)" "0 my own"
    same_as_cold 'script: "print(hash(\"a\"))", env: {PYTHONHASHSEED: "1"}'
    assert_equal "$ADOPTED" 0
    same_as_cold 'script: "def broken(:"'
    assert_contains "$(last stderr)" SyntaxError
    same_as_cold 'command: [python3, -O, -c, "print(__debug__)"]'
    assert_equal "$ADOPTED $(last stdout)" "0 False"
}

@test "a preloaded module sees the variables that a script, or a module of the job's, sets before it imports that" {
    echo 'import os; os.environ["PYTHONTZPATH"] = "/mine"' >settings.py
    job -j 1 <<'END'
script: "${{ matrix.first }}; import zoneinfo; print(zoneinfo.TZPATH == ('/mine',))"
matrix: {first: ["import os; os.environ['PYTHONTZPATH'] = '/mine'", "import settings", "import os; os.environ['OTHER'] = '1'"]}
code: [settings.py]
preload: [zoneinfo]
isolation: shared
END
    assert_equal "$(sql 'SELECT stdout FROM results' | xargs) $(adopted 3)" "True True False 1"
}

@test "a preload that cannot be imported costs the job nothing" {
    warm_up "preload: [no_such_module]"
    job <<<'{script: "print(1)", preload: [no_such_module]}'
    assert_equal "$(last 'status, start_mode, stdout')" "succeeded|warm|1"
    assert_contains "$(sql "SELECT detail FROM events WHERE kind = 'preload_unused'")" "No module named 'no_such_module'"
}

@test "a script that is read from stdin is not taken for an empty one" {
    PRELOAD=decimal same_as_cold 'command: [python3, /dev/stdin], stdin: "print(6 * 7)"'
    assert_equal "$(last stdout)" 42
}

# bats test_tags=slow
@test "a script whose compiling warns more than a pipe holds still runs" {
    yes 'x = id is 1' | head -n 2000 >noisy.py
    same_as_cold 'command: [python3, noisy.py], code: [noisy.py], limits: {timeout: 20s}'
    assert_equal "$(last status)" succeeded
}

# bats test_tags=slow
@test "a spawned process can hand back the script's own classes when multiprocessing is preloaded" {
    cat >spawn.py <<'END'
import multiprocessing
class Answer: pass
def answer(line): line.send(Answer())
if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=answer, args=[theirs]).start()
    print(type(ours.recv()) is Answer)
END
    PRELOAD=multiprocessing same_as_cold 'command: [python3, spawn.py], code: [spawn.py]'
    assert_equal "$ADOPTED $(last stdout)" "1 True"
}

# bats test_tags=slow
@test "a settings file that a preload looked for is not ignored" {
    local PRELOAD=matplotlib script='script: "import matplotlib; print(matplotlib.rcParams[\"lines.linewidth\"])"'
    same_as_cold "$script"
    assert_equal "$ADOPTED" 1
    echo 'lines.linewidth: 9' >matplotlibrc
    same_as_cold "$script, code: [matplotlibrc]"
    assert_equal "$ADOPTED $(last stdout)" "0 9.0"
}

# bats test_tags=slow
@test "modules are found where an image's PYTHONPATH leads into the workspace" {
    mkdir root lib
    { echo /usr/bin/python3 && ldd /usr/bin/python3 | grep -o '/[^ ]*'; } | xargs cp --parents --target-directory root
    /usr/bin/python3 -c 'import encodings, os; print(os.__file__, *encodings.__path__)' |
        xargs cp --recursive --parents --target-directory root
    mkdir "$(echo root/usr/lib/python3.*)/lib-dynload" # or Python warns, and never waits
    tar -C root -cf root.tar .
    layout oci root.tar --config '{"Env": ["PYTHONPATH=/workspace/lib"]}'
    sb image import searching oci
    echo 'print("found")' >lib/mine.py
    TEST_IMAGE=searching warm_up
    TEST_IMAGE=searching job <<<'{script: import mine, code: [lib]}'
    assert_equal "$(last 'start_mode, stdout')" "warm|found"
}
