-- The tables (singular names) are private. The views (plural names) are the public schema.
-- Every process parses this when it opens the store, so it stays small. Times are milliseconds since the epoch.

CREATE TABLE store_identity (id TEXT NOT NULL);
INSERT INTO store_identity VALUES (lower(hex(randomblob(6))));

-- Content above 8 MiB is NULL here, and is the file blobs/SHA256.
CREATE TABLE blob (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sha256 TEXT NOT NULL UNIQUE, size INTEGER NOT NULL, content BLOB
);

CREATE TABLE policy (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE);

-- ready:       a worker may claim it now, in the order of rank
-- due_ms:      it waits out a back-off until then
-- owner:       the worker that runs it, or gathers its inputs
-- unmet:       how many of the jobs that it needs have yet to succeed
-- unapproved:  it must be approved before it runs
-- retried:     attempts charged to its retries; rerun counts those that were not
-- key_index:   its place among the jobs that share its key; NULL once gc has released the key
-- cancel_code: set when someone has asked to cancel it
-- A job without pack_sha256 never had content, and can never run. Long columns come last, so reads can stop early.
CREATE TABLE job (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    status TEXT NOT NULL,
    reason_code TEXT,
    reason TEXT,
    submitted_ms INTEGER NOT NULL,
    finished_ms INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    ready INTEGER NOT NULL DEFAULT 0,
    rank INTEGER,
    due_ms INTEGER,
    owner TEXT,
    unmet INTEGER NOT NULL DEFAULT 0,
    ungathered INTEGER,
    unapproved INTEGER,
    retried INTEGER NOT NULL DEFAULT 0,
    rerun INTEGER NOT NULL DEFAULT 0,
    cancel_code TEXT,
    cancel_reason TEXT,
    memory_bytes INTEGER,
    cpu_millis INTEGER,
    retries_max INTEGER,
    retries_on INTEGER,
    backoff_ms INTEGER,
    uses_gateway INTEGER,
    sandbox_id INTEGER NOT NULL DEFAULT 0,
    group_id INTEGER,
    parent_id INTEGER,
    schedule TEXT,
    scheduled_ms INTEGER,
    key TEXT,
    key_index INTEGER,
    key_digest TEXT,
    priority INTEGER,
    runtime TEXT,
    image TEXT,
    policy TEXT,
    policy_id INTEGER,
    isolation TEXT,
    pack_sha256 TEXT,
    pack_footprint_bytes INTEGER,
    pack_file_count INTEGER,
    labels TEXT,
    params TEXT,
    command TEXT,
    spec TEXT
);
CREATE INDEX job_line ON job (sandbox_id, rank) WHERE ready;
CREATE INDEX job_due ON job (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX job_owner ON job (owner) WHERE owner IS NOT NULL;
CREATE INDEX job_status ON job (status);
CREATE INDEX job_name ON job (name);
CREATE INDEX job_parent ON job (parent_id) WHERE parent_id IS NOT NULL;
CREATE UNIQUE INDEX job_key ON job (scope, key, key_index) WHERE key_index IS NOT NULL;
CREATE INDEX job_firing ON job (schedule, scheduled_ms) WHERE schedule IS NOT NULL AND finished_ms IS NULL;

-- The parts of a job's pack.
CREATE TABLE part (
    job_id INTEGER, position INTEGER, blob_id INTEGER NOT NULL,
    PRIMARY KEY (job_id, position)
) WITHOUT ROWID;
CREATE INDEX part_blob ON part (blob_id);

-- name is what the manifest called the needed job.
CREATE TABLE need (job_id INTEGER, name TEXT, needed_id INTEGER, PRIMARY KEY (job_id, name, needed_id)) WITHOUT ROWID;
CREATE INDEX need_needed ON need (needed_id);

-- stdout_text and stderr_text are NULL when the raw bytes are valid text already.
CREATE TABLE attempt (
    job_id INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    status TEXT NOT NULL,
    reason_code TEXT,
    reason TEXT,
    exit_code INTEGER,
    signal INTEGER,
    started_ms INTEGER NOT NULL,
    finished_ms INTEGER,
    queue_ms INTEGER,
    startup_ms INTEGER,
    run_ms INTEGER,
    cpu_ms INTEGER,
    peak_memory_bytes INTEGER,
    start_mode TEXT,
    image_digest TEXT,
    stdout_bytes INTEGER,
    stderr_bytes INTEGER,
    stdout_truncated INTEGER,
    stderr_truncated INTEGER,
    enforced TEXT,
    result TEXT,
    stdout_text TEXT,
    stderr_text TEXT,
    stderr_raw BLOB,
    stdout_raw BLOB,
    UNIQUE (job_id, attempt)
);

CREATE TABLE artifact (
    job_id INTEGER, attempt INTEGER, path TEXT, blob_id INTEGER NOT NULL,
    PRIMARY KEY (job_id, attempt, path)
) WITHOUT ROWID;
CREATE INDEX artifact_blob ON artifact (blob_id);

CREATE TABLE finding (
    job_id INTEGER, sequence INTEGER, attempt INTEGER, source TEXT, kind TEXT, action TEXT, detail TEXT,
    PRIMARY KEY (job_id, sequence)
) WITHOUT ROWID;

CREATE TABLE event (
    job_id INTEGER, sequence INTEGER, attempt INTEGER, at_ms INTEGER NOT NULL, kind TEXT NOT NULL, detail TEXT,
    PRIMARY KEY (job_id, sequence)
) WITHOUT ROWID;

-- Finished jobs that on_finish has yet to hear of.
CREATE TABLE outbox (job_id INTEGER PRIMARY KEY, owner TEXT, failures INTEGER NOT NULL DEFAULT 0, due_ms INTEGER NOT NULL);
CREATE INDEX outbox_due ON outbox (owner, due_ms);

CREATE TABLE sandbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    state TEXT NOT NULL,
    owner TEXT,
    scope TEXT NOT NULL,
    reason TEXT,
    idle_ms INTEGER NOT NULL,
    opened_ms INTEGER NOT NULL,
    used_ms INTEGER NOT NULL,
    spec TEXT NOT NULL,
    policy TEXT NOT NULL
);
CREATE INDEX sandbox_owner ON sandbox (owner) WHERE owner IS NOT NULL;

CREATE TABLE schedule (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL DEFAULT '',
    manifest TEXT NOT NULL,
    cron TEXT NOT NULL,
    timezone TEXT NOT NULL,
    overlap TEXT NOT NULL,
    catch_up TEXT NOT NULL,
    envelope TEXT NOT NULL,
    paused INTEGER NOT NULL DEFAULT 0,
    last_ms INTEGER,
    next_ms INTEGER
);
CREATE INDEX schedule_next ON schedule (next_ms) WHERE NOT paused;

-- Tools that MCP clients have made.
CREATE TABLE tool (
    scope TEXT, name TEXT, description TEXT NOT NULL, input_schema TEXT NOT NULL, language TEXT, code TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    PRIMARY KEY (scope, name)
) WITHOUT ROWID;

CREATE VIEW results AS
SELECT j.id, j.name, j.status, j.reason, j.reason_code, exit_code, signal,
    coalesce(stdout_text, CAST(stdout_raw AS TEXT)) AS stdout, coalesce(stderr_text, CAST(stderr_raw AS TEXT)) AS stderr,
    stdout_raw, stderr_raw, stdout_bytes, stderr_bytes, stdout_truncated, stderr_truncated, result,
    command, runtime, image, image_digest, policy, isolation, start_mode, attempts, params, labels, key,
    nullif(scope, '') AS scope, parent_id, schedule,
    strftime('%Y-%m-%d %H:%M:%f', scheduled_ms / 1e3, 'unixepoch') AS scheduled_for, pack_sha256,
    strftime('%Y-%m-%d %H:%M:%f', submitted_ms / 1e3, 'unixepoch') AS submitted_at,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at,
    strftime('%Y-%m-%d %H:%M:%f', j.finished_ms / 1e3, 'unixepoch') AS finished_at,
    queue_ms, startup_ms, run_ms, cpu_ms, peak_memory_bytes, priority, nullif(sandbox_id, 0) AS sandbox
FROM job j LEFT JOIN attempt a ON a.job_id = j.id AND a.attempt = j.attempts;

CREATE VIEW attempts AS
SELECT job_id, attempt, status, reason, reason_code, enforced, exit_code, signal,
    coalesce(stdout_text, CAST(stdout_raw AS TEXT)) AS stdout, coalesce(stderr_text, CAST(stderr_raw AS TEXT)) AS stderr,
    stdout_raw, stderr_raw, stdout_bytes, stderr_bytes, stdout_truncated, stderr_truncated, result,
    image_digest, start_mode,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at,
    strftime('%Y-%m-%d %H:%M:%f', finished_ms / 1e3, 'unixepoch') AS finished_at,
    queue_ms, startup_ms, run_ms, cpu_ms, peak_memory_bytes
FROM attempt;

CREATE VIEW artifacts AS
SELECT job_id, attempt, path, size, sha256, content FROM artifact JOIN blob ON blob.id = blob_id;

CREATE VIEW findings AS
SELECT job_id, nullif(attempt, 0) AS attempt, source, kind, action, detail FROM finding;

CREATE VIEW events AS
SELECT job_id, nullif(attempt, 0) AS attempt, strftime('%Y-%m-%d %H:%M:%f', at_ms / 1e3, 'unixepoch') AS at,
    kind, detail, sequence
FROM event;

CREATE VIEW schedules AS
SELECT name, manifest, cron, timezone, paused,
    strftime('%Y-%m-%d %H:%M:%f', last_ms / 1e3, 'unixepoch') AS last_at,
    strftime('%Y-%m-%d %H:%M:%f', next_ms / 1e3, 'unixepoch') AS next_at,
    overlap, catch_up, nullif(scope, '') AS scope, envelope
FROM schedule;
