-- name: row_summary
SELECT id, name, status, exit_code, run_ms, submitted_at, reason FROM results WHERE id = :id;

-- name: row_result
SELECT id, name, status, reason, reason_code, exit_code, signal, stdout, stderr, stdout_bytes, stderr_bytes,
    stdout_truncated, stderr_truncated, result, command, runtime, image, image_digest, policy, isolation, start_mode,
    attempts, params, labels, key, scope, parent_id, schedule, scheduled_for, pack_sha256, submitted_at, started_at,
    finished_at, queue_ms, startup_ms, run_ms, cpu_ms, peak_memory_bytes, priority, sandbox, compile_ms, cause,
    state, state_version, token,
    run_id, latest, cached_from,
    cost_usd, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens,
    (SELECT json_group_array(json_object('source', source, 'kind', kind, 'action', action, 'detail', detail))
     FROM finding WHERE job_id = :id
        AND action IN ('removed', 'replaced', 'converted', 'redacted', 'left_out', 'dropped')) AS changes
FROM results WHERE id = :id;

-- name: rows_attempts
SELECT attempt, status, reason_code, exit_code, signal, start_mode, started_at, finished_at, run_ms, reason, enforced
FROM attempts WHERE job_id = :id ORDER BY attempt;

-- name: rows_artifacts
SELECT path, size, sha256 FROM artifacts
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) ORDER BY path;

-- name: rows_cases
SELECT name, verdict, run_ms, reason, stdout, stderr FROM case_result
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) ORDER BY position;

-- name: rows_findings
SELECT nullif(attempt, 0) AS attempt, source, kind, action, detail FROM finding WHERE job_id = :id ORDER BY sequence;

-- name: rows_events
SELECT at, attempt, kind, detail FROM events WHERE job_id = :id ORDER BY sequence;

-- name: rows_needs
SELECT needed_id AS id, coalesce(job.name, need.name) AS name, status FROM need LEFT JOIN job ON job.id = needed_id
WHERE job_id = :id ORDER BY needed_id;

-- name: rows_repos
SELECT json_extract(value, '$.repo') AS repo, json_extract(value, '$.ref') AS ref,
    json_extract(value, '$.commit') AS "commit"
FROM job, json_each(iif(json_valid(spec), spec, '{}'), '$.repos') WHERE job.id = :id;

-- name: rows_changed_files
SELECT json_extract(value, '$.path') AS path, json_extract(value, '$.change') AS change,
    json_extract(value, '$.added_lines') AS added_lines, json_extract(value, '$.removed_lines') AS removed_lines
FROM attempt, json_each(changed_files) WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id);

-- name: job_spec
SELECT spec, policy.json AS policy FROM job JOIN policy ON policy.id = policy_id WHERE job.id = :id;

-- name: filter_head
-- results.c puts a filter's statement together from the pieces below, so that each filter can use its index.
SELECT id, name, status, attempts FROM job WHERE 1

-- name: filter_head_run
SELECT id, name, status, attempts FROM job INDEXED BY job_run WHERE run_id = :run_id

-- name: filter_head_labelled
-- Walks the jobs that have the rarest of the labels.
SELECT job_id AS id, name, status, attempts FROM label CROSS JOIN job ON job.id = job_id WHERE text = (
    SELECT value FROM (
        SELECT value, (SELECT count(*) FROM (SELECT 1 FROM label WHERE text = value LIMIT 1000)) AS jobs FROM json_each(:labels))
    ORDER BY jobs LIMIT 1)

-- name: filter_latest
AND latest

-- name: filter_status
AND status = :status

-- name: filter_statuses
AND status IN (SELECT value FROM json_each(:statuses))

-- name: filter_name
AND name = :name

-- name: filter_name_pattern
AND (+name = :name OR +name GLOB :name)

-- name: filter_labels
AND NOT EXISTS (
    SELECT 1 FROM json_each(:labels) WHERE NOT EXISTS (SELECT 1 FROM label WHERE text = value AND job_id = job.id))

-- name: filter_scope
AND scope = :scope AND scope <> ''

-- name: filter_no_scope
AND scope = ''

-- name: filter_schedule
AND schedule = :schedule

-- name: filter_since
AND submitted_ms >= :since_ms

-- name: filter_since_newest
-- For a scan from the newest job backwards. It needs a lowest id, or it would read every job when few match.
AND +submitted_ms >= :since_ms AND id >= (
    SELECT iif(count(*) < 1000, min(id), 0) FROM (SELECT id FROM job INDEXED BY job_submitted WHERE submitted_ms >= :since_ms LIMIT 1000))

-- name: filter_until
AND +submitted_ms < :until_ms

-- name: filter_before
AND id < :before_id

-- name: filter_ids
AND id IN (SELECT value FROM json_each(:ids))

-- name: filter_retryable
AND pack_sha256 IS NOT NULL AND sandbox_id = 0 AND replay_of IS NULL AND latest

-- name: filter_newest
ORDER BY id DESC LIMIT :limit

-- name: stats
-- Follows "WITH chosen AS (filter)".
, spent AS (
    SELECT name, count(*) AS calls, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        sum(cached_input_tokens) AS cached_input_tokens, sum(cache_write_tokens) AS cache_write_tokens,
        sum(charged_nanousd) / 1e9 AS cost_usd
    FROM chosen CROSS JOIN service_call ON id = job_id WHERE NOT refused AND NOT replayed GROUP BY name)
, timed AS (
    SELECT name, chosen.status, run_ms, chosen.status IN ('failed', 'timeout', 'oom', 'error') AS bad
    FROM chosen LEFT JOIN attempt ON job_id = id AND attempt = attempts)
SELECT name, count(*) AS jobs, sum(status = 'succeeded') AS succeeded, sum(bad) AS failed,
    sum(status IN ('cancelled', 'rejected', 'skipped')) AS dropped,
    sum(status IN ('queued', 'held', 'running')) AS unfinished,
    round(1.0 * sum(bad) / nullif(sum(bad OR status = 'succeeded'), 0), 4) AS failure_rate,
    nearest_rank(run_ms, 50) AS p50_ms, nearest_rank(run_ms, 95) AS p95_ms,
    coalesce(calls, 0) AS calls, input_tokens, output_tokens, cached_input_tokens, cache_write_tokens, cost_usd
FROM timed LEFT JOIN spent USING (name) GROUP BY name ORDER BY name;
