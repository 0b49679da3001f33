-- name: activity_unfinished
-- :scope is NULL for every scope, in each statement that takes it. The + keeps finished jobs from being read.
SELECT status, count(*) AS jobs FROM job
WHERE status IN ('queued', 'held', 'running') AND (:scope IS NULL OR +scope = :scope) GROUP BY status;

-- name: activity_jobs
SELECT id, name, job.status, substr(job.reason, 1, 300) AS reason, submitted_ms, started_ms, run_ms, parent_id, latest,
    memory_bytes AS memory_limit_bytes
FROM job LEFT JOIN attempt ON job_id = id AND attempt = attempts
WHERE job.status = :status AND (:scope IS NULL OR +scope = :scope) ORDER BY id LIMIT :limit;

-- name: activity_workers
SELECT name, iif(alive, 'alive', 'silent') AS state, running, slots, started_at FROM workers ORDER BY started_at LIMIT 100;

-- name: activity_schedules
-- A firing that was skipped is not its last run.
SELECT id, name, scope, cron, timezone, paused, paused_by_run, nullif(next_ms, :never_ms) AS next_ms, count(*) OVER () AS total,
    (SELECT runs.id FROM runs WHERE runs.schedule = schedule.name AND coalesce(runs.scope, '') = schedule.scope
        AND status <> 'skipped' ORDER BY runs.id DESC LIMIT 1) AS last_run_id
FROM schedule WHERE :scope IS NULL OR scope = :scope ORDER BY paused, schedule.next_ms LIMIT 100;

-- name: activity_schedule_runs
SELECT run.id, status, submitted_ms
FROM schedule CROSS JOIN run ON run.schedule = schedule.name AND run.scope = schedule.scope CROSS JOIN runs ON runs.id = run.id
WHERE schedule.id = :id ORDER BY run.id DESC LIMIT 10;

-- name: activity_jobs_between
SELECT id FROM job INDEXED BY job_submitted
WHERE submitted_ms >= :since_ms AND submitted_ms < :until_ms AND (:scope IS NULL OR scope = :scope)
ORDER BY submitted_ms DESC LIMIT :limit;

-- name: activity_run_sample
-- Among the runs of the jobs :ids, the store's newest 100 runs, and those of its newest 1,000 that did not succeed.
-- Successes cannot crowd out the others.
SELECT id FROM (
    SELECT run.id, status, row_number() OVER (PARTITION BY status IN ('succeeded', 'skipped') ORDER BY run.id DESC) AS place
    FROM run CROSS JOIN runs ON runs.id = run.id
    WHERE run.id IN (
            SELECT run_id FROM job WHERE id IN (SELECT value FROM json_each(:ids))
            UNION ALL SELECT id FROM run JOIN runs USING (id)
            WHERE id > (SELECT max(id) FROM run) - 1000 AND (id > (SELECT max(id) FROM run) - 100 OR status <> 'succeeded')
                AND submitted_ms >= :since_ms AND (:until_ms = 0 OR submitted_ms < :until_ms))
        AND NOT sandbox_id AND (:scope IS NULL OR run.scope = :scope))
WHERE place <= iif(status IN ('succeeded', 'skipped'), 10, 30) ORDER BY id DESC;

-- name: activity_run
-- job_id is the job that explains the run's status: its first failure, or else the first that did not succeed.
SELECT runs.id, runs.name, runs.status, runs.schedule, runs.token, run.submitted_ms, jobs, runs.queued, runs.held,
    runs.running, runs.succeeded, runs.failed, runs.timeout, runs.oom, runs.cancelled, runs.rejected, runs.skipped, runs.error,
    job.id AS job_id, job.name AS job_name, substr(job.reason, 1, 300) AS reason, cost_usd
FROM run CROSS JOIN runs ON runs.id = run.id LEFT JOIN job ON job.id = CASE
    WHEN run.failed + run.timeout + run.oom + run.rejected + run.error THEN (
        SELECT id FROM job INDEXED BY job_run
        WHERE run_id = :id AND latest AND status IN ('failed', 'timeout', 'oom', 'rejected', 'error') LIMIT 1)
    WHEN runs.status IN ('failed', 'cancelled', 'skipped') THEN (
        SELECT id FROM job INDEXED BY job_run WHERE run_id = :id AND latest AND status <> 'succeeded' LIMIT 1) END
WHERE run.id = :id;

-- name: activity_spend
SELECT day, service, sum(calls) AS calls, sum(tokens) AS tokens, sum(nanousd) / 1e9 AS cost_usd FROM service_day
WHERE day > :now_ms / 86400000 - 7 GROUP BY day, service ORDER BY day DESC, service LIMIT 200;

-- name: activity_scope_spend
-- The daily totals are not kept by scope, so this adds up the calls of the scope's newest jobs.
SELECT day, service, count(*) AS calls, sum(charged_tokens) AS tokens, sum(charged_nanousd) / 1e9 AS cost_usd
FROM service_call
WHERE job_id IN (SELECT id FROM job WHERE scope = :scope AND scope <> '' ORDER BY id DESC LIMIT 1000)
    AND day > :now_ms / 86400000 - 7 AND NOT refused AND NOT replayed
GROUP BY day, service ORDER BY day DESC, service LIMIT 200;

-- name: activity_search
-- Whether the job :id holds the pattern. batch/report/report.js has the same rules, for the report.
SELECT CASE WHEN name LIKE :pattern ESCAPE '\' OR status LIKE :pattern ESCAPE '\' OR reason LIKE :pattern ESCAPE '\'
        OR reason_code LIKE :pattern ESCAPE '\' OR params LIKE :pattern ESCAPE '\' OR scope LIKE :pattern ESCAPE '\'
        OR schedule LIKE :pattern ESCAPE '\' OR token LIKE :pattern ESCAPE '\'
        OR EXISTS (SELECT 1 FROM json_each(labels) WHERE json_each.key || '=' || value LIKE :pattern ESCAPE '\')
        OR EXISTS (SELECT 1 FROM artifact WHERE job_id = job.id AND attempt = attempts AND path LIKE :pattern ESCAPE '\') THEN 1
    ELSE EXISTS (
        SELECT 1 FROM (
            SELECT coalesce(CAST(stdout_text AS BLOB), stdout_raw) AS bytes FROM attempt WHERE job_id = :id AND attempt = job.attempts
            UNION ALL
            SELECT coalesce(CAST(stderr_text AS BLOB), stderr_raw) FROM attempt WHERE job_id = :id AND attempt = job.attempts)
        WHERE CAST(substr(bytes, -:end_bytes) AS TEXT) LIKE :pattern ESCAPE '\'
            OR (length(bytes) > :end_bytes AND CAST(substr(bytes, 1, :end_bytes) AS TEXT) LIKE :pattern ESCAPE '\'))
    END AS found
FROM job WHERE id = :id;
