SELECT id, json_extract(params, '$.patch') AS patch, status, json_extract(result, '$.applied') AS applied,
    json_extract(result, '$.passed') AS tests_passed, cause
FROM results WHERE id IN (SELECT max(id) FROM results WHERE name = 'patch' GROUP BY params)
ORDER BY tests_passed DESC, patch
