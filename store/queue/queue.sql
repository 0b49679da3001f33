-- name: lines
-- Picks whose job runs next: a token's, or the operator's. Whoever has the fewest claimed jobs goes first, and a tie
-- goes to whoever was served longest ago. A token that has reached its quota is passed over.
SELECT line.token FROM (
    SELECT token, turn, (SELECT count(*) FROM job INDEXED BY job_owner WHERE owner IS NOT NULL AND token = c.token) AS claimed
    FROM job_count c WHERE status = 'queued' AND stored) line
LEFT JOIN token ON name = line.token WHERE max_running IS NULL OR claimed < max_running ORDER BY claimed, turn;

-- name: line_served
UPDATE job_count SET turn = (SELECT max(turn) + 1 FROM job_count WHERE status = 'queued')
WHERE status = 'queued' AND token = (SELECT token FROM job WHERE id = :id);

-- name: any_ready
SELECT id FROM job INDEXED BY job_line WHERE queue_state = 'ready' AND sandbox_id = 0 LIMIT 1;

-- name: line
-- Here and below, a job cannot be claimed while a running job is using the same `state`.
SELECT id, memory_bytes, cpu_millis FROM job INDEXED BY job_line WHERE queue_state = 'ready' AND sandbox_id = :sandbox AND token = :token
    AND (state IS NULL OR state_pinned OR (scope, state) NOT IN (
        SELECT scope, state FROM job INDEXED BY job_owner
        WHERE owner IS NOT NULL AND status = 'running' AND state IS NOT NULL AND NOT state_pinned))
ORDER BY rank, id;

-- name: line_among
SELECT job.id, memory_bytes, cpu_millis FROM json_each(:ids) chosen CROSS JOIN job ON job.id = chosen.value
WHERE queue_state = 'ready' AND sandbox_id = :sandbox AND token = :token
    AND (state IS NULL OR state_pinned OR (scope, state) NOT IN (
        SELECT scope, state FROM job INDEXED BY job_owner
        WHERE owner IS NOT NULL AND status = 'running' AND state IS NOT NULL AND NOT state_pinned))
ORDER BY rank, job.id;

-- name: back_offs
SELECT id, due_ms FROM job INDEXED BY job_due WHERE due_ms IS NOT NULL ORDER BY due_ms;

-- name: back_offs_over
SELECT id FROM job INDEXED BY job_due WHERE due_ms <= :now_ms;

-- name: with_needs
WITH RECURSIVE wanted (id) AS (
    SELECT value FROM json_each(:ids) UNION SELECT needed_id FROM wanted CROSS JOIN need ON job_id = wanted.id)
SELECT id FROM wanted;

-- name: max_running
SELECT max_running FROM token WHERE name = (SELECT token FROM job WHERE id = :id);

-- name: attempt_start
-- An attempt has been queued since the one before it ended, or else since the job was submitted.
INSERT INTO attempt (job_id, attempt, status, started_ms, queue_ms)
VALUES (:id, :attempt, 'running', :now_ms, max(0, :now_ms - coalesce(
    (SELECT finished_ms FROM attempt WHERE job_id = :id AND attempt = :attempt - 1),
    (SELECT submitted_ms FROM job WHERE id = :id))));

-- name: job_submitted_ms
SELECT submitted_ms FROM job WHERE id = :id;

-- name: attempt_end
UPDATE attempt SET status = :status, reason_code = :reason_code, reason = :reason, exit_code = :exit_code,
    signal = :signal, finished_ms = :now_ms, startup_ms = :startup_ms, run_ms = :run_ms, cpu_ms = :cpu_ms,
    peak_memory_bytes = :peak_memory_bytes, start_mode = :start_mode, image_digest = :image_digest,
    compile_ms = :compile_ms, cause = :cause, stdout_bytes = :stdout_bytes, stderr_bytes = :stderr_bytes,
    stdout_truncated = :stdout_truncated, stderr_truncated = :stderr_truncated, enforced = :enforced, result = :result,
    stdout_text = :stdout_text, stderr_text = :stderr_text, stdout_raw = :stdout_raw, stderr_raw = :stderr_raw,
    output_sha256 = :output_sha256, image_stamps = :image_stamps, changed_files = :changed_files
WHERE job_id = :id AND attempt = :attempt;

-- name: case_insert
INSERT INTO case_result (job_id, attempt, position, name, verdict, run_ms, reason, stdout, stderr)
VALUES (:id, :attempt, :position, :name, :verdict, :run_ms, :reason, :stdout_text, :stderr_text);

-- name: artifact_insert
INSERT OR REPLACE INTO artifact (job_id, attempt, path, blob_id, executable)
VALUES (:id, :attempt, :path, :blob_id, :executable);

-- name: job_charge
UPDATE job SET retried = retried + :charged, rerun = rerun + NOT :charged WHERE id = :id;

-- name: gathering_record
INSERT INTO gathering
SELECT id, (SELECT max(needed_id) FROM need WHERE job_id = :id AND kind = 'job'), (SELECT count(*) FROM part WHERE job_id = :id),
    (SELECT count(*) FROM finding WHERE job_id = :id), pack_sha256, pack_footprint_bytes, pack_file_count, spec_sha256, spec
FROM job WHERE id = :id;

-- name: job_gathered
UPDATE job SET ungathered = 0, rerun = 0, spec = :spec, spec_sha256 = :spec_sha256,
    memory_bytes = :memory_bytes, cpu_millis = :cpu_millis,
    pack_sha256 = :pack_sha256, pack_footprint_bytes = :pack_footprint_bytes, pack_file_count = :pack_file_count
WHERE id = :id;

-- name: needed_by_name
SELECT job.id, job.name, params, status FROM need CROSS JOIN job ON job.id = needed_id
WHERE job_id = :id AND need.name = :name ORDER BY coalesce(step_id, job.id);

-- name: needs_described
SELECT json_group_array(json_object('id', id, 'name', name, 'params', json(params), 'status', status,
    'reason_code', reason_code, 'exit_code', exit_code)) AS json
FROM (SELECT id, name, params, job.status, job.reason_code, exit_code FROM job LEFT JOIN attempt ON job_id = id AND attempt = attempts
    WHERE id IN (SELECT needed_id FROM need WHERE job_id = :id AND kind = 'job') ORDER BY coalesce(step_id, id));

-- name: cancel_requests
SELECT id FROM job WHERE owner = :owner AND cancel_code IS NOT NULL;

-- name: owners
SELECT owner FROM job INDEXED BY job_owner WHERE owner IS NOT NULL
UNION SELECT owner FROM sandbox WHERE owner IS NOT NULL
UNION SELECT owner FROM outbox WHERE owner IS NOT NULL
UNION SELECT name FROM worker;

-- name: jobs_of_owner
SELECT id FROM job WHERE owner = :owner;

-- name: job_state
SELECT name, job.status, job.reason, job.reason_code, attempts, owner, exit_code, signal, run_ms, cause, run_id, cached_from
FROM job LEFT JOIN attempt ON job_id = id AND attempt = attempts WHERE id = :id;

-- name: attempt_output
SELECT finished_ms, stdout_raw, stderr_raw, output_sha256 FROM attempt WHERE job_id = :id AND attempt = :attempt;

-- name: job_exists
SELECT 1 FROM job WHERE id = :id;
