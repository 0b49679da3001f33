-- name: call_insert
INSERT INTO service_call (job_id, attempt, sequence, service, day, refused, replayed, replays, status, started_ms,
    duration_ms, charged_tokens, request_truncated, method, path, model, problem, digest, request)
VALUES (:job_id, :attempt, :sequence, :service, :day, :refused, :replayed, :replays, :status, :started_ms,
    :duration_ms, :charged_tokens, :request_truncated, :method, :path, nullif(:model, ''), :problem,
    nullif(:digest, ''), :request);

-- name: call_charged
SELECT day, charged_tokens FROM service_call WHERE job_id = :job_id AND attempt = :attempt AND sequence = :sequence;

-- name: call_end
UPDATE service_call SET status = :status, duration_ms = :duration_ms, input_tokens = :input_tokens,
    output_tokens = :output_tokens, charged_tokens = :charged_tokens, recorded = :recorded,
    request_truncated = :request_truncated, response_truncated = :response_truncated, redacted = :redacted,
    model = nullif(:model, ''), problem = nullif(:problem, ''), digest = nullif(:digest, ''), head = :head,
    request = :request, response = :response
WHERE job_id = :job_id AND attempt = :attempt AND sequence = :sequence;

-- name: call_charge_day
INSERT INTO service_day (day, service, url, calls, tokens) VALUES (:day, :service, :url, :calls, :tokens)
ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, tokens = tokens + excluded.tokens;

-- name: call_job_spend
-- pending is the part of tokens that is only an estimate for calls under way. That of a dead attempt's call stands.
SELECT count(*) AS calls, sum(charged_tokens) AS tokens,
    sum(iif(duration_ms IS NULL AND attempt = :attempt, charged_tokens, 0)) AS pending
FROM service_call WHERE job_id = :job_id AND service = :service AND NOT refused;

-- name: call_day_spend
SELECT sum(calls) AS calls, sum(tokens) AS tokens, (
    SELECT sum(charged_tokens) FROM service_call INDEXED BY service_call_open CROSS JOIN attempt USING (job_id, attempt)
    WHERE duration_ms IS NULL AND day = :day AND service = :service AND attempt.status = 'running') AS pending
FROM service_day WHERE day = :day AND service = :service AND url = :url;

-- name: call_refusals
SELECT count(*) FROM service_call WHERE job_id = :job_id AND attempt = :attempt AND refused;

-- name: replay_match
-- The very same request if there is one, else the next to the same place. A budget's refusal holds for any number.
SELECT rowid FROM (
    SELECT rowid, sequence, refused, method, path, method = :method AND digest IS :digest AS same, sequence IN (
        SELECT replays FROM service_call WHERE job_id = :job_id AND attempt = :attempt AND replays IS NOT NULL) AS used
    FROM service_call
    WHERE job_id = :replay_of AND attempt = (SELECT attempts FROM job WHERE id = :replay_of) AND service = :service)
WHERE refused OR (NOT used AND method = :method AND path = :path)
ORDER BY used, same DESC, refused, sequence LIMIT 1;

-- name: replay_answer
SELECT sequence, refused, status, recorded AND NOT response_truncated AS whole, problem, head, response
FROM service_call WHERE rowid = :rowid;

-- name: replay_has_record
SELECT count(*) FROM job WHERE id = :id;

-- name: replay_obstacle
SELECT service, sequence, response_truncated FROM service_call
WHERE job_id = :id AND attempt = (SELECT attempts FROM job WHERE id = :id) AND NOT refused
    AND duration_ms IS NOT NULL AND (NOT recorded OR response_truncated)
ORDER BY sequence LIMIT 1;

-- name: replay_departure
SELECT new.sequence, new.service, new.method, new.path, new.request, old.sequence AS old_sequence,
    old.request AS old_request, old.digest IS new.digest AS same, old.redacted
FROM job CROSS JOIN service_call new ON new.job_id = job.id AND new.attempt = job.attempts
LEFT JOIN service_call old ON old.job_id = job.replay_of AND old.sequence = new.replays
    AND old.attempt = (SELECT attempts FROM job recorded WHERE recorded.id = job.replay_of)
WHERE job.id = :id AND (old.digest IS NOT new.digest OR old.redacted) ORDER BY new.sequence LIMIT 1;

-- name: replay_left_over
SELECT old.sequence, service, method, path
FROM job CROSS JOIN job recorded ON recorded.id = job.replay_of
CROSS JOIN service_call old ON old.job_id = recorded.id AND old.attempt = recorded.attempts
WHERE job.id = :id AND old.sequence NOT IN (
    SELECT replays FROM service_call WHERE job_id = job.id AND attempt = job.attempts AND replays IS NOT NULL)
ORDER BY old.sequence LIMIT 1;

-- name: replay_mark
UPDATE job SET replay_of = :replay_of WHERE id = :id;

-- name: replay_needs
INSERT INTO need (job_id, name, needed_id)
SELECT :id, need.name, needed_id FROM need CROSS JOIN job ON job.id = needed_id WHERE job_id = :parent_id;
