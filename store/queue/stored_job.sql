-- name: stored_job
SELECT spec, spec_sha256, policy_id, policy.json AS policy, policy.sha256 AS policy_sha256, nullif(scope, '') AS scope,
    sandbox_id, ungathered, pack_sha256, pack_footprint_bytes, pack_file_count,
    EXISTS (SELECT 1 FROM need JOIN job setup ON setup.id = needed_id
        WHERE job_id = :id AND need.name = '' AND setup.status <> 'succeeded') AS lacks_setup
FROM job LEFT JOIN policy ON policy.id = policy_id WHERE job.id = :id;
