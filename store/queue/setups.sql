-- name: setup_find
-- Finds the newest built set-up, or else one that is being built. If the image was not yet pulled at submission, the
-- build's own image digest is compared. Removing a set-up does not bring back the older ones that it replaced.
-- :before_id is the set-up that it must be built on, or 0.
SELECT job.id FROM setup CROSS JOIN job ON job.id = setup.job_id
    LEFT JOIN attempt ON attempt.job_id = job.id AND attempt = attempts
WHERE setup.key = :key AND NOT removed
    AND NOT EXISTS (
        SELECT 1 FROM setup newer CROSS JOIN job built ON built.id = newer.job_id
        WHERE newer.key = :key AND newer.job_id > setup.job_id AND newer.removed AND built.status = 'succeeded')
    AND (job.status = 'succeeded' OR (job.finished_ms IS NULL AND cancel_code IS NULL))
    AND :before_id = coalesce((SELECT needed_id FROM need WHERE need.job_id = job.id AND kind = 'setup'), 0)
    AND coalesce(:image_id = coalesce(image_digest, image_id), 1)
ORDER BY job.status = 'succeeded' DESC, job.id DESC LIMIT 1;

-- name: setup_insert
INSERT INTO setup (job_id, key, image_id) VALUES (:id, :key, :image_id);

-- name: setup_copy
INSERT INTO setup (job_id, key, image_id) SELECT :id, key, image_id FROM setup WHERE job_id = :parent_id;

-- name: setup_use
INSERT INTO need (job_id, kind, name, needed_id) VALUES (:id, 'setup', '', :setup_id);

-- name: setup_replace
UPDATE need SET needed_id = :setup_id WHERE job_id = :id AND kind = 'setup';

-- name: setup_of_sandbox
UPDATE sandbox SET setup_id = coalesce(setup_id, :setup_id) WHERE id = :id RETURNING setup_id;

-- name: setup_of_job
SELECT needed_id FROM need WHERE job_id = :id AND kind = 'setup';

-- name: setup_failed
-- One that is about to be cancelled counts too.
SELECT job.id, setup.key, image_id FROM need CROSS JOIN job ON job.id = needed_id CROSS JOIN setup ON setup.job_id = needed_id
WHERE need.job_id = :id AND need.kind = 'setup' AND coalesce(finished_ms, cancel_code) IS NOT NULL AND status <> 'succeeded';

-- name: setups_not_replaced
SELECT value FROM json_each(:ids) WHERE NOT EXISTS (
    SELECT 1 FROM setup own CROSS JOIN setup newer ON newer.key = own.key AND newer.job_id > own.job_id
    WHERE own.job_id = value AND coalesce(newer.image_id = own.image_id, 1));

-- name: setup_removed
SELECT needed_id FROM need CROSS JOIN setup ON setup.job_id = needed_id WHERE need.job_id = :id AND kind = 'setup' AND removed;

-- name: setup_chain
-- The set-ups that a job needs, directly or not, in the order of building.
WITH RECURSIVE chain (id, distance) AS (
    SELECT needed_id, 0 FROM need WHERE job_id = :id AND kind = 'setup'
    UNION ALL SELECT needed_id, distance + 1 FROM chain CROSS JOIN need ON job_id = chain.id AND kind = 'setup')
SELECT chain.id, json_extract(spec, '$.setup.action') AS action, image_digest
FROM chain LEFT JOIN job ON job.id = chain.id LEFT JOIN attempt ON attempt.job_id = job.id AND attempt = attempts
ORDER BY distance DESC;

-- name: setup_failure_text
-- Of the first set-up in the chain that did not succeed.
WITH RECURSIVE chain (id, distance) AS (
    SELECT needed_id, 0 FROM need WHERE job_id = :id AND kind = 'setup' AND needed_id = :needed_id
    UNION ALL
    SELECT needed_id, distance + 1 FROM chain CROSS JOIN need ON job_id = chain.id AND kind = 'setup'
    CROSS JOIN job ON job.id = needed_id WHERE finished_ms IS NOT NULL AND status <> 'succeeded')
SELECT results.id, status, reason, (SELECT json_extract(spec, '$.setup.step') FROM job WHERE id = chain.id) AS step,
    trim(substr(coalesce(nullif(stderr, ''), stdout, ''), -700), char(9, 10, 13, 32)) AS output
FROM chain CROSS JOIN results ON results.id = chain.id ORDER BY distance DESC LIMIT 1;

-- name: setups_abandoned
SELECT DISTINCT job.id FROM json_each(:ids) gone CROSS JOIN need ON job_id = gone.value AND need.kind = 'setup'
    CROSS JOIN job ON job.id = needed_id
WHERE job.finished_ms IS NULL AND job.id NOT IN (
    SELECT needed_id FROM job user INDEXED BY job_status CROSS JOIN need ON job_id = user.id
    WHERE user.status IN ('queued', 'held'));

-- name: setup_list
SELECT * FROM setups WHERE :scope IS NULL OR coalesce(scope, '') = :scope ORDER BY id DESC;

-- name: setup_exists
SELECT 1 FROM setup WHERE job_id = :id;

-- name: setup_tar
SELECT blob_id, size, sha256 FROM artifact JOIN blob ON blob.id = blob_id
WHERE job_id = :id AND path = 'setup.tar' AND attempt = (SELECT attempts FROM job WHERE id = :id);

-- name: setup_digests
SELECT sha256 FROM setups WHERE sha256 IS NOT NULL;

-- name: setup_busy
SELECT id FROM job WHERE finished_ms IS NULL AND (id = :id OR id IN (SELECT job_id FROM need WHERE needed_id = :id))
LIMIT 1;

-- name: setup_mark_removed
UPDATE setup SET removed = 1 WHERE job_id = :id;

-- name: setup_drop_tar
DELETE FROM artifact WHERE job_id = :id AND path = 'setup.tar';

-- name: gc_setup_jobs
SELECT id FROM setup CROSS JOIN job ON id = job_id WHERE finished_ms IS NOT NULL ORDER BY id;

-- name: gc_setups
DELETE FROM setup WHERE job_id IN (SELECT value FROM json_each(:ids));
