-- name: tools_in_scope
SELECT name, description, input_schema, code FROM tool WHERE scope = :scope AND (:name IS NULL OR name = :name) ORDER BY name;

-- name: tool_census
SELECT count(*) AS total, count(*) FILTER (WHERE name = :name) AS namesakes FROM tool WHERE scope = :scope;

-- name: tool_put
INSERT OR REPLACE INTO tool (scope, name, description, input_schema, language, code, created_ms)
VALUES (:scope, :name, :description, :input_schema, 'python', :code, :now_ms);

-- name: tool_delete
DELETE FROM tool WHERE scope = :scope AND name = :name;
