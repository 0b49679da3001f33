-- name: query_settings
PRAGMA query_only = ON;

-- name: scoped_views
-- These hide the public views. The OFFSET keeps a query's own conditions from being tried on other scopes' rows,
-- where an error message could quote what it saw.
CREATE TEMP VIEW results AS SELECT * FROM main.results WHERE scope IS query_scope() LIMIT -1 OFFSET 0;
CREATE TEMP VIEW attempts AS SELECT * FROM main.attempts
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW artifacts AS SELECT * FROM main.artifacts
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW cases AS SELECT * FROM main.cases
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW findings AS SELECT * FROM main.findings
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW events AS SELECT * FROM main.events
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW runs AS SELECT * FROM main.runs WHERE scope IS query_scope() LIMIT -1 OFFSET 0;
CREATE TEMP VIEW needs AS SELECT * FROM main.needs
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW setups AS SELECT * FROM main.setups WHERE scope IS query_scope() LIMIT -1 OFFSET 0;
CREATE TEMP VIEW job_setups AS SELECT * FROM main.job_setups
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW states AS SELECT * FROM main.states WHERE scope IS query_scope() LIMIT -1 OFFSET 0;
CREATE TEMP VIEW service_calls AS SELECT * FROM main.service_calls
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW processes AS SELECT * FROM main.processes
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW accesses AS SELECT * FROM main.accesses
    WHERE job_id IN (SELECT id FROM main.results WHERE scope IS query_scope()) LIMIT -1 OFFSET 0;
CREATE TEMP VIEW schedules AS SELECT * FROM main.schedules WHERE scope IS query_scope() LIMIT -1 OFFSET 0;

-- name: scoped_stand_ins
SELECT group_concat(
    'CREATE TEMP TABLE ' || name || ' (' || (SELECT group_concat('"' || c.name || '"') FROM pragma_table_info(v.name) c) || ')',
    ';') AS script
FROM sqlite_temp_schema v WHERE type = 'view';

-- name: public_stand_ins
SELECT group_concat(
    'CREATE TABLE ' || name || ' (' || (SELECT group_concat('"' || c.name || '"') FROM pragma_table_info(v.name) c) || ')',
    ';') AS script
FROM sqlite_schema v WHERE type = 'view';

-- name: load_json_tables
-- Their first use reads the schema table, which a scoped query may not do.
SELECT * FROM json_each('[]'), json_tree('[]');
