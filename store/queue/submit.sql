-- name: policy_find
SELECT id FROM policy WHERE json = :json;

-- name: policy_insert
INSERT INTO policy (json, sha256) VALUES (:json, :sha256) RETURNING id;

-- name: job_in_scope
SELECT id FROM job WHERE id = :id AND scope = :scope;

-- name: need_insert
INSERT OR IGNORE INTO need (job_id, kind, name, needed_id) VALUES (:job_id, 'job', :name, :needed_id);

-- name: newest_job
SELECT max(id) FROM job;
