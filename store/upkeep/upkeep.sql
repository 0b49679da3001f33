-- name: gc_cutoff_id
-- The newest finished job that is not among the :keep newest.
SELECT id FROM job WHERE finished_ms IS NOT NULL ORDER BY id DESC LIMIT 1 OFFSET :keep;

-- name: gc_expired
SELECT id FROM job WHERE finished_ms IS NOT NULL AND (finished_ms <= :before_ms OR id <= :cutoff_id) ORDER BY id;

-- name: gc_unused
-- Those of :ids that no unfinished job needs, replays or shares a key with, and that have left the outbox.
-- A dry run gives as :gone the jobs that it would have removed by now.
WITH busy_key AS MATERIALIZED (
    SELECT DISTINCT scope, key FROM job INDEXED BY job_status
    WHERE status IN ('queued', 'held', 'running') AND key_index IS NOT NULL),
replayed AS MATERIALIZED (
    SELECT replay_of FROM job INDEXED BY job_status
    WHERE status IN ('queued', 'held', 'running') AND replay_of IS NOT NULL)
SELECT job.id FROM json_each(:ids) chosen CROSS JOIN job ON job.id = chosen.value
WHERE NOT EXISTS (
        SELECT 1 FROM need CROSS JOIN job dependant ON dependant.id = job_id
        WHERE needed_id = job.id AND dependant.finished_ms IS NULL)
    AND NOT EXISTS ( -- a set-up stays while it is used, or while an older one that it replaced is in use
        SELECT 1 FROM setup own CROSS JOIN setup older ON older.key = own.key AND older.job_id <= own.job_id
        CROSS JOIN need ON needed_id = older.job_id AND need.kind = 'setup'
        WHERE own.job_id = job.id AND need.job_id NOT IN (SELECT value FROM json_each(:gone)))
    AND NOT EXISTS ( -- the newest build of a schedule's set-up stays
        SELECT 1 FROM setup own CROSS JOIN schedule_setup USING (key)
        WHERE own.job_id = job.id AND job.status = 'succeeded' AND NOT EXISTS (
            SELECT 1 FROM setup newer CROSS JOIN job built ON built.id = newer.job_id
            WHERE newer.key = own.key AND newer.job_id > own.job_id AND built.status = 'succeeded'
                AND coalesce(newer.image_id = own.image_id, 1)))
    AND job.id NOT IN (SELECT setup_id FROM sandbox WHERE state <> 'closed' AND setup_id IS NOT NULL)
    AND (key_index IS NULL OR (scope, job.key) NOT IN busy_key)
    AND job.id NOT IN replayed
    AND NOT EXISTS (SELECT 1 FROM outbox WHERE job_id = job.id AND (target <> '' OR :outbox_enabled));

-- name: gc_release_keys
UPDATE job INDEXED BY job_key SET key_index = NULL WHERE key_index IS NOT NULL AND (scope, key) IN (
    SELECT scope, key FROM job WHERE id IN (SELECT value FROM json_each(:ids)) AND key_index IS NOT NULL);

-- name: gc_attempts
DELETE FROM attempt WHERE job_id IN (SELECT value FROM json_each(:ids));

-- name: gc_artifacts
DELETE FROM artifact WHERE job_id IN (SELECT value FROM json_each(:ids));

-- name: gc_findings
DELETE FROM finding WHERE job_id IN (SELECT value FROM json_each(:ids));

-- name: gc_events
DELETE FROM event WHERE job_id IN (SELECT value FROM json_each(:ids));

-- name: gc_parts
DELETE FROM part WHERE job_id IN (SELECT value FROM json_each(:ids));

-- name: gc_needs
DELETE FROM need WHERE job_id IN (SELECT value FROM json_each(:ids));

-- name: gc_outbox
DELETE FROM outbox WHERE job_id IN (SELECT value FROM json_each(:ids));

-- name: gc_jobs
DELETE FROM job WHERE id IN (SELECT value FROM json_each(:ids));

-- name: gc_orphan_blobs
SELECT id FROM blob
WHERE NOT EXISTS (SELECT 1 FROM part WHERE blob_id = id) AND NOT EXISTS (SELECT 1 FROM artifact WHERE blob_id = id)
    AND NOT EXISTS (SELECT 1 FROM piece WHERE piece_id = id) AND NOT EXISTS (SELECT 1 FROM state_version WHERE blob_id = blob.id);

-- name: gc_blobs
DELETE FROM blob WHERE id IN (SELECT value FROM json_each(:ids))
    AND NOT EXISTS (SELECT 1 FROM part WHERE blob_id = id) AND NOT EXISTS (SELECT 1 FROM artifact WHERE blob_id = id)
    AND NOT EXISTS (SELECT 1 FROM piece WHERE piece_id = id) AND NOT EXISTS (SELECT 1 FROM state_version WHERE blob_id = blob.id);

-- name: gc_policies
DELETE FROM policy WHERE id NOT IN (SELECT policy_id FROM job WHERE policy_id IS NOT NULL);

-- name: gc_sandboxes
DELETE FROM sandbox WHERE state = 'closed' AND id NOT IN (SELECT sandbox_id FROM job WHERE sandbox_id);

-- name: free_pages
PRAGMA freelist_count;

-- name: database_bytes
SELECT page_count * page_size FROM pragma_page_count, pragma_page_size;

-- name: vacuum_some
-- Few enough pages for the WAL to fit in the reserve.
PRAGMA incremental_vacuum(200);

-- name: all_blobs
SELECT id, sha256, size FROM blob;

-- name: new_identity
UPDATE store_identity SET id = lower(hex(randomblob(6)));
