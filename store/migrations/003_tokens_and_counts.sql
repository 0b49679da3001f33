-- Who may call `serve`. The secret is 256 random bits, so its plain digest tells a reader nothing.
-- shared: its jobs may reuse one another's sandboxes. They have the group -id, which no later token gets.
CREATE TABLE token (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, sha256 TEXT NOT NULL UNIQUE, role TEXT NOT NULL,
    scope TEXT, policy TEXT, max_queued INTEGER, max_running INTEGER, shared INTEGER NOT NULL, created_ms INTEGER NOT NULL
);

-- token: the name of the one that submitted it, or '' for the operator. Each has a line of its own.
ALTER TABLE job ADD COLUMN token TEXT NOT NULL DEFAULT '';
DROP INDEX job_line;
CREATE INDEX job_line ON job (sandbox_id, token, rank) WHERE ready;
CREATE INDEX job_submitted ON job (submitted_ms);
CREATE INDEX job_scope ON job (scope) WHERE scope <> '';

-- Covers stdout_raw and stderr_raw. What 1.0.0 stored has none.
ALTER TABLE attempt ADD COLUMN output_sha256 TEXT;

-- Triggers keep the next three tables, so that they are also right while a 1.0.0 process writes.

-- stored: the jobs that have this status now
-- ever:   how often a job has come to have it; gc takes nothing off
-- turn:   for 'queued', higher for the line that was served later
CREATE TABLE job_count (
    status TEXT, token TEXT, stored INTEGER NOT NULL DEFAULT 1, ever INTEGER NOT NULL DEFAULT 1, turn INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (status, token)
) WITHOUT ROWID;
INSERT INTO job_count SELECT status, '', count(*), count(*), 0 FROM job GROUP BY status;

-- A job's labels as a filter names them: each as KEY, and as KEY=VALUE.
CREATE TABLE label (text TEXT, job_id INTEGER, PRIMARY KEY (text, job_id)) WITHOUT ROWID;
INSERT OR IGNORE INTO label SELECT l.key || iif(whole, '=' || l.value, ''), job.id
FROM job CROSS JOIN json_each(labels) l CROSS JOIN (SELECT 0 AS whole UNION ALL SELECT 1) WHERE json_valid(labels) ORDER BY 1, 2;

CREATE TRIGGER job_added AFTER INSERT ON job BEGIN
    INSERT INTO job_count (status, token) VALUES (new.status, new.token)
    ON CONFLICT DO UPDATE SET stored = stored + 1, ever = ever + 1;
END;
CREATE TRIGGER labelled_job_added AFTER INSERT ON job WHEN new.labels <> '{}' BEGIN
    INSERT OR IGNORE INTO label SELECT key, new.id FROM json_each(new.labels)
    UNION ALL SELECT key || '=' || value, new.id FROM json_each(new.labels);
END;
CREATE TRIGGER job_moved AFTER UPDATE OF status ON job WHEN new.status <> old.status BEGIN
    UPDATE job_count SET stored = stored - 1 WHERE status = old.status AND token = old.token;
    INSERT INTO job_count (status, token) VALUES (new.status, new.token)
    ON CONFLICT DO UPDATE SET stored = stored + 1, ever = ever + 1;
END;
CREATE TRIGGER job_removed AFTER DELETE ON job BEGIN
    UPDATE job_count SET stored = stored - 1 WHERE status = old.status AND token = old.token;
    DELETE FROM label WHERE job_id = old.id AND text IN (
        SELECT key FROM json_each(old.labels) UNION ALL SELECT key || '=' || value FROM json_each(old.labels));
END;

-- A histogram of the attempts that have ended, which gc leaves. phase is queue, startup or run. A row counts those that
-- took up to most_ms and longer than the bound before; most_ms is -1 past the last bound.
CREATE TABLE latency_bound (most_ms INTEGER PRIMARY KEY);
INSERT INTO latency_bound VALUES (5), (10), (25), (50), (100), (250), (500), (1000), (2500), (5000), (10000), (30000), (60000),
    (300000), (900000), (3600000);
CREATE TABLE latency (
    phase TEXT, start_mode TEXT, most_ms INTEGER, attempts INTEGER NOT NULL, total_ms INTEGER NOT NULL,
    PRIMARY KEY (phase, start_mode, most_ms)
) WITHOUT ROWID;
INSERT INTO latency
SELECT phase, mode, coalesce((SELECT min(most_ms) FROM latency_bound WHERE most_ms >= ms), -1), sum(n), sum(n * ms) FROM (
    SELECT phase, coalesce(start_mode, '') AS mode, count(*) AS n,
        CASE phase WHEN 'queue' THEN queue_ms WHEN 'startup' THEN startup_ms ELSE run_ms END AS ms
    FROM attempt CROSS JOIN (SELECT 'queue' AS phase UNION ALL SELECT 'startup' UNION ALL SELECT 'run')
    WHERE finished_ms IS NOT NULL GROUP BY 1, 2, 4)
WHERE ms IS NOT NULL GROUP BY 1, 2, 3;
CREATE TRIGGER attempt_ended AFTER UPDATE OF finished_ms ON attempt WHEN old.finished_ms IS NULL BEGIN
    INSERT INTO latency SELECT phase, coalesce(new.start_mode, ''),
        coalesce((SELECT min(most_ms) FROM latency_bound WHERE most_ms >= ms), -1), 1, ms
    FROM (SELECT 'queue' AS phase, new.queue_ms AS ms UNION ALL SELECT 'startup', new.startup_ms UNION ALL SELECT 'run', new.run_ms)
    WHERE ms IS NOT NULL
    ON CONFLICT DO UPDATE SET attempts = attempts + 1, total_ms = total_ms + excluded.total_ms;
END;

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
    state, state_version, nullif(token, '') AS token
FROM job j LEFT JOIN attempt a ON a.job_id = j.id AND a.attempt = j.attempts;
