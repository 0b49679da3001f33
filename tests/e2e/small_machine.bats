#!/usr/bin/env bats
# A sandbox looks like a small machine: its own memory, CPUs and folders. helpers.bash says how the runtime is chosen.

load helpers
load queue

files_are() { sql "SELECT json_extract(enforced, '\$.files') FROM attempts ORDER BY job_id DESC LIMIT 1"; }

keeps_files_in_memory() { [[ $TEST_RUNTIME != runsc || $("${SANDBATCH_RUNSC:-runsc}" --version) == *202[23]* ]]; }

assert_says_files_are_in_memory() {
    job <<<'{command: "true", limits: {disk: 200M}}'
    assert_equal "$(sql "SELECT status, enforced ->> 'files' FROM attempts")" "succeeded|in memory"
}

@test "under standard, programs run from /tmp and /var/tmp, and a job sees its own memory and CPUs" {
    policy tested "extends: standard"
    job <<'END'
command: |
  for folder in /tmp /var/tmp /dev/shm; do cp /bin/true $folder/t; $folder/t 2>/dev/null; echo $?; done
  awk '/^MemTotal/ { print $2 / 1024 }' /proc/meminfo
  python3 -c 'import os; print(os.cpu_count())'
  echo $GOMEMLIMIT
limits: {memory: 200M, cpus: 0.9}
END
    assert_equal "$(last stdout | xargs) $(files_are)" "0 0 126 200 1 150MiB in memory"
}

@test "a large disk holds its limit, and stays noexec under strict" {
    job <<'END'
command: |
  test -d /var/tmp && cp /bin/true /tmp/t && cp /bin/true t; /tmp/t; echo $?; ./t; echo $?
  head -c 64M /dev/zero >fits && ! head -c 4M /dev/zero >more && echo held
limits: {disk: 66M}
END
    assert_equal "$(last stdout | xargs)" "126 126 held"
}

# bats test_tags=slow
@test "files on disk need no memory" {
    if keeps_files_in_memory; then
        assert_says_files_are_in_memory
        return
    fi
    truncate -s 130M big.bin
    job <<'END'
command: wc -c <in/big.bin; cat in/big.bin >/tmp/copy && cmp in/big.bin /tmp/copy && echo same
inputs: [big.bin]
limits: {memory: 96M, disk: 200M, timeout: 10m}
END
    assert_equal "$(last 'status, stdout' | xargs) $(files_are)" "succeeded|136314880 same on disk"
}

@test "files on disk are gone after a crash" {
    if keeps_files_in_memory; then
        assert_says_files_are_in_memory
        return
    fi
    queue <<<'{command: "head -c 9M /dev/urandom >f; echo up; sleep 600", limits: {disk: 1G, timeout: 1h}}'
    worker
    until_printed 1 up
    [ -n "$(find "$SANDBATCH_HOME/run/owners" -type f -size +8M)" ] || fail "found no file on disk"
    crash "$PID"
    sb cancel 1
    sb work --drain
    assert_nothing_left
}
