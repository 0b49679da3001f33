# Shared by the tests of workers, schedules and pipelines. Load it after helpers.

# queue <MANIFEST: submits it, and prints the ids.
queue() { sb submit -; }

# worker [FLAG...]: starts a lasting worker, with its id in $PID.
worker() { start "$SANDBATCH" work "$@"; }

# until_status ID STATUS
until_status() { eventually sql_is "SELECT status FROM results WHERE id = $1" "$2"; }

has_printed() { sb logs "$1" | grep -q -- "$2"; }

# until_printed ID TEXT: waits until the job's command is really under way.
until_printed() { eventually has_printed "$1" "$2"; }

# attempts ID: the status of each attempt.
attempts() { sql "SELECT group_concat(status, ' ') FROM (SELECT status FROM attempts WHERE job_id = $1 ORDER BY attempt)"; }

# The most attempts that ever ran at once.
peak_concurrency() {
    sql "SELECT max((SELECT count(*) FROM attempts b WHERE b.started_at <= a.started_at AND b.finished_at > a.started_at))
         FROM attempts a"
}

# The jobs' names, in the order in which they started. A claim is a commit, so rows of one millisecond are rare; the
# private table's own order settles those.
start_order() { sql "SELECT group_concat(name, ' ') FROM (SELECT name FROM attempt JOIN job ON id = job_id ORDER BY attempt.rowid)"; }

# make_due NAME: brings a schedule's next firing forward to now. `resume` changes nothing more, but wakes the workers.
make_due() {
    sql "UPDATE schedule SET next_ms = $(date +%s%3N) WHERE name = '$1'"
    sb schedule resume "$1"
}

# A credential of GitHub's form, made up, and in pieces so that no scanner takes it for a real one.
fake_token() { printf 'gh%s_%s' p a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5; }

# Succeeds if no file of the store holds the text.
store_lacks() { ! grep -rqaF -- "$1" "$SANDBATCH_HOME" || fail "the store holds $1"; }
