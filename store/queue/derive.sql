-- name: copy_parts
-- Here and below, :ungathered leaves out what gathering added.
INSERT INTO part (job_id, position, blob_id) SELECT :id, position, blob_id FROM part WHERE job_id = :parent_id
    AND NOT EXISTS (SELECT 1 FROM gathering WHERE :ungathered AND job_id = :parent_id AND position >= parts);

-- name: copy_findings
INSERT INTO finding SELECT :id, sequence, attempt, source, kind, action, detail FROM finding
WHERE job_id = :parent_id AND attempt = 0
    AND NOT EXISTS (SELECT 1 FROM gathering WHERE :ungathered AND job_id = :parent_id AND sequence > findings);

-- name: copy_gathering
INSERT INTO gathering
SELECT :id, newest_need_id, parts, findings, pack_sha256, pack_footprint_bytes, pack_file_count, spec_sha256, spec
FROM gathering WHERE job_id = :parent_id AND NOT :ungathered;

-- name: step_join
UPDATE job SET step_id = (SELECT coalesce(step_id, id) FROM job WHERE id = :parent_id) WHERE id = :id;

-- name: step_hand_over
UPDATE job SET latest = 0
WHERE latest AND id <> :id
    AND (id = (SELECT step_id FROM job WHERE id = :id) OR step_id = (SELECT step_id FROM job WHERE id = :id));

-- name: run_targets
SELECT deliver, on_finish FROM run WHERE id = :run_id;

-- name: latest_needs
-- As copy_needs, but each needed job is replaced by the one that now stands for its step.
INSERT OR IGNORE INTO need (job_id, kind, name, needed_id)
SELECT :id, kind, need.name,
    coalesce((SELECT max(id) FROM job WHERE kind = 'job' AND step_id = coalesce(needed.step_id, needed.id)), needed_id)
FROM need CROSS JOIN job needed ON needed.id = needed_id WHERE job_id = :parent_id;

-- name: retry_needs
-- The retry needs what its original did, with two changes. A needed job that did not succeed, or that is retried in this
-- same call, is replaced by its newest retry, however indirect. A needed job that gc has removed is dropped.
WITH RECURSIVE candidate (kind, name, original, id) AS (
    SELECT kind, need.name, needed_id, needed_id FROM need CROSS JOIN job ON job.id = needed_id WHERE job_id = :parent_id
    UNION ALL
    SELECT kind, candidate.name, original, child.id FROM candidate
    CROSS JOIN job parent ON parent.id = candidate.id CROSS JOIN job child ON child.parent_id = candidate.id
    WHERE child.replay_of IS NULL AND (parent.status <> 'succeeded' OR child.id >= :first_new_id))
INSERT OR IGNORE INTO need (job_id, kind, name, needed_id)
SELECT :id, kind, name, max(id) FROM candidate GROUP BY kind, name, original;

-- name: copy_needs
INSERT INTO need (job_id, kind, name, needed_id)
SELECT :id, kind, need.name, needed_id FROM need CROSS JOIN job ON job.id = needed_id WHERE job_id = :parent_id;

-- name: lost_need
SELECT needed_id FROM need WHERE job_id = :id AND NOT EXISTS (SELECT 1 FROM job WHERE id = needed_id) LIMIT 1;

-- name: skipped_because_of
-- The jobs that were skipped because of :ids, directly or not, and have no retry. The originals of :ids count too: if a
-- job was retried alone and failed again, its dependants still point to the original.
WITH RECURSIVE ancestor (id) AS (
    SELECT value FROM json_each(:ids)
    UNION SELECT parent_id FROM ancestor CROSS JOIN job USING (id) WHERE parent_id IS NOT NULL),
skipped (id) AS (
    SELECT id FROM ancestor
    UNION SELECT job.id FROM skipped CROSS JOIN need ON needed_id = skipped.id CROSS JOIN job ON job.id = job_id
    WHERE status = 'skipped' AND NOT EXISTS (SELECT 1 FROM job child WHERE child.parent_id = job.id))
SELECT id FROM skipped WHERE id NOT IN ancestor;
