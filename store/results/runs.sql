-- name: run_find
-- The run :id, or for NULL the last.
SELECT id FROM run WHERE id BETWEEN coalesce(:id, 0) AND coalesce(:id, 1 << 62) AND (:id OR NOT sandbox_id)
    AND (:scope IS NULL OR scope = :scope) AND (:schedule IS NULL OR schedule = :schedule)
ORDER BY id DESC LIMIT 1;

-- name: runs
SELECT runs.* FROM run CROSS JOIN runs ON runs.id = run.id
WHERE run.id BETWEEN :least_id AND :most_id AND submitted_ms >= :since_ms AND (:status IS NULL OR status = :status)
    AND (:scope IS NULL OR run.scope = :scope) AND (:schedule IS NULL OR run.schedule = :schedule)
    AND NOT EXISTS (SELECT 1 FROM json_each(:labels) wanted WHERE NOT EXISTS (
        SELECT 1 FROM json_each(run.labels) WHERE wanted.value IN (key, key || '=' || value)))
ORDER BY run.id DESC LIMIT :limit;

-- name: run_ended_by
SELECT runs.*, EXISTS (SELECT 1 FROM schedule WHERE paused_by_run = run.id) AS schedule_paused
FROM job CROSS JOIN run ON run.id = run_id CROSS JOIN runs ON runs.id = run_id
WHERE job.id = :job_id AND last_job_id = job.id AND finished_at IS NOT NULL;
