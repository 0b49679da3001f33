-- name: symptoms
-- Steps of kept sandboxes are left out: only their keeper runs them.
SELECT 'ready' AS kind, '' AS subject, count(*) AS count, min(id) AS first_job_id, NULL AS failure
FROM job INDEXED BY job_status
WHERE status = 'queued' AND sandbox_id = 0 AND (queue_state = 'ready' OR due_ms <= :now_ms) GROUP BY 1
UNION ALL
SELECT 'claimed', owner, count(*), min(id), NULL
FROM job INDEXED BY job_owner WHERE owner IS NOT NULL AND sandbox_id = 0 GROUP BY owner
UNION ALL
SELECT 'silent', name, running, NULL, NULL FROM workers WHERE NOT alive
UNION ALL
SELECT kind, target, count(*), min(job_id), max(failure) FROM outbox
WHERE (failures OR due_ms < :now_ms - :late_ms) AND (target <> '' OR :outbox_enabled) GROUP BY kind, target;
