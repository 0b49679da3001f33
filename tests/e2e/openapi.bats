#!/usr/bin/env bats
# /openapi.json against the server's real answers, and against a generator of clients.

load helpers
load serve

# conforms SCHEMA: the last reply fits it, and has no member that it does not name.
conforms() {
    assert_reply 200
    jq --arg name "$1" '{"$ref": "#/components/schemas/\($name)", components}
        | (.components.schemas[] | select(.properties and .additionalProperties == null)).additionalProperties = false' \
        api.json >schema.json
    /usr/bin/python3 -m jsonschema --instance reply.body --error-format $'{error.json_path}: {error.message:.200}\n' schema.json
}

@test "openapi.json names and types every member of a job, a run and a schedule" {
    admin=$(token root admin)
    serve
    api "" /openapi.json && mv reply.body api.json
    post "$admin" '/v1/jobs?wait=1m' '[{"name": "a", "trace": true, "matrix": {"n": [1]}, "labels": {"k": "v"},
        "inputs": [{"text": "a\u200bb", "as": "x"}], "command": "echo 1 >out/result.json; exit 1"}, {"needs": "a", "command": "ls"}]'
    conforms Jobs
    for id in 1 2; do
        api "$admin" "/v1/jobs/$id?review"
        conforms Job
    done
    api "$admin" /v1/runs
    conforms Runs
    post "$admin" /v1/schedules '{schedule: "@yearly", command: ls}'
    api "$admin" /v1/schedules
    conforms Schedules
    assert_equal "$(reply '.schedules | length')" 1
}

# bats test_tags=slow
@test "openapi-typescript gives a client that compiles and works" {
    local tools=$ROOT/tests/openapi
    (cd "$tools" && { cmp -s package-lock.json node_modules/.installed || { npm ci && cp package-lock.json node_modules/.installed; }; })
    cp "$tools"/{client.ts,package.json} . && ln -s "$tools/node_modules" .
    admin=$(token root admin)
    serve
    api "" /openapi.json && mv reply.body api.json
    node_modules/.bin/openapi-typescript api.json -o api.ts
    node_modules/.bin/tsc --strict --skipLibCheck --module nodenext --target es2022 client.ts
    assert_equal "$(node client.js "$URL" "$admin")" "succeeded 42 true 1 typed not_found"
}
