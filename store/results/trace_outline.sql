-- name: trace_attempt
-- The latest attempt that has a trace. Every trace that is not empty has a process.
SELECT max(attempt) AS attempt FROM traced_process WHERE job_id = :id;

-- name: trace_entries
-- In the order of time. Most failed reads are a program searching for a file, so of those that found nothing only the
-- tries at homes and credentials are given.
SELECT at_ms, kind, pid, parent_pid, text, outcome, failed, duration_ms, count FROM (
    SELECT started_ms AS at_ms, 0 AS rank, sequence, 'process' AS kind, pid, parent_pid,
        substr(coalesce((
            SELECT group_concat(iif(value = '' OR value GLOB '*[^A-Za-z0-9_./:=,@%+-]*',
                                    '''' || replace(value, '''', '''\''''') || '''', value), ' ')
            FROM json_each(argv)), path, '(unknown program)'), 1, :text_max) AS text,
        coalesce('exit ' || exit_code, 'signal ' || signal, iif(duration_ms IS NULL, 'no end seen', 'replaced')) AS outcome,
        coalesce(exit_code, signal, 0) <> 0 AS failed, duration_ms, 1 AS count
    FROM traced_process WHERE job_id = :id AND attempt = :attempt
    UNION ALL
    SELECT first_ms, 1, sequence, kind, pid, pid, substr(target, 1, :text_max), error, error IS NOT NULL, NULL, count
    FROM traced_access WHERE job_id = :id AND attempt = :attempt
        AND target NOT IN ('/dev/null', '/dev/tty', '/var/run/nscd/socket')
        AND (kind <> 'read' OR error IN ('EACCES', 'EPERM') OR (error IS NOT NULL AND (
            target GLOB '/root/*' OR target GLOB '/home/*' OR target GLOB '*/.ssh/*' OR target GLOB '*/.aws/*'
            OR target GLOB '*/run/secrets/*' OR target = '/etc/shadow'))))
ORDER BY at_ms, rank, sequence;

-- name: trace_calls
SELECT started_ms AS at_ms, 'call' AS kind, NULL AS pid, NULL AS parent_pid,
    substr(service || ' ' || method || ' ' || path || coalesce(' ' || model, '')
           || coalesce(', ' || input_tokens || ' tokens in, ' || output_tokens || ' out', ''), 1, :text_max) AS text,
    iif(refused, 'refused', coalesce('status ' || status, 'no answer')) AS outcome,
    refused OR coalesce(status, 500) >= 400 AS failed, duration_ms, 1 AS count
FROM service_call WHERE job_id = :id AND attempt = :attempt ORDER BY started_ms, sequence;
