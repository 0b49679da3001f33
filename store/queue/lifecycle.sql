-- name: job_row
SELECT queue_state, status, reason_code, attempts, owner, unmet, run_when, ungathered, unapproved, retried, rerun,
    cancel_code, cancel_reason, retries_max, retries_on, backoff_ms, uses_gateway, sandbox_id, schedule, scheduled_ms,
    name, scope, pack_sha256 IS NOT NULL AS has_pack, EXISTS (SELECT 1 FROM cache WHERE job_id = :id) AS uses_cache
FROM job WHERE id = :id;

-- name: job_move
-- OR FAIL, as in job_insert.
UPDATE OR FAIL job SET queue_state = :queue_state, status = :status, reason_code = :reason_code, reason = :reason, owner = :owner,
    due_ms = :due_ms, finished_ms = :finished_ms, attempts = attempts + (:queue_state = 'running')
WHERE id = :id;

-- name: event_insert
INSERT INTO event (job_id, sequence, attempt, at_ms, kind, detail)
VALUES (:job_id, (SELECT coalesce(max(sequence), 0) + 1 FROM event WHERE job_id = :job_id), :attempt, :at_ms, :kind, :detail);
