-- name: earliest_unfinished_firing
SELECT min(scheduled_ms) FROM job INDEXED BY job_firing WHERE schedule = :schedule AND scope = :scope AND finished_ms IS NULL;

-- name: jobs_waiting_for_overlap
SELECT id FROM job INDEXED BY job_firing
WHERE schedule = :schedule AND scope = :scope AND finished_ms IS NULL AND scheduled_ms = :scheduled_ms
    AND queue_state = 'overlap';

-- name: unfinished_dependants
SELECT DISTINCT job_id FROM need CROSS JOIN job ON job.id = job_id WHERE needed_id = :id AND finished_ms IS NULL;

-- name: failed_need
-- A failed set-up comes first, because a job always waits for its set-up to succeed, whatever its `when`. A need that
-- was skipped as not_needed comes last, because that is no failure.
SELECT needed_id FROM need CROSS JOIN job ON job.id = needed_id
WHERE job_id = :id AND finished_ms IS NOT NULL AND status <> 'succeeded'
ORDER BY need.kind <> 'setup', reason_code IS 'not_needed' LIMIT 1;

-- name: needs_count
UPDATE job SET unmet = (
    SELECT count(DISTINCT needed_id) FROM need CROSS JOIN job needed ON needed.id = needed_id
    WHERE job_id = :id AND iif(job.run_when IS NULL, needed.status <> 'succeeded', needed.finished_ms IS NULL))
WHERE id = :id;

-- name: need_met
UPDATE job SET unmet = unmet - 1 WHERE id = :id;

-- name: need_names
SELECT group_concat(name, ', ') AS names FROM (
    SELECT DISTINCT iif(kind = 'setup', 'its set-up, job ' || needed_id, name) AS name
    FROM need WHERE job_id = :id LIMIT 8);

-- name: finding_insert
INSERT INTO finding (job_id, sequence, attempt, source, kind, action, detail)
VALUES (:job_id, (SELECT coalesce(max(sequence), 0) + 1 FROM finding WHERE job_id = :job_id),
    :attempt, :source, :kind, :action, :detail);

-- name: cancel_mark
UPDATE job SET cancel_code = :code, cancel_reason = :reason WHERE id = :id AND finished_ms IS NULL AND cancel_code IS NULL;

-- name: approve
UPDATE job SET unapproved = 0 WHERE id = :id;
