-- name: key_count
SELECT count(*) FROM job INDEXED BY job_key WHERE scope = :scope AND key = :key AND key_index IS NOT NULL;

-- name: key_job
SELECT id, key_digest FROM job INDEXED BY job_key WHERE scope = :scope AND key = :key AND key_index = :key_index;
