-- name: run_broken_jobs
-- Those that ended without success, and the stale ones. A job is stale if one that it needs has been replaced, or if it
-- is a retry that kept inputs from before that.
SELECT id FROM job INDEXED BY job_run WHERE run_id = :run_id AND latest AND (
    (finished_ms IS NOT NULL AND status <> 'succeeded' AND reason_code IS NOT 'not_needed')
    OR EXISTS (
        SELECT 1 FROM need CROSS JOIN job needed ON needed.id = needed_id WHERE job_id = job.id AND kind = 'job'
            AND (NOT needed.latest OR needed_id > (SELECT newest_need_id FROM gathering WHERE job_id = job.id))));

-- name: with_downstream
-- The jobs of :ids, and the latest jobs that need any job of their steps, directly or not.
WITH RECURSIVE redo (id, step, stale) AS (
    SELECT job.id, coalesce(step_id, job.id), EXISTS (
        SELECT 1 FROM need CROSS JOIN job needed ON needed.id = needed_id WHERE job_id = job.id AND kind = 'job'
            AND (NOT needed.latest OR needed_id > (SELECT newest_need_id FROM gathering WHERE job_id = job.id)))
    FROM json_each(:ids) CROSS JOIN job ON job.id = value WHERE latest
    UNION
    SELECT job.id, coalesce(step_id, job.id), 1 FROM redo
    CROSS JOIN need ON needed_id IN (SELECT step UNION ALL SELECT id FROM job WHERE step_id = step)
    CROSS JOIN job ON job.id = job_id
    WHERE kind = 'job' AND latest AND replay_of IS NULL AND (:run_id IS NULL OR run_id = :run_id))
SELECT id, max(stale) AS stale FROM redo GROUP BY id ORDER BY id;

-- name: gathering_record_older
INSERT INTO gathering
SELECT id, NULL, :parts, (SELECT count(*) FROM finding WHERE job_id = :id), :pack_sha256, pack_footprint_bytes, pack_file_count,
    :spec_sha256, :spec
FROM job WHERE id = :id;

-- name: retry_advice
SELECT printf('job %d keeps the inputs that job %d gathered, though a job that they came from has run again since; '
    || '`sandbatch resume %d` gathers them afresh', job.id, parent_id, run_id)
FROM json_each(:ids) CROSS JOIN job ON job.id = value
WHERE NOT ungathered AND replay_of IS NULL
    AND (json_extract(spec, '$.when') IS NOT NULL OR EXISTS (
        SELECT 1 FROM json_each(spec, '$.inputs') input WHERE json_extract(input.value, '$.from') IS NOT NULL))
    AND EXISTS (
        SELECT 1 FROM need CROSS JOIN job needed ON needed.id = needed_id WHERE job_id = job.id AND kind = 'job'
            AND (NOT needed.latest OR needed_id > coalesce((SELECT newest_need_id FROM gathering WHERE job_id = job.id), job.step_id)))
UNION ALL
SELECT printf('job %d (%s) needed a job that is now retried; `sandbatch resume %d` runs what is downstream again',
    min(dependant.id), dependant.name, dependant.run_id)
FROM json_each(:ids) CROSS JOIN job ON job.id = value CROSS JOIN need ON needed_id = job.parent_id AND kind = 'job'
    CROSS JOIN job dependant ON dependant.id = job_id
WHERE dependant.latest AND dependant.replay_of IS NULL AND job.replay_of IS NULL GROUP BY dependant.run_id;
