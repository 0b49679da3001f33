-- name: settings
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 8388608;
PRAGMA temp_store = MEMORY;
PRAGMA secure_delete = FAST;

-- name: file_format
-- Incremental vacuum lets gc give space back while jobs run. It must be chosen before the first page is written.
PRAGMA auto_vacuum = INCREMENTAL;

-- name: use_wal
PRAGMA journal_mode = WAL;

-- name: use_one_file
-- For a backup. With no WAL, anyone who can read its one file can read the store, on any medium.
PRAGMA journal_mode = DELETE;

-- name: shrink_wal
-- The first commit after a complete checkpoint cuts the WAL to journal_size_limit. This one writes what is there: "SBAT".
PRAGMA journal_size_limit = 0;
PRAGMA application_id = 0x53424154;

-- name: copy_settings
-- Up to 64 MiB, a nameless database needs no disk.
PRAGMA cache_size = -65536;

-- name: begin_read
BEGIN;

-- name: begin_write
BEGIN IMMEDIATE;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: application_id
PRAGMA application_id;

-- name: version
PRAGMA user_version;

-- name: table_count
SELECT count(*) FROM sqlite_schema;

-- name: identity
SELECT id FROM store_identity;
