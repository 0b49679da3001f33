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
    reused)
        # shellcheck disable=SC2016
        job -j 1 < <(with_keys '{isolation: shared, env: {PATH: "${{ matrix.path }}"},
            matrix: {path: [/nowhere, "/usr/local/bin:/usr/bin:/bin"]}}' <<<"$manifest")
        # shellcheck disable=SC2034
        status=$(last "status != 'succeeded'")
        ;;
    esac
    JOB=$(last id)
    assert_equal "$(result start_mode)" "$TEST_START_MODE"
}

assert_next_job_runs() {
    job <<<'command: [echo, next]'
    assert_equal "$(last 'status, stdout')" "succeeded|next"
}
