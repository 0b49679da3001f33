-- name: state_latest
SELECT id, version, coalesce(copy_of, version) AS original FROM state_version
WHERE scope = :scope AND name = :name ORDER BY version DESC LIMIT 1;

-- name: state_find
SELECT id FROM state_version WHERE scope = :scope AND name = :name AND version = :version;

-- name: state_before
SELECT max(version) FROM state_version WHERE scope = :scope AND name = :name AND version < :version;

-- name: state_content
SELECT blob_id, size, footprint, files FROM state_version WHERE id = :id;

-- name: state_insert
INSERT INTO state_version (scope, name, version, job_id, created_ms, blob_id, size, footprint, files)
VALUES (:scope, :name, (SELECT coalesce(max(version), 0) + 1 FROM state_version WHERE scope = :scope AND name = :name),
    :job_id, :now_ms, :blob_id, :size, :footprint, :files)
RETURNING version;

-- name: state_copy
INSERT INTO state_version (scope, name, version, copy_of, created_ms, blob_id, size, footprint, files)
SELECT scope, name, :version, coalesce(copy_of, version), :now_ms, blob_id, size, footprint, files
FROM state_version WHERE id = :id;

-- name: state_delete
DELETE FROM state_version WHERE scope = :scope AND name = :name;

-- name: state_holder
SELECT id FROM job INDEXED BY job_owner
WHERE owner IS NOT NULL AND status = 'running' AND scope = :scope AND state = :name AND NOT state_pinned;

-- name: state_list
SELECT * FROM states WHERE (:scope IS NULL OR coalesce(scope, '') = :scope) AND coalesce(name = :name, latest)
ORDER BY scope, name, version DESC;

-- name: state_of_job
SELECT scope, state, state_id, state_pinned FROM job WHERE id = :id;

-- name: state_see_latest
UPDATE job SET (state_id, state_version) = (
    SELECT coalesce(v.id, 0), coalesce(max(version), 0) FROM state_version v WHERE v.scope = job.scope AND v.name = job.state)
WHERE id = :id AND NOT (state_pinned AND state_id IS NOT NULL);

-- name: state_pin
UPDATE job SET state_pinned = 1, (state_id, state_version) = (SELECT state_id, state_version FROM job WHERE id = :original)
WHERE id = :id AND state IS NOT NULL;

-- name: gc_state_versions
-- Keeps the latest version, and each version that a stored job made or started from.
DELETE FROM state_version WHERE created_ms <= coalesce(:before_ms, created_ms)
    AND version < (SELECT max(version) FROM state_version v WHERE v.scope = state_version.scope AND v.name = state_version.name)
    AND NOT EXISTS (SELECT 1 FROM job WHERE job.id = state_version.job_id)
    AND NOT EXISTS (SELECT 1 FROM job WHERE state_id = state_version.id);
