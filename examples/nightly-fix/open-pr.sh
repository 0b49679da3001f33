#!/bin/sh -e
# The hook: the job comes as JSON on stdin. It may be called twice for one job, and every step allows for that.
cd "$(dirname "$0")"
id=$(jq 'select(.status == "succeeded") | .id')
[ -n "$id" ] || exit 0
git -C app.git fetch -q origin +main:main
# Exit code 2 means that nothing changed, or that the patch is refused. Trying again would not help.
sandbatch apply "$id" --repo app.git --branch "agent/$id" >>apply.log 2>&1 || exit $(($? != 2))
git -C app.git push -q origin "agent/$id"
answer=$(jq -n --arg id "$id" '{title: "Nightly fix \($id)", head: "agent/\($id)", base: "main"}' |
    curl -sS -o /dev/null -w '%{http_code}' -H @forge.header -H 'Content-Type: application/json' -d @- \
        https://git.example.org/api/v1/repos/team/app/pulls)
case $answer in 201 | 409 | 422) ;; *) echo "the forge answered $answer" >&2 && exit 1 ;; esac # opened, or open already
