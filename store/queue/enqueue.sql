-- name: run_insert
INSERT INTO run (scope, token, submitted_ms, schedule, scheduled_ms, manifest, sandbox_id, labels, deliver, on_finish)
VALUES (:scope, :token, :now_ms, :schedule, :scheduled_ms, :manifest, :sandbox_id, :labels, :deliver, :on_finish);

-- name: job_insert
-- OR FAIL, as any failure rolls back the transaction. To undo one statement, SQLite would copy each page that it changes.
INSERT OR FAIL INTO job (name, scope, queue_state, status, reason_code, reason, submitted_ms, rank, ungathered, unapproved, run_when,
    memory_bytes, cpu_millis, retries_max, retries_on, backoff_ms, uses_gateway, sandbox_id, reuse_kind, reuse_key, run_id,
    parent_id, replay_of, schedule, scheduled_ms, key, key_index, key_digest, priority, runtime, image, policy, policy_id,
    isolation, pack_sha256, pack_footprint_bytes, pack_file_count, labels, params, command, state, token, spec, spec_sha256)
VALUES (:name, :scope, :queue_state, :status, :reason_code, :reason, :now_ms, :rank, :ungathered, :unapproved, :run_when,
    :memory_bytes, :cpu_millis, :retries_max, :retries_on, :backoff_ms, :uses_gateway, :sandbox_id, :reuse_kind, :reuse_key, :run_id,
    :parent_id, :replay_of, :schedule, :scheduled_ms, :key, :key_index, :key_digest, :priority, :runtime, :image, :policy, :policy_id,
    :isolation, :pack_sha256, :pack_footprint_bytes, :pack_file_count, :labels, :params, :command, :state, :token, :spec, :spec_sha256);

-- name: empty_firing_insert
INSERT INTO job (name, scope, queue_state, status, submitted_ms, run_id, schedule, scheduled_ms, labels)
VALUES (:name, :scope, 'new', 'queued', :now_ms, :run_id, :schedule, :scheduled_ms, '{}');
