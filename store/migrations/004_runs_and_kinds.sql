-- Runs.

-- A run is one submission, or one firing of a schedule. A retry stays in the run of its original. A job that builds a
-- set-up has no run, because later runs share it.
-- manifest:     the manifest's path, or several on a line each; NULL if there was no file, or the run predates this table
-- scope, token: as in job
CREATE TABLE run (
    id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, token TEXT NOT NULL, submitted_ms INTEGER NOT NULL,
    schedule TEXT, scheduled_ms INTEGER, manifest TEXT
);
ALTER TABLE job ADD COLUMN run_id INTEGER;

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

INSERT INTO run (id, scope, token, submitted_ms, schedule, scheduled_ms)
SELECT origin_run.run_id, scope, token, submitted_ms, schedule, scheduled_ms
FROM origin_run JOIN job ON id = origin_id GROUP BY origin_run.run_id;
UPDATE job SET run_id = (SELECT run_id FROM origin JOIN origin_run USING (origin_id) WHERE job_id = job.id);
CREATE INDEX job_run ON job (run_id);

CREATE TRIGGER last_job_takes_its_run AFTER DELETE ON job BEGIN
    DELETE FROM run WHERE id = old.run_id AND NOT EXISTS (SELECT 1 FROM job WHERE run_id = old.run_id);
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
