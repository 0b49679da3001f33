-- name: job_row
SELECT status, reason_code, attempts, owner, unmet, run_when, ungathered, unapproved, retried, rerun,
    cancel_code, cancel_reason, retries_max, retries_on, backoff_ms, uses_gateway, sandbox_id, schedule, scheduled_ms,
    name, scope, pack_sha256 IS NOT NULL AS has_pack
FROM job WHERE id = :id;

-- name: job_wait
UPDATE job SET status = :status, reason_code = :reason_code, reason = :reason, ready = :ready, due_ms = :due_ms,
    owner = NULL
WHERE id = :id;

-- name: job_end
UPDATE job SET status = :status, reason_code = :reason_code, reason = :reason, finished_ms = :now_ms, ready = 0,
    due_ms = NULL, owner = NULL
WHERE id = :id;

-- name: earliest_unfinished_firing
SELECT min(scheduled_ms) FROM job INDEXED BY job_firing WHERE schedule = :schedule AND finished_ms IS NULL;

-- name: jobs_waiting_for_overlap
SELECT id FROM job INDEXED BY job_firing
WHERE schedule = :schedule AND finished_ms IS NULL AND scheduled_ms = :scheduled_ms
    AND reason_code = 'waiting_for_overlap';

-- name: unfinished_dependants
SELECT DISTINCT job_id FROM need CROSS JOIN job ON job.id = job_id WHERE needed_id = :id AND finished_ms IS NULL;

-- name: failed_need
-- Its set-up comes first, which no `when` does without. One that was only not needed comes last, being no failure.
SELECT needed_id FROM need CROSS JOIN job ON job.id = needed_id
WHERE job_id = :id AND finished_ms IS NOT NULL AND status <> 'succeeded'
ORDER BY need.name <> '', reason_code IS 'not_needed' LIMIT 1;

-- name: need_met
UPDATE job SET unmet = unmet - 1 WHERE id = :id;

-- name: need_names
SELECT group_concat(name, ', ') AS names FROM (
    SELECT DISTINCT coalesce(nullif(name, ''), 'its set-up, job ' || needed_id) AS name FROM need WHERE job_id = :id LIMIT 8);

-- name: event_insert
INSERT INTO event (job_id, sequence, attempt, at_ms, kind, detail)
VALUES (:job_id, (SELECT coalesce(max(sequence), 0) + 1 FROM event WHERE job_id = :job_id), :attempt, :at_ms, :kind, :detail);

-- name: finding_insert
INSERT INTO finding (job_id, sequence, attempt, source, kind, action, detail)
VALUES (:job_id, (SELECT coalesce(max(sequence), 0) + 1 FROM finding WHERE job_id = :job_id),
    :attempt, :source, :kind, :action, :detail);

-- name: cancel_mark
UPDATE job SET cancel_code = :code, cancel_reason = :reason WHERE id = :id AND finished_ms IS NULL AND cancel_code IS NULL;

-- name: approve
UPDATE job SET unapproved = 0 WHERE id = :id;
