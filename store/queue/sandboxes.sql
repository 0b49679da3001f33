-- name: sandbox_insert
INSERT INTO sandbox (state, owner, scope, idle_ms, opened_ms, used_ms, spec, policy)
VALUES ('open', :owner, :scope, :idle_ms, :now_ms, :now_ms, :spec, :policy);

-- name: sandbox_get
SELECT state, owner, nullif(scope, '') AS scope, reason, idle_ms, opened_ms, used_ms, spec, policy FROM sandbox WHERE id = :id;

-- name: sandbox_list
SELECT id FROM sandbox WHERE (:closed_too OR state <> 'closed') AND (:scope IS NULL OR scope = :scope) ORDER BY id;

-- name: sandboxes_of_owner
SELECT id FROM sandbox WHERE owner = :owner;

-- name: sandbox_touch
UPDATE sandbox SET used_ms = :now_ms WHERE id = :id;

-- name: sandbox_closing
UPDATE sandbox SET state = 'closing', reason = :reason WHERE id = :id AND state = 'open';

-- name: sandbox_closed
UPDATE sandbox SET state = 'closed', reason = coalesce(reason, :reason), owner = NULL, used_ms = :now_ms
WHERE id = :id AND state <> 'closed';

-- name: sandbox_steps
SELECT id FROM job INDEXED BY job_status WHERE status IN ('queued', 'held', 'running') AND sandbox_id = :id ORDER BY id;
