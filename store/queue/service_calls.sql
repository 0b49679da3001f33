-- name: call_insert
INSERT INTO service_call (job_id, attempt, sequence, service, day, refused, replayed, replays, status, started_ms,
    duration_ms, charged_tokens, charged_nanousd, request_truncated, method, path, model, problem, digest, departure, request)
VALUES (:job_id, :attempt, :sequence, :service, :day, :refused, :replayed, :replays, :status, :started_ms,
    :duration_ms, :charged_tokens, :charged_nanousd, :request_truncated, :method, :path, nullif(:model, ''), :problem,
    nullif(:digest, ''), :departure, :request);

-- name: call_charged
SELECT day, charged_tokens, charged_nanousd FROM service_call
WHERE job_id = :job_id AND attempt = :attempt AND sequence = :sequence;

-- name: call_work_charged
SELECT sum(input_tokens) AS input_tokens, sum(cached_input_tokens) AS cached_input_tokens,
    sum(cache_write_tokens) AS cache_write_tokens, sum(output_tokens) AS output_tokens,
    sum(charged_tokens) AS charged_tokens, sum(charged_nanousd) AS charged_nanousd
FROM service_call WHERE work_id = :work_id;

-- name: call_end
UPDATE service_call SET status = :status, duration_ms = :duration_ms, input_tokens = :input_tokens,
    cached_input_tokens = :cached_input_tokens, cache_write_tokens = :cache_write_tokens,
    charged_nanousd = :charged_nanousd, output_tokens = :output_tokens,
    charged_tokens = :charged_tokens, work_id = iif(:charged_tokens OR :charged_nanousd, :work_id, NULL), recorded = :recorded,
    request_truncated = :request_truncated, response_truncated = :response_truncated, redacted = :redacted,
    model = nullif(:model, ''), problem = nullif(:problem, ''), digest = nullif(:digest, ''), head = :head,
    request = :request, response = :response
WHERE job_id = :job_id AND attempt = :attempt AND sequence = :sequence;

-- name: call_charge_day
INSERT INTO service_day (day, service, url, calls, tokens, nanousd) VALUES (:day, :service, :url, :calls, :tokens, :nanousd)
ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, tokens = tokens + excluded.tokens,
    nanousd = coalesce(nanousd + excluded.nanousd, nanousd, excluded.nanousd);

-- name: call_job_spend
SELECT service, count(*) AS calls, sum(charged_tokens) AS tokens, sum(charged_nanousd) AS nanousd FROM service_call
WHERE job_id = :job_id AND NOT refused AND NOT replayed GROUP BY service;

-- name: call_job_pending
-- The part of the spending that is only estimated, for this attempt's unfinished calls. An earlier attempt's estimate
-- counts as spent.
SELECT sum(charged_tokens) AS pending_tokens, sum(charged_nanousd) AS pending_nanousd
FROM service_call INDEXED BY service_call_open
WHERE duration_ms IS NULL AND service = :service AND job_id = :job_id AND attempt = :attempt;

-- name: call_day_spend
SELECT calls, tokens, nanousd, pending_tokens, pending_nanousd FROM (
    SELECT sum(charged_tokens) AS pending_tokens, sum(charged_nanousd) AS pending_nanousd
    FROM service_call INDEXED BY service_call_open CROSS JOIN attempt USING (job_id, attempt)
    WHERE duration_ms IS NULL AND day = :day AND service = :service AND attempt.status = 'running')
LEFT JOIN service_day ON day = :day AND service = :service AND url = :url;
