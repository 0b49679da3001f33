-- name: traced_process_insert
INSERT INTO traced_process (job_id, attempt, sequence, pid, parent_pid, started_ms, duration_ms, exit_code, signal, path, cwd, argv)
VALUES (:id, :attempt, :sequence, :pid, :parent_pid, :started_ms, :duration_ms, :exit_code, :signal, :path, :cwd, :argv);

-- name: traced_access_insert
INSERT INTO traced_access (job_id, attempt, sequence, pid, first_ms, kind, error, count, target)
VALUES (:id, :attempt, :sequence, :pid, :first_ms, :kind, :error, :count, :target);
