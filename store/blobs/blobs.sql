-- name: blob_find
SELECT id, size FROM blob WHERE sha256 = :sha256;

-- name: blob_insert
INSERT OR REPLACE INTO blob (id, sha256, size, content) VALUES (:id, :sha256, :size, :content);

-- name: blob_reserve
-- Only a bare zeroblob() in the last column is written without being built in memory first.
INSERT OR REPLACE INTO blob (id, sha256, size, content) VALUES (:id, :sha256, :size, zeroblob(:size));

-- name: blob_get
SELECT sha256, size FROM blob WHERE id = :id;

-- name: piece_put
INSERT INTO piece (blob_id, position, piece_id) VALUES (:blob_id, :position, :piece_id)
ON CONFLICT DO UPDATE SET piece_id = excluded.piece_id WHERE piece_id <> excluded.piece_id;

-- name: pieces_of_blob
SELECT piece_id FROM piece WHERE blob_id = :id ORDER BY position;

-- name: part_insert
INSERT INTO part (job_id, position, blob_id) VALUES (:job_id, :position, :blob_id);

-- name: parts_delete
DELETE FROM part WHERE job_id = :job_id;

-- name: parts_of_job
SELECT blob_id FROM part WHERE job_id = :job_id ORDER BY position;

-- name: pack_of_job
SELECT pack_sha256, pack_footprint_bytes, pack_file_count FROM job WHERE id = :id AND pack_sha256 IS NOT NULL;

-- name: artifacts_of_attempt
-- One whose content was lost is listed too, so that reading it fails.
SELECT path, size, blob_id, executable FROM artifact LEFT JOIN blob ON blob.id = blob_id
WHERE job_id = :id AND attempt = coalesce(nullif(:attempt, 0), (SELECT attempts FROM job WHERE id = :id))
ORDER BY path;
