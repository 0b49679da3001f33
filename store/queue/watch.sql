-- name: jobs_without_status
SELECT value FROM json_each(:ids) WHERE (SELECT status FROM job WHERE job.id = value) IS NOT :status;
