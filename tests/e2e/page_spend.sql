-- A made-up call of a model by job 1, which cost $1.25.
INSERT INTO service_day (day, service, url, calls, tokens, nanousd)
VALUES (strftime('%s', 'now') / 86400, 'llm', '', 1, 310000, 1250000000);
INSERT INTO service_call (job_id, attempt, sequence, service, day, refused, replayed, started_ms, duration_ms,
    input_tokens, output_tokens, charged_tokens, charged_nanousd, request_truncated, method, path)
SELECT 1, 2, 1, service, day, 0, 0, 0, 1, 300000, 10000, tokens, nanousd, 0, 'POST', '/' FROM service_day;
