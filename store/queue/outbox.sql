-- name: outbox_add
INSERT OR IGNORE INTO outbox (job_id, kind, target, owner, due_ms)
SELECT id, :kind, :target, '', finished_ms FROM job WHERE id = :job_id;

-- name: outbox_make_due
UPDATE outbox SET due_ms = :now_ms WHERE job_id = :job_id;

-- name: outbox_next
SELECT job_id, kind, target, due_ms FROM outbox entry INDEXED BY outbox_due
WHERE owner = '' AND due_ms IS NOT NULL AND (target <> '' OR :outbox_enabled)
    AND (kind = 'delivery'
        OR NOT EXISTS (SELECT 1 FROM outbox WHERE job_id = entry.job_id AND kind = 'delivery' AND failures = 0))
ORDER BY due_ms, job_id LIMIT 1;

-- name: outbox_folders
SELECT target FROM outbox WHERE job_id = :job_id AND kind = 'delivery' AND due_ms IS NOT NULL;

-- name: outbox_claim
UPDATE outbox SET owner = :owner WHERE job_id = :job_id AND kind = :kind AND target = :target;

-- name: outbox_done
DELETE FROM outbox WHERE job_id = :job_id AND kind = :kind AND target = :target;

-- name: outbox_failed
UPDATE outbox SET owner = '', failures = failures + 1, failure = :why,
    due_ms = :now_ms + min(5000 << min(failures, 10), :longest_ms)
WHERE job_id = :job_id AND kind = :kind AND target = :target RETURNING failures;

-- name: outbox_release
UPDATE outbox SET owner = '' WHERE owner = :owner;
