-- spec_sha256: the digest of spec; NULL for a job that 1.0.0 stored
-- claimant:    set with owner, by a worker that knows this version
ALTER TABLE job ADD COLUMN spec_sha256 TEXT;
ALTER TABLE job ADD COLUMN claimant TEXT;
ALTER TABLE policy ADD COLUMN sha256 TEXT;

-- A 1.0.0 worker that was running before this migration may finish the jobs of its time. It would ignore what is new in
-- a later one, and record a wrong result.
CREATE TRIGGER job_needs_newer_worker BEFORE UPDATE OF owner ON job
WHEN new.owner IS NOT NULL AND new.spec_sha256 IS NOT NULL AND new.claimant IS NOT new.owner
BEGIN SELECT raise(ABORT, 'a newer sandbatch has upgraded this store; restart this worker'); END;

-- A blob whose sha256 starts with p has no content of its own: it is these blobs, joined.
CREATE TABLE piece (blob_id INTEGER, position INTEGER, piece_id INTEGER NOT NULL, PRIMARY KEY (blob_id, position)) WITHOUT ROWID;
CREATE INDEX piece_content ON piece (piece_id);
CREATE TRIGGER blob_takes_its_pieces AFTER DELETE ON blob BEGIN DELETE FROM piece WHERE blob_id = old.id; END;

-- What is owed once a job has finished. kind is 'delivery', with a folder as its target, or 'on_finish', with a
-- schedule's command or '' for that of config.yaml. due_ms is NULL until the job has finished. owner is '' while
-- nobody has claimed the entry, which hides it from a 1.0.0 worker that is still running; the defaults are for that one.
ALTER TABLE outbox RENAME TO old_outbox;
CREATE TABLE outbox (
    job_id INTEGER, kind TEXT DEFAULT 'on_finish', target TEXT DEFAULT '', owner TEXT, due_ms INTEGER,
    failures INTEGER NOT NULL DEFAULT 0, failure TEXT,
    PRIMARY KEY (job_id, kind, target)
) WITHOUT ROWID;
INSERT INTO outbox SELECT job_id, 'on_finish', '', coalesce(owner, ''), due_ms, failures, NULL FROM old_outbox;
DROP TABLE old_outbox;
CREATE INDEX outbox_due ON outbox (owner, due_ms);

ALTER TABLE schedule ADD COLUMN deliver TEXT;
ALTER TABLE schedule ADD COLUMN on_finish TEXT;

-- Each `sandbatch work`, from its start until it has ended or its death is noticed. name is its name as an owner.
CREATE TABLE worker (
    name TEXT PRIMARY KEY, slots INTEGER NOT NULL, drain INTEGER NOT NULL, started_ms INTEGER NOT NULL,
    seen_ms INTEGER NOT NULL
) WITHOUT ROWID;

-- The jobs that build a set-up. A job that uses one needs it, under the name ''. key is the digest of all that decides
-- what it holds but the image's content, which image_id stands for.
CREATE TABLE setup (job_id INTEGER PRIMARY KEY, key TEXT NOT NULL, image_id TEXT, removed INTEGER NOT NULL DEFAULT 0);
CREATE INDEX setup_key ON setup (key);
ALTER TABLE sandbox ADD COLUMN setup_id INTEGER;

-- cause: the wall that reason names
ALTER TABLE attempt ADD COLUMN compile_ms INTEGER;
ALTER TABLE attempt ADD COLUMN cause TEXT;

-- run_when: finished or failed, for a job whose `unmet` counts the needs that have yet to end in any way
ALTER TABLE job ADD COLUMN run_when TEXT;
ALTER TABLE artifact ADD COLUMN executable INTEGER;

-- A version of a state. Its blob is a part of a pack. job_id made it; copy_of is the version that a rollback went to.
CREATE TABLE state_version (
    id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL,
    job_id INTEGER, copy_of INTEGER, created_ms INTEGER NOT NULL, blob_id INTEGER NOT NULL,
    size INTEGER NOT NULL, footprint INTEGER NOT NULL, files INTEGER NOT NULL,
    UNIQUE (scope, name, version)
);
CREATE INDEX state_blob ON state_version (blob_id);

-- state_id, state_version: the version that the job's last attempt started from; 0 for an empty state
-- state_pinned:            it starts from that version again, keeps nothing, and so need not wait for its turn
ALTER TABLE job ADD COLUMN state TEXT;
ALTER TABLE job ADD COLUMN state_id INTEGER;
ALTER TABLE job ADD COLUMN state_version INTEGER;
ALTER TABLE job ADD COLUMN state_pinned INTEGER NOT NULL DEFAULT 0;
CREATE INDEX job_state_seen ON job (state_id) WHERE state_id IS NOT NULL;

-- replay_of: the job whose transcript answers this one's service calls
ALTER TABLE job ADD COLUMN replay_of INTEGER;

-- A call with a budget is inserted before it goes out, with an estimate as charged_tokens and no duration_ms.
-- day:      since the epoch, in UTC
-- refused:  by a budget; kept only so that a replay can repeat it
-- replayed: made in a replay; replays is the sequence of the recorded call that answered it
CREATE TABLE service_call (
    job_id INTEGER NOT NULL, attempt INTEGER NOT NULL, sequence INTEGER NOT NULL, service TEXT NOT NULL,
    day INTEGER NOT NULL, refused INTEGER NOT NULL, replayed INTEGER NOT NULL, replays INTEGER, status INTEGER,
    started_ms INTEGER NOT NULL, duration_ms INTEGER, input_tokens INTEGER, output_tokens INTEGER,
    charged_tokens INTEGER NOT NULL, recorded INTEGER NOT NULL DEFAULT 0, request_truncated INTEGER NOT NULL,
    response_truncated INTEGER NOT NULL DEFAULT 0, redacted INTEGER NOT NULL DEFAULT 0,
    method TEXT NOT NULL, path TEXT NOT NULL, model TEXT, problem TEXT, digest TEXT, head, request, response,
    UNIQUE (job_id, attempt, sequence)
);
CREATE INDEX service_call_open ON service_call (service) WHERE duration_ms IS NULL;
CREATE TRIGGER job_takes_its_calls AFTER DELETE ON job BEGIN DELETE FROM service_call WHERE job_id = old.id; END;

-- What daily budgets count. gc leaves it, so that removing jobs frees no budget.
CREATE TABLE service_day (
    day INTEGER, service TEXT, url TEXT, calls INTEGER NOT NULL, tokens INTEGER NOT NULL,
    PRIMARY KEY (day, service, url)
) WITHOUT ROWID;

-- Views come last. One that has gained columns is made again, with the new ones at its end.
DROP VIEW results;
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
    queue_ms, startup_ms, run_ms, cpu_ms, peak_memory_bytes, priority, nullif(sandbox_id, 0) AS sandbox, compile_ms, cause,
    state, state_version
FROM job j LEFT JOIN attempt a ON a.job_id = j.id AND a.attempt = j.attempts;

DROP VIEW schedules;
CREATE VIEW schedules AS
SELECT name, manifest, cron, timezone, paused,
    strftime('%Y-%m-%d %H:%M:%f', last_ms / 1e3, 'unixepoch') AS last_at,
    strftime('%Y-%m-%d %H:%M:%f', next_ms / 1e3, 'unixepoch') AS next_at,
    overlap, catch_up, nullif(scope, '') AS scope, envelope, deliver, on_finish
FROM schedule;

-- A reader of the view cannot test the worker's lock, so `alive` goes by its heartbeat, which comes each minute.
CREATE VIEW workers AS
SELECT name, CAST(substr(name, 1, instr(name, '-') - 1) AS INTEGER) AS pid,
    seen_ms > (strftime('%s', 'now') - 150) * 1000 AS alive,
    (SELECT count(*) FROM job WHERE owner = worker.name) AS running, slots, drain,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at,
    strftime('%Y-%m-%d %H:%M:%f', seen_ms / 1e3, 'unixepoch') AS seen_at
FROM worker;

CREATE VIEW setups AS
SELECT r.id, iif(removed, 'removed', r.status) AS status, r.scope, r.runtime, r.image, r.image_digest, r.policy,
    (SELECT json_extract(spec, '$.setup') FROM job WHERE id = r.id) AS recipe, s.key AS recipe_sha256,
    iif(r.status = 'succeeded', result, NULL) AS packages, sha256, size,
    iif(r.status = 'succeeded', finished_at, NULL) AS built_at,
    (SELECT count(*) FROM need WHERE needed_id = r.id AND name = '') AS jobs
FROM setup s JOIN results r ON r.id = s.job_id
    LEFT JOIN artifact a ON r.status = 'succeeded' AND a.job_id = r.id AND attempt = r.attempts AND path = 'setup.tar'
    LEFT JOIN blob ON blob.id = blob_id;

CREATE VIEW job_setups AS
SELECT job_id, id AS setup_id, sha256, packages FROM need JOIN setups ON id = needed_id WHERE name = '';

DROP VIEW attempts;
CREATE VIEW attempts AS
SELECT job_id, attempt, status, reason, reason_code, enforced, exit_code, signal,
    coalesce(stdout_text, CAST(stdout_raw AS TEXT)) AS stdout, coalesce(stderr_text, CAST(stderr_raw AS TEXT)) AS stderr,
    stdout_raw, stderr_raw, stdout_bytes, stderr_bytes, stdout_truncated, stderr_truncated, result,
    image_digest, start_mode,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at,
    strftime('%Y-%m-%d %H:%M:%f', finished_ms / 1e3, 'unixepoch') AS finished_at,
    queue_ms, startup_ms, run_ms, cpu_ms, peak_memory_bytes, compile_ms, cause
FROM attempt;

CREATE VIEW states AS
SELECT name, nullif(scope, '') AS scope, version,
    version = (SELECT max(version) FROM state_version v WHERE v.scope = s.scope AND v.name = s.name) AS latest,
    job_id, copy_of, strftime('%Y-%m-%d %H:%M:%f', created_ms / 1e3, 'unixepoch') AS created_at, size, files
FROM state_version s;

CREATE VIEW service_calls AS
SELECT job_id, attempt, service, method, path, status,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at, duration_ms, model, input_tokens,
    output_tokens, request, response, sequence, charged_tokens, problem,
    request_truncated OR response_truncated AS truncated, replayed
FROM service_call WHERE NOT refused;
