-- name: policy_find
SELECT id FROM policy WHERE json = :json;

-- name: policy_insert
INSERT INTO policy (json, sha256) VALUES (:json, :sha256);

-- name: job_insert
INSERT INTO job (name, scope, status, reason_code, reason, submitted_ms, ready, rank, ungathered, unapproved,
    memory_bytes, cpu_millis, retries_max, retries_on, backoff_ms, uses_gateway, sandbox_id, group_id, parent_id,
    schedule, scheduled_ms, key, key_index, key_digest, priority, runtime, image, policy, policy_id, isolation,
    pack_sha256, pack_footprint_bytes, pack_file_count, labels, params, command, spec, spec_sha256, state, token)
VALUES (:name, :scope, :status, :reason_code, :reason, :now_ms, :ready, :rank, :ungathered, :unapproved,
    :memory_bytes, :cpu_millis, :retries_max, :retries_on, :backoff_ms, :uses_gateway, :sandbox_id, :group_id, :parent_id,
    :schedule, :scheduled_ms, :key, :key_index, :key_digest, :priority, :runtime, :image, :policy, :policy_id, :isolation,
    :pack_sha256, :pack_footprint_bytes, :pack_file_count, :labels, :params, :command, :spec, :spec_sha256, :state, :token);

-- name: job_insert_bare
INSERT INTO job (name, scope, status, submitted_ms, schedule, scheduled_ms, labels)
VALUES (:name, :scope, 'queued', :now_ms, :schedule, :scheduled_ms, '{}');

-- name: key_count
SELECT count(*) FROM job INDEXED BY job_key WHERE scope = :scope AND key = :key AND key_index IS NOT NULL;

-- name: key_job
SELECT id, key_digest FROM job INDEXED BY job_key WHERE scope = :scope AND key = :key AND key_index = :key_index;

-- name: job_in_scope
SELECT id FROM job WHERE id = :id AND scope = :scope;

-- name: need_insert
INSERT OR IGNORE INTO need (job_id, name, needed_id) VALUES (:job_id, :name, :needed_id);

-- name: needs_condition
-- The retry of a job that has its inputs already does not ask again whether something failed.
UPDATE job SET run_when = iif(ungathered, json_extract(spec, '$.when'), 'finished')
WHERE id = :id AND json_extract(spec, '$.when') <> 'succeeded';

-- name: needs_count
UPDATE job SET unmet = (
    SELECT count(DISTINCT needed_id) FROM need CROSS JOIN job needed ON needed.id = needed_id
    WHERE job_id = :id AND iif(job.run_when IS NULL, needed.status <> 'succeeded', needed.finished_ms IS NULL))
WHERE id = :id;

-- name: retry_source
SELECT spec, spec_sha256, policy_id, pack_sha256, pack_footprint_bytes, pack_file_count FROM job WHERE id = :id;

-- name: retry_parts
INSERT INTO part (job_id, position, blob_id) SELECT :id, position, blob_id FROM part WHERE job_id = :parent_id;

-- name: retry_findings
INSERT INTO finding SELECT :id, sequence, attempt, source, kind, action, detail FROM finding
WHERE job_id = :parent_id AND attempt = 0;

-- name: retry_needs
-- A need that did not succeed passes to its newest retry, or to a retry of that. One that gc has removed is dropped.
WITH RECURSIVE heir (name, original, id) AS (
    SELECT need.name, needed_id, needed_id FROM need CROSS JOIN job ON job.id = needed_id WHERE job_id = :parent_id
    UNION ALL
    SELECT heir.name, original, child.id FROM heir
    CROSS JOIN job parent ON parent.id = heir.id CROSS JOIN job child ON child.parent_id = heir.id
    WHERE child.replay_of IS NULL AND (parent.status <> 'succeeded' OR child.id >= :first_new_id))
INSERT OR IGNORE INTO need (job_id, name, needed_id) SELECT :id, name, max(id) FROM heir GROUP BY name, original;

-- name: lost_need
SELECT needed_id FROM need WHERE job_id = :id AND NOT EXISTS (SELECT 1 FROM job WHERE id = needed_id) LIMIT 1;

-- name: newest_job
SELECT max(id) FROM job;

-- name: skipped_because_of
-- A job that was retried alone, and failed again, still stands for the one that its dependants needed.
WITH RECURSIVE forebear (id) AS (
    SELECT value FROM json_each(:ids)
    UNION SELECT parent_id FROM forebear CROSS JOIN job USING (id) WHERE parent_id IS NOT NULL),
fallen (id) AS (
    SELECT id FROM forebear
    UNION SELECT job.id FROM fallen CROSS JOIN need ON needed_id = fallen.id CROSS JOIN job ON job.id = job_id
    WHERE status = 'skipped' AND NOT EXISTS (SELECT 1 FROM job child WHERE child.parent_id = job.id))
SELECT id FROM fallen WHERE id NOT IN forebear;
