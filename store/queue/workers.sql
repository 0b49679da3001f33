-- name: worker_seen
INSERT INTO worker (name, slots, drain, started_ms, seen_ms) VALUES (:owner, :slots, :drain, :now_ms, :now_ms)
ON CONFLICT (name) DO UPDATE SET seen_ms = :now_ms;

-- name: worker_hastens_outbox
-- Failed deliveries, and what a 1.0.0 worker has left behind.
UPDATE outbox SET owner = '', due_ms = :now_ms
WHERE (owner IS NULL OR (owner = '' AND due_ms > :now_ms AND kind = 'delivery'))
    AND NOT EXISTS (SELECT 1 FROM worker WHERE name = :owner);

-- name: worker_forget
DELETE FROM worker WHERE name = :owner;
