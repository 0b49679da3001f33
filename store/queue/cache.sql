-- name: cache_add
INSERT INTO cache (job_id, base, image_id, reads, fetches) VALUES (:id, :base, :image_id, :reads, :fetches);

-- name: cache_derive
-- A retry always runs, and offers its result to later jobs. Not if it has mounts, which may have changed since their
-- fingerprints were taken. With :keeps_inputs it has its original's gathered inputs, and so its key.
INSERT INTO cache (job_id, base, image_id, reads, fetches, key)
SELECT :id, base, image_id, 0, fetches, iif(:keeps_inputs, key, NULL) FROM cache WHERE job_id = :parent_id;

-- name: cache_lacks_key
SELECT 1 FROM cache WHERE job_id = :id AND key IS NULL AND NOT (fetches AND :ungathered);

-- name: cache_key_parts
-- The base; the pack once url inputs are in it; how each need ended; and the artifacts of the set-up and of each
-- job that `from` names.
WITH RECURSIVE own AS MATERIALIZED (SELECT json_extract(spec, '$.inputs') AS inputs FROM job WHERE id = :id),
earlier (id, distance) AS ( -- the chain of set-ups
    SELECT needed_id, 0 FROM need WHERE job_id = :id AND kind = 'setup'
    UNION ALL SELECT needed_id, distance + 1 FROM earlier CROSS JOIN need ON job_id = earlier.id AND kind = 'setup')
SELECT part FROM (
    SELECT json_array(base, iif(fetches, (SELECT pack_sha256 FROM job WHERE id = :id), NULL)) AS part,
        NULL AS need_name, 0 AS step, NULL AS path
    FROM cache WHERE job_id = :id
    UNION ALL
    SELECT json_array(need.name, job.name, params, job.status, job.reason_code, exit_code, path, sha256, executable),
        need.name, coalesce(step_id, job.id), path
    FROM need CROSS JOIN job ON job.id = needed_id
        LEFT JOIN attempt ON attempt.job_id = job.id AND attempt.attempt = attempts
        LEFT JOIN artifact ON artifact.job_id = job.id AND artifact.attempt = attempts
            AND (kind = 'setup' OR need.name IN (SELECT json_extract(value, '$.from') FROM own, json_each(inputs)))
        LEFT JOIN blob ON blob.id = blob_id
    WHERE need.job_id = :id
    UNION ALL
    SELECT sha256, '', earlier.id, '' FROM earlier CROSS JOIN job ON job.id = earlier.id
        CROSS JOIN artifact ON artifact.job_id = job.id AND attempt = attempts CROSS JOIN blob ON blob.id = blob_id
    WHERE distance > 0 AND path = 'setup.tar')
ORDER BY need_name, step, path;

-- name: cache_set_key
UPDATE cache SET key = :key WHERE job_id = :id;

-- name: cache_find
SELECT job.id FROM cache own CROSS JOIN cache other ON other.key = own.key CROSS JOIN job ON job.id = other.job_id
    CROSS JOIN attempt ON attempt.job_id = job.id AND attempt = attempts
WHERE own.job_id = :id AND own.reads AND job.status = 'succeeded' AND own.image_id = coalesce(image_digest, other.image_id)
ORDER BY other.job_id DESC LIMIT 1;

-- name: cache_copy_attempt
-- It has no timings, which keeps it out of every statistic of them.
INSERT INTO attempt (job_id, attempt, started_ms, finished_ms, status, reason_code, reason, exit_code, image_digest, stdout_bytes,
    stderr_bytes, stdout_truncated, stderr_truncated, enforced, result, stdout_text, stderr_text, stderr_raw, stdout_raw, output_sha256,
    changed_files)
SELECT :id, 1, :now_ms, :now_ms, status, reason_code, reason, exit_code, image_digest, stdout_bytes,
    stderr_bytes, stdout_truncated, stderr_truncated, enforced, result, stdout_text, stderr_text, stderr_raw, stdout_raw, output_sha256,
    changed_files
FROM attempt WHERE job_id = :found_id AND attempt = (SELECT attempts FROM job WHERE id = :found_id);

-- name: cache_copy_artifacts
INSERT INTO artifact (job_id, attempt, path, blob_id, executable)
SELECT :id, 1, path, blob_id, executable FROM artifact
WHERE job_id = :found_id AND attempt = (SELECT attempts FROM job WHERE id = :found_id);

-- name: cache_copy_cases
INSERT INTO case_result (job_id, attempt, position, name, verdict, reason, stdout, stderr)
SELECT :id, 1, position, name, verdict, reason, stdout, stderr FROM case_result
WHERE job_id = :found_id AND attempt = (SELECT attempts FROM job WHERE id = :found_id);

-- name: cache_copy_findings
INSERT INTO finding
SELECT :id, sequence + (SELECT coalesce(max(sequence), 0) FROM finding WHERE job_id = :id), 1, source, kind, action, detail
FROM finding WHERE job_id = :found_id AND attempt = (SELECT attempts FROM job WHERE id = :found_id);

-- name: cache_mark
UPDATE job SET attempts = 1, cached_from = (SELECT coalesce(cached_from, id) FROM job WHERE id = :found_id)
WHERE id = :id RETURNING cached_from;
