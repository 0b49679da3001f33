-- name: report_span
-- :ids is the chosen jobs, in every statement that takes it. A job that a guardrail blocked is among the failures.
SELECT count(*) AS jobs, count(DISTINCT name) AS names, coalesce(sum(attempts), 0) AS attempts,
    count(*) FILTER (WHERE status IN ('failed', 'timeout', 'oom', 'error') OR reason_code IS 'guardrail') AS failed_jobs,
    min(submitted_ms) AS from_ms,
    max(max(submitted_ms, coalesce(finished_ms, iif(attempts, :now_ms, 0)))) AS to_ms
FROM job WHERE id IN (SELECT value FROM json_each(:ids));

-- name: report_statuses
SELECT status, count(*) AS jobs FROM job WHERE id IN (SELECT value FROM json_each(:ids))
GROUP BY status ORDER BY jobs DESC, status;

-- name: report_reasons
SELECT name, status, reason_code, count(*) AS jobs, max(id) AS newest_id, count(*) OVER () AS total
FROM job WHERE id IN (SELECT value FROM json_each(:ids))
    AND (+status IN ('failed', 'timeout', 'oom', 'error') OR reason_code IS 'guardrail')
GROUP BY name, status, reason_code ORDER BY jobs DESC, name LIMIT 50;

-- name: report_load
SELECT (started_ms - :from_ms) / :period_ms AS period, status, count(*) AS attempts
FROM attempt WHERE job_id IN (SELECT value FROM json_each(:ids)) GROUP BY period, status;

-- name: report_timeline
SELECT job_id AS id, attempt, (SELECT name FROM job WHERE id = job_id) AS name, status, started_ms, finished_ms
FROM (SELECT job_id, attempt, status, started_ms, finished_ms FROM attempt
    WHERE job_id IN (SELECT value FROM json_each(:ids)) ORDER BY started_ms DESC LIMIT 500)
ORDER BY started_ms;

-- name: report_trends
-- For the names with the most failures, then the most jobs.
WITH chosen AS MATERIALIZED (
    SELECT name, job.status, run_ms, (coalesce(started_ms, submitted_ms) - :from_ms) / :period_ms AS period,
        job.status IN ('failed', 'timeout', 'oom', 'error') AS bad
    FROM job LEFT JOIN attempt ON job_id = id AND attempt = attempts WHERE id IN (SELECT value FROM json_each(:ids)))
SELECT name, period, count(*) AS jobs, sum(status = 'succeeded') AS succeeded, sum(bad) AS failed,
    CAST(avg(run_ms) AS INTEGER) AS mean_ms
FROM chosen WHERE name IN (SELECT name FROM chosen GROUP BY name ORDER BY sum(bad) DESC, count(*) DESC, name LIMIT 100)
GROUP BY name, period;

-- name: report_sample
-- The newest job of each name and reason, then the second newest, and so on: a common outcome cannot hide a rare one.
SELECT id FROM (
    SELECT id, row_number() OVER (PARTITION BY name, status, reason_code ORDER BY id DESC) AS place FROM job
    WHERE id IN (SELECT value FROM json_each(:ids))
        AND (status IN ('failed', 'timeout', 'oom', 'error') OR reason_code IS 'guardrail') = :failed)
ORDER BY place, id DESC LIMIT :limit;

-- name: report_line
SELECT id, name, job.status, substr(job.reason, 1, 300) AS reason, submitted_ms, run_ms, parent_id, latest
FROM job LEFT JOIN attempt ON job_id = id AND attempt = attempts WHERE id = :id;

-- name: report_job
SELECT id, name, status, reason_code, substr(reason, 1, 1000) AS reason, exit_code, signal, runtime, image, policy,
    start_mode, schedule, scope, token, queue_ms, run_ms, cpu_ms, peak_memory_bytes, attempts AS last_attempt,
    run_id, parent_id, latest, cached_from, pack_sha256 IS NOT NULL AND sandbox IS NULL AS retryable,
    (SELECT submitted_ms FROM job WHERE id = :id) AS submitted_ms,
    (SELECT max(id) FROM job WHERE parent_id = :id) AS retry_id,
    (SELECT substr(detail, 1, 1000) FROM event WHERE job_id = :id AND kind = 'approved') AS approval,
    cause, cost_usd, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens,
    substr(command, 1, 1000) AS command, length(command) - 1000 AS command_cut,
    substr(params, 1, 1000) AS params, length(params) - 1000 AS params_cut,
    substr(result, 1, 2000) AS result, length(result) - 2000 AS result_cut,
    substr(stdout, -4000) AS stdout, length(stdout) - 4000 AS stdout_cut, stdout_truncated,
    substr(stderr, -4000) AS stderr, length(stderr) - 4000 AS stderr_cut, stderr_truncated
FROM results WHERE id = :id;

-- name: report_labels
SELECT substr(json_each.key || '=' || value, 1, 300) AS text FROM job, json_each(labels) WHERE job.id = :id LIMIT :limit;

-- name: report_attempts
SELECT attempt, status, started_ms, run_ms, substr(reason, 1, 300) AS reason, count(*) OVER () AS total
FROM attempt WHERE job_id = :id ORDER BY attempt DESC LIMIT :limit;

-- name: report_cases
SELECT substr(name, 1, 300) AS name, verdict, run_ms, substr(reason, 1, 300) AS reason, count(*) OVER () AS total,
    sum(verdict = 'passed') OVER () AS passed, iif(verdict = 'passed', NULL, substr(stdout, 1, 300)) AS stdout,
    iif(verdict = 'passed', NULL, substr(stderr, -300)) AS stderr
FROM case_result WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id)
ORDER BY verdict = 'passed', position LIMIT min(:limit, 1000);

-- name: report_findings
SELECT substr(source, 1, 300) AS source, kind, action, substr(detail, 1, 300) AS detail, count(*) OVER () AS total
FROM finding WHERE job_id = :id ORDER BY action <> 'blocked', sequence LIMIT :limit;

-- name: report_gateway
SELECT at_ms, kind, substr(detail, 1, 300) AS detail, count(*) OVER () AS total
FROM event WHERE job_id = :id AND (kind GLOB 'gateway_*' OR kind = 'fetched')
ORDER BY kind = 'gateway_allowed', sequence LIMIT :limit;

-- name: report_artifacts
-- path_hex is the exact path, for a link.
SELECT substr(path, 1, 300) AS path, hex(path) AS path_hex, size AS size_bytes, blob_id, count(*) OVER () AS total
FROM artifact JOIN blob ON blob.id = blob_id
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) ORDER BY artifact.path LIMIT :limit;

-- name: report_changed_files
SELECT substr(json_extract(value, '$.path'), 1, 300) AS path, json_extract(value, '$.change') AS change,
    json_extract(value, '$.added_lines') AS added_lines, json_extract(value, '$.removed_lines') AS removed_lines,
    count(*) OVER () AS total
FROM attempt, json_each(changed_files)
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) LIMIT :limit;

-- name: report_content
SELECT content FROM blob WHERE id = :id;
