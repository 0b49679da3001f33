-- name: request_find
SELECT answer FROM request WHERE token_id = :token_id AND key = :key;

-- name: request_insert
INSERT INTO request (token_id, key, answer, at_ms) VALUES (:token_id, :key, :answer, :now_ms);

-- name: requests_forget
-- Each new request removes up to ten of the oldest, so this needs no index.
DELETE FROM request WHERE id IN (SELECT id FROM request ORDER BY id LIMIT 10) AND at_ms < :before_ms;
