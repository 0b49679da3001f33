-- Schedules of tokens. This comes first, since it replaces the table that later parts extend.

-- A name is unique in its scope, and among the operator's schedules.
-- token_id, token: whose it is, or NULL for the operator's. Its manifest is then only a label, and never opened.
DROP VIEW schedules;
ALTER TABLE schedule RENAME TO old_schedule;
CREATE TABLE schedule (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, scope TEXT NOT NULL DEFAULT '', manifest TEXT NOT NULL,
    cron TEXT NOT NULL, timezone TEXT NOT NULL, overlap TEXT NOT NULL, catch_up TEXT NOT NULL, envelope TEXT NOT NULL,
    paused INTEGER NOT NULL DEFAULT 0, last_ms INTEGER, next_ms INTEGER, deliver TEXT, on_finish TEXT, token_id INTEGER,
    token TEXT, UNIQUE (name, scope)
);
INSERT INTO schedule SELECT *, NULL, NULL FROM old_schedule;
DROP TABLE old_schedule;
CREATE INDEX schedule_next ON schedule (next_ms) WHERE NOT paused;

-- The manifest and files of a token's schedule, as they were sent.
CREATE TABLE schedule_upload (schedule_id INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TRIGGER schedule_takes_its_upload AFTER DELETE ON schedule BEGIN
    DELETE FROM schedule_upload WHERE schedule_id = old.id;
END;

ALTER TABLE token ADD COLUMN max_schedules INTEGER NOT NULL DEFAULT 20;
CREATE TRIGGER token_pauses_its_schedules AFTER DELETE ON token BEGIN
    UPDATE schedule SET paused = 1, next_ms = NULL WHERE token_id = old.id;
END;

-- Runs.

-- A run is one submission, or one firing of a schedule. A retry stays in the run of its original. A job that builds a
-- set-up has no run, because later runs share it.
-- manifest:     the manifest's path, or several on a line each; NULL if there was no file, or the run predates this table
-- scope, token, sandbox_id: as in job
-- labels:       those that --label gave to all its jobs
-- deliver, on_finish: as it was submitted with, for the jobs that repair it
-- queued to error: how many of its latest jobs have each status; not_needed is the part of skipped that is no failure
-- last_job_id:  the one of those that ended last, at finished_ms
CREATE TABLE run (
    id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, token TEXT NOT NULL, submitted_ms INTEGER NOT NULL,
    schedule TEXT, scheduled_ms INTEGER, manifest TEXT, name TEXT, sandbox_id INTEGER NOT NULL, labels TEXT DEFAULT '{}',
    deliver TEXT, on_finish TEXT, started_ms INTEGER, finished_ms INTEGER, last_job_id INTEGER,
    queued DEFAULT 0, held DEFAULT 0, running DEFAULT 0, succeeded DEFAULT 0, failed DEFAULT 0, timeout DEFAULT 0,
    oom DEFAULT 0, cancelled DEFAULT 0, rejected DEFAULT 0, skipped DEFAULT 0, error DEFAULT 0, not_needed DEFAULT 0
);
CREATE INDEX run_schedule ON run (schedule) WHERE schedule IS NOT NULL;

-- A job and its retries are one step of their run.
-- step_id: the first job of that step; NULL in that job itself
-- latest:  it is the newest job of its step, and so stands for it
ALTER TABLE job ADD COLUMN run_id INTEGER;
ALTER TABLE job ADD COLUMN step_id INTEGER;
ALTER TABLE job ADD COLUMN latest INTEGER NOT NULL DEFAULT 1;

-- Older stores did not record runs, but one submission gave all its jobs the same time. A job's origin is the job that
-- it is a retry of, however indirectly, or else the job itself. A replay starts a run of its own.
CREATE TEMP TABLE origin (job_id INTEGER PRIMARY KEY, origin_id INTEGER NOT NULL);
WITH RECURSIVE lineage (job_id, origin_id, replay_of) AS (
    SELECT job.id, job.id, job.replay_of FROM job LEFT JOIN job parent ON parent.id = job.parent_id
    WHERE (parent.id IS NULL OR parent.replay_of IS NOT job.replay_of) AND job.id NOT IN (SELECT job_id FROM setup)
    UNION ALL
    SELECT id, origin_id, job.replay_of FROM lineage JOIN job ON parent_id = job_id AND job.replay_of IS lineage.replay_of)
INSERT INTO origin SELECT job_id, origin_id FROM lineage;

CREATE TEMP TABLE origin_run (origin_id INTEGER PRIMARY KEY, run_id INTEGER NOT NULL);
INSERT INTO origin_run
SELECT id, dense_rank() OVER (ORDER BY first_id) FROM (
    SELECT id, min(id) OVER (PARTITION BY submitted_ms, scope, token, schedule, scheduled_ms, sandbox_id) AS first_id
    FROM origin JOIN job ON id = job_id WHERE job_id = origin_id);

INSERT INTO run (id, scope, token, submitted_ms, schedule, scheduled_ms, name, sandbox_id)
SELECT origin_run.run_id, scope, token, submitted_ms, schedule, scheduled_ms, name, sandbox_id
FROM (SELECT run_id, min(origin_id) AS origin_id FROM origin_run GROUP BY run_id) origin_run JOIN job ON id = origin_id;
UPDATE job SET (run_id, step_id) = (
    SELECT run_id, nullif(origin_id, job_id) FROM origin JOIN origin_run USING (origin_id) WHERE job_id = job.id);
CREATE INDEX job_run ON job (run_id);
CREATE INDEX job_step ON job (step_id) WHERE step_id IS NOT NULL;
UPDATE job SET latest = 0 WHERE id IN (
    SELECT step_id FROM job WHERE step_id IS NOT NULL
    UNION ALL SELECT id FROM job old WHERE step_id IS NOT NULL AND id < (SELECT max(id) FROM job WHERE step_id = old.step_id));

UPDATE run SET (queued, held, running, succeeded, failed, timeout, oom, cancelled, rejected, skipped, error, not_needed,
    finished_ms, last_job_id) = (
    SELECT sum(status = 'queued'), sum(status = 'held'), sum(status = 'running'), sum(status = 'succeeded'),
        sum(status = 'failed'), sum(status = 'timeout'), sum(status = 'oom'), sum(status = 'cancelled'),
        sum(status = 'rejected'), sum(status = 'skipped'), sum(status = 'error'), sum(reason_code IS 'not_needed'),
        max(finished_ms), id
    FROM job WHERE run_id = run.id AND latest),
    started_ms = (SELECT min(started_ms) FROM job CROSS JOIN attempt ON job_id = id WHERE run_id = run.id),
    deliver = coalesce(
        (SELECT detail FROM job CROSS JOIN event ON job_id = id WHERE run_id = run.id AND kind = 'delivered'),
        (SELECT target FROM job CROSS JOIN outbox ON job_id = id WHERE run_id = run.id AND kind = 'delivery')),
    on_finish = (SELECT on_finish FROM schedule WHERE name = run.schedule);

CREATE TRIGGER run_gains_a_job AFTER INSERT ON job BEGIN
    UPDATE run SET queued = queued + (new.status = 'queued'), held = held + (new.status = 'held'), name = coalesce(name, new.name)
    WHERE id = new.run_id;
END;
CREATE TRIGGER run_follows_its_job AFTER UPDATE OF status, latest ON job
WHEN old.latest AND (new.status <> old.status OR NOT new.latest) BEGIN
    UPDATE run SET
        queued = queued - (old.status = 'queued') + (new.status = 'queued' AND new.latest),
        held = held - (old.status = 'held') + (new.status = 'held' AND new.latest),
        running = running - (old.status = 'running') + (new.status = 'running' AND new.latest),
        succeeded = succeeded - (old.status = 'succeeded') + (new.status = 'succeeded' AND new.latest),
        failed = failed - (old.status = 'failed') + (new.status = 'failed' AND new.latest),
        timeout = timeout - (old.status = 'timeout') + (new.status = 'timeout' AND new.latest),
        oom = oom - (old.status = 'oom') + (new.status = 'oom' AND new.latest),
        cancelled = cancelled - (old.status = 'cancelled') + (new.status = 'cancelled' AND new.latest),
        rejected = rejected - (old.status = 'rejected') + (new.status = 'rejected' AND new.latest),
        skipped = skipped - (old.status = 'skipped') + (new.status = 'skipped' AND new.latest),
        error = error - (old.status = 'error') + (new.status = 'error' AND new.latest),
        not_needed = not_needed - (old.reason_code IS 'not_needed') + (new.reason_code IS 'not_needed' AND new.latest),
        finished_ms = coalesce(new.finished_ms, finished_ms), last_job_id = new.id
    WHERE id = new.run_id;
END;
CREATE TRIGGER run_starts AFTER INSERT ON attempt BEGIN
    UPDATE run SET started_ms = new.started_ms WHERE id = (SELECT run_id FROM job WHERE id = new.job_id) AND started_ms IS NULL;
END;
-- The counts stay when gc removes some of a run's jobs, so that a failed run does not turn into a success.
CREATE TRIGGER last_job_takes_its_run AFTER DELETE ON job BEGIN
    DELETE FROM run WHERE id = old.run_id AND NOT EXISTS (SELECT 1 FROM job WHERE run_id = old.run_id);
    DELETE FROM gathering WHERE job_id = old.id;
    DELETE FROM cache WHERE job_id = old.id;
END;

-- What a job was before its url and from inputs were gathered, so that a repair can gather them afresh.
-- parts, findings: how many of the job's first ones it had then
-- newest_need_id:  the newest job that it needed then. A retry that needs a newer one has older inputs than its needs.
CREATE TABLE gathering (
    job_id INTEGER PRIMARY KEY, newest_need_id INTEGER, parts INTEGER NOT NULL, findings INTEGER NOT NULL,
    pack_sha256 TEXT, pack_footprint_bytes INTEGER, pack_file_count INTEGER, spec_sha256 TEXT, spec TEXT
);

-- The jobs with `cache: true`. store/queue/cache.c explains the digests.
-- reads:   it may take an earlier job's result; otherwise it only offers its own
-- fetches: it has url inputs, so its key is not known until those are gathered
CREATE TABLE cache (
    job_id INTEGER PRIMARY KEY, base TEXT NOT NULL, image_id TEXT, reads INTEGER NOT NULL, fetches INTEGER NOT NULL, key BLOB
);
CREATE INDEX cache_key ON cache (key);
ALTER TABLE job ADD COLUMN cached_from INTEGER;

-- pause_after:       it is paused once so many of its runs in a row have failed
-- counts_after_run:  only later runs count towards that, as it was added or resumed then
-- paused_by_run:     the failed run that paused it
ALTER TABLE schedule ADD COLUMN pause_after INTEGER;
ALTER TABLE schedule ADD COLUMN counts_after_run INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedule ADD COLUMN paused_by_run INTEGER;

-- Counts.

-- These do what they did, but with no upsert and no OR IGNORE, which would defeat the OR FAIL of job_insert and job_move.
DROP TRIGGER job_added;
DROP TRIGGER labelled_job_added;
DROP TRIGGER job_moved;
CREATE TRIGGER first_job_added BEFORE INSERT ON job
WHEN NOT EXISTS (SELECT 1 FROM job_count WHERE status = new.status AND token = new.token) BEGIN
    INSERT INTO job_count (status, token, stored, ever) VALUES (new.status, new.token, 0, 0);
END;
CREATE TRIGGER first_job_moved BEFORE UPDATE OF status ON job
WHEN NOT EXISTS (SELECT 1 FROM job_count WHERE status = new.status AND token = new.token) BEGIN
    INSERT INTO job_count (status, token, stored, ever) VALUES (new.status, new.token, 0, 0);
END;
CREATE TRIGGER job_added AFTER INSERT ON job BEGIN
    UPDATE job_count SET stored = stored + 1, ever = ever + 1 WHERE status = new.status AND token = new.token;
END;
CREATE TRIGGER job_moved AFTER UPDATE OF status ON job WHEN new.status <> old.status BEGIN
    UPDATE job_count SET stored = stored - 1 WHERE status = old.status AND token = old.token;
    UPDATE job_count SET stored = stored + 1, ever = ever + 1 WHERE status = new.status AND token = new.token;
END;
CREATE TRIGGER labelled_job_added AFTER INSERT ON job WHEN new.labels <> '{}' BEGIN
    INSERT INTO label SELECT key, new.id FROM json_each(new.labels)
    UNION SELECT key || '=' || value, new.id FROM json_each(new.labels);
END;

-- Kinds.

-- Jobs with the same reuse_key may use one another's sandboxes. reuse_kind is an enum reuse_kind, from
-- store/queue/reuse_group.h. The old group_id was the first job of a matrix, or minus the id of a token.
ALTER TABLE job ADD COLUMN reuse_kind INTEGER NOT NULL DEFAULT 0;
ALTER TABLE job ADD COLUMN reuse_key TEXT;
UPDATE job SET (reuse_kind, reuse_key) = (
    SELECT iif(group_id < 0, 2, 1), iif(group_id < 0, 'token ' || -group_id, 'job ' || coalesce(group_id, id)) FROM job first
    WHERE id = coalesce((SELECT origin_id FROM origin WHERE job_id = job.id), job.id))
WHERE isolation = 'shared';
ALTER TABLE job DROP COLUMN group_id;
DROP TABLE origin;
DROP TABLE origin_run;

-- queue_state: where the job stands in the queue. store/queue/lifecycle.c has the table of states.
ALTER TABLE job ADD COLUMN queue_state TEXT NOT NULL DEFAULT 'ended';
UPDATE job SET queue_state = CASE
    WHEN status IN ('held', 'running') THEN status
    WHEN owner IS NOT NULL THEN 'gathering'
    WHEN ready THEN 'ready'
    WHEN due_ms IS NOT NULL THEN 'backoff'
    WHEN reason_code = 'waiting_for_overlap' THEN 'overlap'
    ELSE 'needs' END
WHERE status IN ('queued', 'held', 'running');
DROP INDEX job_line;
ALTER TABLE job DROP COLUMN ready;
CREATE INDEX job_line ON job (sandbox_id, token, rank) WHERE queue_state = 'ready';

-- replay_of is now set for the step of `debug --replay` too.
UPDATE job SET replay_of = json_extract(spec, '$.replay_of') WHERE sandbox_id AND queue_state <> 'ended' AND json_valid(spec);

-- kind: 'job' for one that the manifest names, or 'setup' for the job's set-up, which has no name
ALTER TABLE need ADD COLUMN kind TEXT NOT NULL DEFAULT 'job';
UPDATE need SET kind = 'setup' WHERE name = '';

DROP VIEW job_setups;
DROP VIEW setups;
CREATE VIEW setups AS
SELECT r.id, iif(removed, 'removed', r.status) AS status, r.scope, r.runtime, r.image, r.image_digest, r.policy,
    (SELECT json_extract(spec, '$.setup') FROM job WHERE id = r.id) AS recipe, s.key AS recipe_sha256,
    iif(r.status = 'succeeded', result, NULL) AS packages, sha256, size,
    iif(r.status = 'succeeded', finished_at, NULL) AS built_at,
    (SELECT count(*) FROM need WHERE needed_id = r.id AND kind = 'setup') AS jobs
FROM setup s JOIN results r ON r.id = s.job_id
    LEFT JOIN artifact a ON r.status = 'succeeded' AND a.job_id = r.id AND attempt = r.attempts AND path = 'setup.tar'
    LEFT JOIN blob ON blob.id = blob_id;

CREATE VIEW job_setups AS
SELECT job_id, id AS setup_id, sha256, packages FROM need JOIN setups ON id = needed_id WHERE kind = 'setup';

-- Patches.

-- changed_files: JSON, an object for each file in the attempt's changes.patch; NULL if it has none
ALTER TABLE attempt ADD COLUMN changed_files TEXT;

-- The remote command line.

-- The answers to the last hour's changes, for a client that sends its request again. key is the client's, and random.
CREATE TABLE request (
    id INTEGER PRIMARY KEY, token_id INTEGER NOT NULL, key TEXT NOT NULL, answer BLOB NOT NULL, at_ms INTEGER NOT NULL,
    UNIQUE (token_id, key)
);

-- Unattended work.

-- No worker of an older release runs beside a migrated store, so nothing has to hold one off.
DROP TRIGGER job_needs_newer_worker;
ALTER TABLE job DROP COLUMN claimant;

-- The deliveries and hook calls that jobs are still owed.
-- kind, target: 'delivery' and a folder; or 'on_finish' and a schedule's command, or '' for the command in config.yaml
-- owner:        the worker that is sending it, or NULL
-- due_ms:       NULL until the job has finished, and while a hook waits for a delivery that has failed
ALTER TABLE outbox RENAME TO old_outbox;
CREATE TABLE outbox (
    job_id INTEGER, kind TEXT, target TEXT, owner TEXT, due_ms INTEGER, failures INTEGER NOT NULL DEFAULT 0, failure TEXT,
    PRIMARY KEY (job_id, kind, target)
) WITHOUT ROWID;
INSERT INTO outbox SELECT job_id, kind, target, NULL, due_ms, failures, failure FROM old_outbox;
DROP TABLE old_outbox;
CREATE INDEX outbox_due ON outbox (owner, kind, due_ms);

-- The mount point of the file system that a delivery folder was last seen on, and the device and inode that it had.
CREATE TABLE delivery_mount (
    folder TEXT PRIMARY KEY, mount_point TEXT NOT NULL, device INTEGER NOT NULL, inode INTEGER NOT NULL,
    seen_ms INTEGER NOT NULL
) WITHOUT ROWID;

-- The setup.key of each set-up that a schedule's latest run used. gc keeps the newest build of each.
CREATE TABLE schedule_setup (key TEXT, schedule_id INTEGER, PRIMARY KEY (key, schedule_id)) WITHOUT ROWID;
INSERT OR IGNORE INTO schedule_setup
SELECT key, schedule_id FROM (
    SELECT setup.key, schedule.id AS schedule_id, rank() OVER (PARTITION BY schedule.id ORDER BY scheduled_ms DESC) AS age
    FROM setup CROSS JOIN need ON needed_id = setup.job_id CROSS JOIN job ON job.id = need.job_id
    CROSS JOIN schedule ON schedule.name = job.schedule)
WHERE age = 1;
CREATE TRIGGER schedule_releases_its_setups AFTER DELETE ON schedule BEGIN
    DELETE FROM schedule_setup WHERE schedule_id = old.id;
END;

-- Traces.

-- What a traced attempt did, as jobs/result/trace.h has it. `sequence` is the order in which the rows were made.
CREATE TABLE traced_process (
    job_id INTEGER, attempt INTEGER, sequence INTEGER, pid INTEGER NOT NULL, parent_pid INTEGER,
    started_ms INTEGER NOT NULL, duration_ms INTEGER, exit_code INTEGER, signal INTEGER, path TEXT, cwd TEXT, argv TEXT,
    PRIMARY KEY (job_id, attempt, sequence)
) WITHOUT ROWID;
CREATE TABLE traced_access (
    job_id INTEGER, attempt INTEGER, sequence INTEGER, pid INTEGER, first_ms INTEGER NOT NULL, kind TEXT NOT NULL,
    error TEXT, count INTEGER NOT NULL, target TEXT NOT NULL,
    PRIMARY KEY (job_id, attempt, sequence)
) WITHOUT ROWID;
CREATE TRIGGER job_takes_its_trace AFTER DELETE ON job BEGIN
    DELETE FROM traced_process WHERE job_id = old.id;
    DELETE FROM traced_access WHERE job_id = old.id;
END;

CREATE VIEW processes AS
SELECT job_id, attempt, pid, parent_pid, path, argv, cwd,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at, duration_ms, exit_code, signal
FROM traced_process;

CREATE VIEW accesses AS SELECT job_id, attempt, pid, kind, target, error, count FROM traced_access;

-- Money.

-- charged_nanousd, nanousd: in billionths of a US dollar; NULL where there was no price
ALTER TABLE service_call ADD COLUMN cached_input_tokens INTEGER;
ALTER TABLE service_call ADD COLUMN cache_write_tokens INTEGER;
ALTER TABLE service_call ADD COLUMN charged_nanousd INTEGER;
-- work_id: the service's URL and the id of the run or batch that the call was charged for; NULL for other calls
ALTER TABLE service_call ADD COLUMN work_id TEXT;
CREATE INDEX service_call_work ON service_call (work_id) WHERE work_id IS NOT NULL;
ALTER TABLE service_day ADD COLUMN nanousd INTEGER;
-- What all of a run's jobs have spent, those that were replaced or removed too.
ALTER TABLE run ADD COLUMN nanousd INTEGER;
CREATE TRIGGER run_pays_for_a_call AFTER INSERT ON service_call WHEN new.charged_nanousd IS NOT NULL BEGIN
    UPDATE run SET nanousd = coalesce(nanousd, 0) + new.charged_nanousd WHERE id = (SELECT run_id FROM job WHERE id = new.job_id);
END;
CREATE TRIGGER run_settles_a_call AFTER UPDATE OF charged_nanousd ON service_call
WHEN new.charged_nanousd IS NOT old.charged_nanousd BEGIN
    UPDATE run SET nanousd = coalesce(nanousd, 0) - coalesce(old.charged_nanousd, 0) + coalesce(new.charged_nanousd, 0)
    WHERE id = (SELECT run_id FROM job WHERE id = new.job_id);
END;
-- The new columns lie behind the recorded bodies, which a job's totals would otherwise have to read through.
CREATE INDEX service_call_spend ON service_call (job_id, refused, replayed, service, input_tokens, cached_input_tokens,
    cache_write_tokens, output_tokens, charged_tokens, charged_nanousd);

DROP VIEW service_calls;
CREATE VIEW service_calls AS
SELECT job_id, attempt, service, method, path, status,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at, duration_ms, model, input_tokens,
    output_tokens, request, response, sequence, charged_tokens, problem,
    request_truncated OR response_truncated AS truncated, replayed, cached_input_tokens, cache_write_tokens,
    charged_nanousd / 1e9 AS cost_usd
FROM service_call WHERE NOT refused;

-- Replay.

-- departure:    how a replayed call differs from the recorded one that answered it; NULL if it does not
-- image_stamps: for a job with a recorded service, as in jobs/policy/image_stamps.h
ALTER TABLE service_call ADD COLUMN departure TEXT;
ALTER TABLE attempt ADD COLUMN image_stamps TEXT;

-- Views.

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
    state, state_version, nullif(token, '') AS token,
    run_id, latest, cached_from,
    (SELECT sum(charged_nanousd) / 1e9 FROM service_call WHERE job_id = j.id) AS cost_usd,
    (SELECT sum(input_tokens) FROM service_call WHERE job_id = j.id) AS input_tokens,
    (SELECT sum(cached_input_tokens) FROM service_call WHERE job_id = j.id) AS cached_input_tokens,
    (SELECT sum(cache_write_tokens) FROM service_call WHERE job_id = j.id) AS cache_write_tokens,
    (SELECT sum(output_tokens) FROM service_call WHERE job_id = j.id) AS output_tokens
FROM job j LEFT JOIN attempt a ON a.job_id = j.id AND a.attempt = j.attempts;

CREATE VIEW runs AS
SELECT id, name, CASE
        WHEN running OR (queued AND started_ms IS NOT NULL AND NOT held) THEN 'running'
        WHEN held THEN 'held'
        WHEN queued THEN 'queued'
        WHEN failed + timeout + oom + rejected + error THEN 'failed'
        WHEN cancelled THEN 'cancelled'
        WHEN skipped = not_needed THEN 'succeeded'
        WHEN succeeded THEN 'failed'
        ELSE 'skipped' END AS status,
    manifest, schedule, strftime('%Y-%m-%d %H:%M:%f', scheduled_ms / 1e3, 'unixepoch') AS scheduled_for,
    nullif(token, '') AS token, nullif(scope, '') AS scope, labels,
    strftime('%Y-%m-%d %H:%M:%f', submitted_ms / 1e3, 'unixepoch') AS submitted_at,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1e3, 'unixepoch') AS started_at,
    iif(queued + held + running, NULL, strftime('%Y-%m-%d %H:%M:%f', finished_ms / 1e3, 'unixepoch')) AS finished_at,
    queued + held + running + succeeded + failed + timeout + oom + cancelled + rejected + skipped + error AS jobs,
    queued, held, running, succeeded, failed, timeout, oom, cancelled, rejected, skipped, error, nanousd / 1e9 AS cost_usd
FROM run;

CREATE VIEW needs AS SELECT job_id, needed_id, nullif(name, '') AS name, kind FROM need;

CREATE VIEW schedules AS
SELECT name, manifest, cron, timezone, paused,
    strftime('%Y-%m-%d %H:%M:%f', last_ms / 1e3, 'unixepoch') AS last_at,
    strftime('%Y-%m-%d %H:%M:%f', next_ms / 1e3, 'unixepoch') AS next_at,
    overlap, catch_up, nullif(scope, '') AS scope, envelope, deliver, on_finish, pause_after, paused_by_run,
    token
FROM schedule;

-- Cases.

-- How each of a job's cases ended in one attempt. `reason` is NULL for one that passed.
CREATE TABLE case_result (
    job_id INTEGER NOT NULL, attempt INTEGER NOT NULL, position INTEGER NOT NULL, name TEXT NOT NULL,
    verdict TEXT NOT NULL, run_ms INTEGER, reason TEXT, stdout TEXT NOT NULL, stderr TEXT NOT NULL,
    PRIMARY KEY (job_id, attempt, position)
);
CREATE TRIGGER job_takes_its_cases AFTER DELETE ON job BEGIN DELETE FROM case_result WHERE job_id = old.id; END;
CREATE VIEW cases AS SELECT job_id, attempt, name, verdict, run_ms, stdout, stderr FROM case_result;
