-- name: activity_unfinished
-- :scope is NULL for every scope, in each statement that takes it. The + keeps finished jobs from being read.
SELECT status, count(*) AS jobs FROM job
WHERE status IN ('queued', 'held', 'running') AND (:scope IS NULL OR +scope = :scope) GROUP BY status;

-- name: activity_jobs
SELECT id, name, job.status, substr(job.reason, 1, 300) AS reason, submitted_ms, started_ms, run_ms,
    memory_bytes AS memory_limit_bytes
FROM job LEFT JOIN attempt ON job_id = id AND attempt = attempts
WHERE job.status = :status AND (:scope IS NULL OR +scope = :scope) ORDER BY id LIMIT :limit;

-- name: activity_workers
SELECT name, iif(alive, 'alive', 'silent') AS state, running, slots, started_at FROM workers ORDER BY started_at LIMIT 100;

-- name: activity_schedules
SELECT name, cron, timezone, paused, nullif(last_ms, :never_ms) AS last_ms, nullif(next_ms, :never_ms) AS next_ms,
    count(*) OVER () AS total
FROM schedule WHERE :scope IS NULL OR scope = :scope ORDER BY paused, schedule.next_ms LIMIT 100;

-- name: activity_spend
SELECT day, service, sum(calls) AS calls, sum(tokens) AS tokens, sum(nanousd) / 1e9 AS cost_usd FROM service_day
WHERE day > :now_ms / 86400000 - 7 GROUP BY day, service ORDER BY day DESC, service LIMIT 200;

-- name: activity_scope_spend
-- The days' totals know no scope, so this adds up the calls of its newest jobs.
SELECT day, service, count(*) AS calls, sum(charged_tokens) AS tokens, sum(charged_nanousd) / 1e9 AS cost_usd
FROM service_call
WHERE job_id IN (SELECT id FROM job WHERE scope = :scope AND scope <> '' ORDER BY id DESC LIMIT 1000)
    AND day > :now_ms / 86400000 - 7 AND NOT refused AND NOT replayed
GROUP BY day, service ORDER BY day DESC, service LIMIT 200;

-- name: activity_search
-- A row for every job, found or not, so that the caller can stop at any time.
SELECT id, CASE WHEN :scope IS NOT NULL AND scope <> :scope THEN 0
    WHEN name LIKE :pattern ESCAPE '\' OR status LIKE :pattern ESCAPE '\' OR reason LIKE :pattern ESCAPE '\'
        OR reason_code LIKE :pattern ESCAPE '\' OR params LIKE :pattern ESCAPE '\'
        OR EXISTS (SELECT 1 FROM json_each(labels) WHERE json_each.key || '=' || value LIKE :pattern ESCAPE '\') THEN 1
    ELSE EXISTS (
        SELECT 1 FROM attempt WHERE job_id = job.id AND attempt = attempts AND (
            CAST(substr(coalesce(CAST(stdout_text AS BLOB), stdout_raw), -65536) AS TEXT) LIKE :pattern ESCAPE '\' OR
            CAST(substr(coalesce(CAST(stderr_text AS BLOB), stderr_raw), -65536) AS TEXT) LIKE :pattern ESCAPE '\'))
    END AS found
FROM job WHERE id < :before ORDER BY id DESC;

-- name: activity_search_id
SELECT id FROM job WHERE id = :id AND (:scope IS NULL OR scope = :scope);
