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
    queue_ms, startup_ms, run_ms, cpu_ms, peak_memory_bytes, priority, nullif(sandbox_id, 0) AS sandbox, compile_ms, cause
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
