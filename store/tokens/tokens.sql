-- name: token_insert
INSERT INTO token (name, sha256, role, scope, policy, max_queued, max_running, max_schedules, shared, created_ms)
VALUES (:name, :sha256, :role, :scope, :policy, nullif(:max_queued, 0), nullif(:max_running, 0), :max_schedules, :shared, :now_ms)
ON CONFLICT (name) DO NOTHING RETURNING id;

-- name: token_find
SELECT id, name, role, scope, policy, max_queued, max_running, max_schedules, shared FROM token
WHERE sha256 = :sha256 OR id = :id;

-- name: token_list
SELECT name, role, scope, policy, iif(shared, 'shared', 'fresh') AS isolation,
    (SELECT coalesce(sum(stored), 0) FROM job_count WHERE status IN ('queued', 'held') AND token = name) AS queued, max_queued,
    (SELECT coalesce(sum(stored), 0) FROM job_count WHERE status = 'running' AND token = name) AS running, max_running,
    strftime('%Y-%m-%d %H:%M:%f', created_ms / 1e3, 'unixepoch') AS created_at,
    (SELECT count(*) FROM schedule WHERE token_id = token.id) AS schedules, max_schedules
FROM token ORDER BY name;

-- name: token_delete
DELETE FROM token WHERE name = :name RETURNING id;

-- name: token_unfinished
SELECT sum(stored) FROM job_count WHERE status IN ('queued', 'held', 'running') AND token = :name;

-- name: token_queue
SELECT max_queued, (SELECT sum(stored) FROM job_count WHERE status IN ('queued', 'held') AND token = name) AS queued,
    (SELECT count(*) FROM job NOT INDEXED WHERE id > :newest_before AND finished_ms IS NULL) AS added
FROM token WHERE id = :id;
