-- name: replay_record
SELECT sequence, service, method, path, digest, refused FROM service_call
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) ORDER BY sequence DESC;

-- name: replay_request
SELECT request FROM service_call
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) AND sequence = :sequence;

-- name: replay_call
SELECT refused, status, recorded AND NOT response_truncated AS whole, request_truncated, redacted, problem, digest, head,
    request, response
FROM service_call WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) AND sequence = :sequence;

-- name: replay_image_stamps
-- An attempt with no recorded service, or from an older release, has only a digest.
SELECT coalesce(image_stamps, json_object('the image "' || image || '"', image_digest)) AS stamps
FROM job CROSS JOIN attempt ON job_id = id AND attempt = attempts
WHERE id = :id AND coalesce(image_stamps, image_digest) IS NOT NULL;

-- name: replay_obstacle
SELECT service, sequence, response_truncated FROM service_call
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) AND NOT refused
    AND duration_ms IS NOT NULL AND (NOT recorded OR response_truncated)
ORDER BY sequence LIMIT 1;

-- name: replay_departure
SELECT sequence, service, method, path, departure FROM service_call
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) AND departure IS NOT NULL
ORDER BY sequence LIMIT 1;

-- name: replay_left_over
-- The subquery names no outer row, so that it runs once and not for each call.
SELECT old.sequence, service, method, path
FROM job CROSS JOIN job recorded ON recorded.id = job.replay_of
CROSS JOIN service_call old ON old.job_id = recorded.id AND old.attempt = recorded.attempts
WHERE job.id = :id AND old.sequence NOT IN (
    SELECT replays FROM service_call
    WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) AND replays IS NOT NULL)
ORDER BY old.sequence LIMIT 1;
