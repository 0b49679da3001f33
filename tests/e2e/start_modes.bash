# Runs a manifest so that its sandbox starts in TEST_START_MODE, and checks that it did. Load it after helpers.

TEST_START_MODE=${TEST_START_MODE:-cold}

# result COLUMNS: those columns of the job under test.
result() { sql "SELECT $1 FROM results WHERE id = $JOB"; }

# waiting_sandboxes COUNT: the worker has that many sandboxes, and none is still starting.
waiting_sandboxes() {
    [ "$(find "$SANDBATCH_HOME/run/owners" -mindepth 2 -maxdepth 2 -name '*@*' | wc -l)" = "$1" ] &&
        [ "$(find "$SANDBATCH_HOME/run/owners" -mindepth 3 -maxdepth 3 -name waiting | wc -l)" = "$1" ]
}

start_worker() {
    start "$SANDBATCH" work "$@"
    WORKER=$PID
    eventually worker_serves
}

worker_serves() { grep -q "OFDLCK.*:$(stat -c %i "$SANDBATCH_HOME/run/serving") " /proc/locks; }

# with_keys KEYS <MANIFEST: adds the keys of a flow mapping that the manifest lacks, whatever its YAML style.
with_keys() {
    printf '<<:\n  -\n'
    sed 's/^/    /'
    printf '  - %s\n' "$1"
}

# conform <MANIFEST: like `job`, and sets JOB. Where a job must go first to prepare the sandbox, it is the same job
# with a PATH in which its command cannot be found.
conform() {
    local manifest
    manifest=$(cat)
    case $TEST_START_MODE in
    cold) job <<<"$manifest" ;;
    warm)
        [ -z "${WORKER-}" ] || stop "$WORKER"
        start_worker --warm 1
        job < <(with_keys '{env: {PATH: /nowhere}}' <<<"$manifest")
        eventually waiting_sandboxes 1
        job <<<"$manifest"
        ;;
    snapshot)
        policy tested $'extends: strict\nsnapshots: true'
        job < <(with_keys '{preload: [json]}' <<<"$manifest")
        ;;
    reused | forked) # the same, but that with a preload even a shell's job has a waiting interpreter beside it
        local more='' path=/usr/local/bin:/usr/bin:/bin
        [ "$TEST_START_MODE" = reused ] || more='preload: [json],' path=$(sb_exec -- printenv PATH)
        # shellcheck disable=SC2016
        job -j 1 < <(with_keys '{isolation: shared, env: {PATH: "${{ matrix.path }}"},'"
            $more matrix: {path: [/nowhere, '$path']}}" <<<"$manifest")
        # shellcheck disable=SC2034
        status=$(last "status != 'succeeded'")
        ;;
    esac
    JOB=$(last id)
    assert_equal "$(result start_mode)" "${TEST_START_MODE/forked/reused}"
    [[ $TEST_START_MODE != forked || $manifest != script:* ]] || assert_equal "$(adopted "$JOB")" 1
}

# adopted [ID]: 1 if that job, or the last, ran in the interpreter that had its preloads.
adopted() { sql "SELECT count(*) = 0 FROM events WHERE kind = 'preload_unused' AND job_id = ${1:-$(last id)}"; }

assert_next_job_runs() {
    job <<<'command: [echo, next]'
    assert_equal "$(last 'status, stdout')" "succeeded|next"
}
