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

DROP TABLE origin;
DROP TABLE origin_run;

CREATE TRIGGER last_job_takes_its_run AFTER DELETE ON job BEGIN
    DELETE FROM run WHERE id = old.run_id AND NOT EXISTS (SELECT 1 FROM job WHERE run_id = old.run_id);
END;
