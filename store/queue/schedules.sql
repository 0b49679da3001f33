-- name: schedule_rivals
-- The existing schedules whose name conflicts with the new one.
SELECT * FROM schedule WHERE name = :name AND (scope = coalesce(:scope, '') OR (token_id IS NULL AND :token_id IS NULL));

-- name: schedule_upsert
INSERT INTO schedule (id, name, scope, manifest, cron, timezone, overlap, catch_up, envelope, deliver, on_finish, next_ms,
    pause_after, counts_after_run, token_id, token)
VALUES (:id, :name, coalesce(:scope, ''), :manifest, :cron, :timezone, :overlap, :catch_up, :envelope, :deliver,
    :on_finish, :next_ms, :pause_after, (SELECT coalesce(max(id), 0) FROM run), :token_id, :token)
ON CONFLICT (id) DO UPDATE
SET scope = excluded.scope, cron = :cron, timezone = :timezone, overlap = :overlap, catch_up = :catch_up,
    envelope = :envelope, deliver = :deliver, on_finish = :on_finish, pause_after = :pause_after, token_id = :token_id,
    token = :token, next_ms = iif(paused OR (cron = :cron AND timezone = :timezone), next_ms, :next_ms)
RETURNING id;

-- name: schedule_count_of_token
SELECT count(*) FROM schedule WHERE token_id = :token_id;

-- name: schedule_put_upload
INSERT OR REPLACE INTO schedule_upload (schedule_id, body) VALUES (:id, :body);

-- name: schedule_upload
SELECT body FROM schedule_upload WHERE schedule_id = :id;

-- name: schedule_named
SELECT * FROM schedule WHERE :name IN (name, scope || '/' || name) AND (:scope IS NULL OR scope = :scope)
ORDER BY name <> :name, token_id IS NOT NULL, scope;

-- name: schedule_all
SELECT * FROM schedule WHERE :scope IS NULL OR scope = :scope ORDER BY name, scope;

-- name: schedule_due
SELECT * FROM schedule INDEXED BY schedule_next WHERE NOT paused AND next_ms <= :now_ms ORDER BY next_ms;

-- name: schedule_next_ms
SELECT min(next_ms) FROM schedule INDEXED BY schedule_next WHERE NOT paused;

-- name: schedule_delete
DELETE FROM schedule WHERE id = :id;

-- name: schedule_pause
UPDATE schedule SET paused = 1, next_ms = NULL WHERE id = :id;

-- name: schedule_resume
UPDATE schedule SET paused = 0, next_ms = :next_ms, paused_by_run = NULL, counts_after_run = (SELECT coalesce(max(id), 0) FROM run)
WHERE id = :id AND paused;

-- name: schedule_pause_if_failing
-- Runs when a job has just ended. Skipped and cancelled runs do not add to the count of failures, and do not reset it.
UPDATE schedule SET paused = 1, next_ms = NULL, paused_by_run = ended.id
FROM (SELECT runs.id, runs.schedule AS name, runs.scope FROM job CROSS JOIN runs ON runs.id = run_id
    WHERE job.id = :job_id AND runs.status = 'failed') ended
WHERE schedule.name = ended.name AND schedule.scope = coalesce(ended.scope, '') AND NOT paused AND pause_after <= (
    SELECT count(*) FROM runs WHERE runs.schedule = ended.name AND runs.scope IS ended.scope AND status = 'failed' AND id > max(counts_after_run,
        coalesce((SELECT id FROM runs WHERE runs.schedule = ended.name AND runs.scope IS ended.scope AND status = 'succeeded' ORDER BY id DESC LIMIT 1), 0)));

-- name: schedule_recent_runs
SELECT status FROM runs WHERE schedule = :name AND scope IS :scope ORDER BY id DESC LIMIT 5;

-- name: schedule_note_run
UPDATE schedule SET pause_after = :pause_after, last_ms = :last_ms WHERE id = :id;

-- name: schedule_rewind
UPDATE schedule SET next_ms = :next_ms WHERE id = :id AND next_ms = :due_ms;

-- name: schedule_forget_setups
DELETE FROM schedule_setup WHERE schedule_id = :id;

-- name: schedule_remember_setups
INSERT OR IGNORE INTO schedule_setup
SELECT setup.key, :id FROM json_each(:ids) fired CROSS JOIN need ON need.job_id = fired.value
CROSS JOIN setup ON setup.job_id = needed_id;

-- name: schedule_move_on
-- Of all the workers that saw the same firing due, only the first gets a row.
UPDATE schedule SET cron = :cron, timezone = coalesce(:timezone, 'UTC'), overlap = :overlap, catch_up = :catch_up,
    pause_after = :pause_after, next_ms = :next_ms, last_ms = coalesce(:last_ms, last_ms)
WHERE id = :id AND next_ms = :due_ms AND envelope = :envelope AND scope = coalesce(:scope, '')
RETURNING id;

-- name: schedule_overlapping_jobs
-- A catch-up run is queued after its scheduled time. Such runs do not count as overlapping each other, or `overlap: skip`
-- would drop all but one.
SELECT id FROM job INDEXED BY job_firing
WHERE schedule = :name AND scope = coalesce(:scope, '') AND finished_ms IS NULL AND submitted_ms < :at_ms;
