-- name: outbox_add
INSERT OR IGNORE INTO outbox (job_id, kind, target, due_ms)
SELECT id, :kind, :target, finished_ms FROM job WHERE id = :job_id;

-- name: outbox_make_due
UPDATE outbox SET due_ms = :now_ms WHERE job_id = :job_id;

-- name: outbox_next
-- A hook waits until each of its job's deliveries has been tried.
SELECT job_id, target, due_ms FROM outbox entry INDEXED BY outbox_due
WHERE owner IS NULL AND kind = :kind AND due_ms IS NOT NULL AND (target <> '' OR :outbox_enabled)
    AND (kind = 'delivery'
        OR NOT EXISTS (SELECT 1 FROM outbox WHERE job_id = entry.job_id AND kind = 'delivery' AND failures = 0))
ORDER BY due_ms, job_id LIMIT 1;

-- name: outbox_claim
UPDATE outbox SET owner = :owner WHERE job_id = :job_id AND kind = :kind AND target = :target;

-- name: outbox_done
DELETE FROM outbox WHERE job_id = :job_id AND kind = :kind AND target = :target;

-- name: outbox_failed
UPDATE outbox SET owner = NULL, failures = failures + 1, failure = :why,
    due_ms = :now_ms + min(5000 << min(failures, 10), :longest_ms)
WHERE job_id = :job_id AND kind = :kind AND target = :target RETURNING failures;

-- name: outbox_postpone_hook
UPDATE outbox SET owner = NULL, failures = 0, failure = NULL,
    due_ms = iif(EXISTS (SELECT 1 FROM outbox WHERE job_id = :job_id AND kind = 'delivery'), NULL, :now_ms)
WHERE job_id = :job_id AND kind = :kind AND target = :target;

-- name: outbox_resume_hooks
UPDATE outbox SET due_ms = :now_ms WHERE job_id = :job_id AND due_ms IS NULL;

-- name: outbox_release
UPDATE outbox SET owner = NULL WHERE owner = :owner;

-- name: deliveries_of_job
SELECT folder, max(pending) AS pending, min(pending) = 0 AS was_made, max(failure) AS failure FROM (
    SELECT target AS folder, 1 AS pending, failure FROM outbox
    WHERE job_id = :job_id AND kind = 'delivery' AND due_ms IS NOT NULL
    UNION ALL
    SELECT detail, 0, NULL FROM event WHERE job_id = :job_id AND kind = 'delivered')
GROUP BY folder;

-- name: delivery_mount_get
SELECT mount_point, device, inode, seen_ms FROM delivery_mount WHERE folder = :folder;

-- name: delivery_mount_put
REPLACE INTO delivery_mount VALUES (:folder, :mount_point, :device, :inode, :now_ms);
