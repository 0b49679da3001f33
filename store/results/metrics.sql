-- name: metrics
WITH by_status AS (
    SELECT s.key AS status, s.value AS final, coalesce(sum(stored), 0) AS stored, coalesce(sum(ever), 0) AS ever
    FROM json_each(:statuses) s LEFT JOIN job_count ON job_count.status = s.key GROUP BY 1),
-- Only the start-up time is broken down by start mode.
timed AS MATERIALIZED (
    SELECT phase || '_seconds' AS family, iif(phase = 'startup', json_object('mode', start_mode), '{}') AS labels, most_ms,
        attempts, total_ms
    FROM latency WHERE phase <> 'startup' OR start_mode <> ''
    UNION ALL VALUES ('queue_seconds', '{}', -1, 0, 0), ('run_seconds', '{}', -1, 0, 0)),
-- An unfinished call is charged an estimate that may shrink, and a Prometheus counter must never go down.
pending AS (
    SELECT service, sum(charged_tokens) AS pending_tokens, sum(charged_nanousd) AS pending_nanousd
    FROM service_call INDEXED BY service_call_open CROSS JOIN attempt USING (job_id, attempt)
    WHERE duration_ms IS NULL AND attempt.status = 'running' GROUP BY service),
spent AS (
    SELECT service, sum(calls) AS calls, sum(tokens) - coalesce(pending_tokens, 0) AS tokens,
        (sum(nanousd) - coalesce(pending_nanousd, 0)) / 1e9 AS usd
    FROM service_day LEFT JOIN pending USING (service) GROUP BY service),
sample (family, suffix, labels, value, series, place) AS (
    SELECT 'jobs', '', json_object('status', status), stored, status, 0 FROM by_status
    UNION ALL SELECT 'jobs_finished_total', '', json_object('status', status), ever, status, 0 FROM by_status WHERE final
    UNION ALL SELECT 'queue_depth', '', json_object('token', token), sum(stored), token, 0 FROM (
        SELECT token, stored FROM job_count WHERE status = 'queued' AND stored
        UNION ALL SELECT name, 0 FROM token WHERE role <> 'read' UNION ALL SELECT '', 0) GROUP BY token
    UNION ALL SELECT 'queue_oldest_age_seconds', '', '{}', coalesce((
        SELECT max(:now_ms - submitted_ms, 0) / 1e3 FROM job INDEXED BY job_status WHERE status = 'queued' ORDER BY id LIMIT 1), 0), '', 0
    UNION ALL SELECT 'workers', '', '{}', count(*), '', 0 FROM workers WHERE alive
    UNION ALL SELECT 'schedules_overdue', '', '{}', count(*), '', 0 FROM schedule WHERE NOT paused AND next_ms < :now_ms - :overdue_ms
    UNION ALL SELECT 'schedule_overdue_seconds', '', json_object('schedule', iif(token_id, scope || '/' || name, name)), (:now_ms - next_ms) / 1e3, name, 0
        FROM schedule WHERE NOT paused AND next_ms < :now_ms - :overdue_ms
    UNION ALL SELECT 'service_calls_total', '', json_object('service', service), calls, service, 0 FROM spent
    UNION ALL SELECT 'service_cost_usd_total', '', json_object('service', service), usd, service, 0 FROM spent WHERE usd NOTNULL
    UNION ALL SELECT 'service_tokens_total', '', json_object('service', service), tokens, service, 0 FROM spent
    UNION ALL SELECT 'starts_total', '', labels, sum(attempts), labels, 0 FROM timed WHERE family = 'startup_seconds' GROUP BY labels
    UNION ALL SELECT family, '_bucket', json_set(labels, '$.le', printf('%g', bound.most_ms / 1e3)),
        sum(iif(timed.most_ms BETWEEN 0 AND bound.most_ms, attempts, 0)), labels, bound.most_ms
        FROM timed CROSS JOIN latency_bound bound GROUP BY family, labels, bound.most_ms
    UNION ALL SELECT family, column1, iif(column1 = '_bucket', json_set(labels, '$.le', '+Inf'), labels),
        iif(column1 = '_sum', sum(total_ms) / 1e3, sum(attempts)), labels, column1
        FROM timed CROSS JOIN (VALUES ('_bucket'), ('_count'), ('_sum')) GROUP BY family, labels, column1)
SELECT family, suffix, labels, value FROM sample ORDER BY family, series, place;
