-- 100,000 made-up finished jobs over a week, under 150 names, written straight into the private tables.
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
INSERT INTO job (name, scope, status, reason_code, reason, submitted_ms, finished_ms, attempts)
SELECT 'task-' || (i % 150), '', iif(i % 37, 'succeeded', 'failed'), iif(i % 37, 'exited', 'exit_code'),
    'exited with code ' || (i % 37 = 0), 1700000000000 + i * 6000, 1700000000000 + i * 6000 + i * 7919 % 20000, 1 FROM n;
UPDATE job SET status = 'oom', reason_code = 'memory_limit', reason = 'the one rare failure' WHERE id = 5;
INSERT INTO attempt (job_id, attempt, status, started_ms, finished_ms, run_ms, stdout_raw)
SELECT id, 1, status, submitted_ms, finished_ms, finished_ms - submitted_ms, CAST('line of ' || id AS BLOB) FROM job;
