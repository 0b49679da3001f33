-- name: worker_seen
INSERT INTO worker (name, slots, drain, started_ms, seen_ms) VALUES (:owner, :slots, :drain, :now_ms, :now_ms)
ON CONFLICT (name) DO UPDATE SET seen_ms = :now_ms;

-- name: worker_hastens_outbox
-- A new worker tries failed deliveries at once. No wait is longer than an hour, unless the clock was ahead.
UPDATE outbox SET due_ms = :now_ms
WHERE owner IS NULL AND due_ms > :now_ms
    AND (due_ms > :now_ms + 3600000 OR (kind = 'delivery' AND NOT EXISTS (SELECT 1 FROM worker WHERE name = :owner)));

-- name: worker_forget
DELETE FROM worker WHERE name = :owner;
