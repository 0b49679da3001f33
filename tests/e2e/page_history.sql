-- Made-up finished jobs up to the id 1,600, which is more than the live page draws, and spend by jobs 4 and 5.
WITH RECURSIVE n(i) AS (SELECT 6 UNION ALL SELECT i + 1 FROM n WHERE i < 1600)
INSERT INTO job (name, scope, status, reason_code, reason, submitted_ms, finished_ms, attempts)
SELECT iif(i BETWEEN 100 AND 198, 'task-older', 'task-' || (i % 3)), '', iif(i % 37, 'succeeded', 'failed'),
    iif(i % 37, 'exited', 'exit_code'), 'exited', 1700000000000 + i * 6000, 1700000000000 + i * 6000 + 500, 1 FROM n;
UPDATE job SET status = 'oom', reason_code = 'memory_limit', reason = 'the one rare failure' WHERE id = 10;
INSERT INTO attempt (job_id, attempt, status, started_ms, finished_ms, run_ms, stdout_raw)
SELECT id, 1, status, submitted_ms, finished_ms, 500, CAST('next is ' || (id + 1) AS BLOB) FROM job WHERE id >= 6;
INSERT INTO service_day (day, service, url, calls, tokens) VALUES (strftime('%s', 'now') / 86400, 'llm', '', 12, 34500);
INSERT INTO service_call (job_id, attempt, sequence, service, day, refused, replayed, started_ms, duration_ms,
    charged_tokens, request_truncated, method, path)
SELECT column1, 1, column2, 'llm', day, 0, 0, 0, 1, 250, 0, 'POST', '/' FROM service_day, (VALUES (4, 1), (5, 1), (5, 2));
