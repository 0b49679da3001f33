-- name: stored_job
SELECT spec, spec_sha256, policy_id, policy.json AS policy, policy.sha256 AS policy_sha256, nullif(scope, '') AS scope,
    run_id, reuse_kind, coalesce(reuse_key, '') AS reuse_key, pack_sha256, pack_footprint_bytes, pack_file_count
FROM job LEFT JOIN policy ON policy.id = policy_id WHERE job.id = :id;

-- name: job_before_gathering
SELECT spec, spec_sha256, pack_sha256, pack_footprint_bytes, pack_file_count FROM gathering WHERE job_id = :id;

-- name: unbuilt_setup
SELECT needed_id FROM need JOIN job ON job.id = needed_id WHERE job_id = :id AND kind = 'setup' AND status <> 'succeeded';
