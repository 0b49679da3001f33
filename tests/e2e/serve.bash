# Shared by the tests of `serve`. Load it after helpers.

listening() { grep -q '^sandbatch: listening on ' "$SERVE_LOG"; }

# serve [FLAG...]: starts a server on a free port, with its id in $PID, its address in $URL and its stderr in $SERVE_LOG.
serve() {
    SERVE_LOG=$(mktemp "$BATS_TEST_TMPDIR/serve.XXXXXX")
    start "$SANDBATCH" serve --listen 127.0.0.1:0 "$@" 2>"$SERVE_LOG"
    eventually listening || fail "$(cat "$SERVE_LOG")"
    URL=$(sed -n 's/^sandbatch: listening on //p' "$SERVE_LOG")
}

# token NAME ROLE [FLAG...]: prints a new token.
token() { sb token add "$1" --role "$2" "${@:3}" 2>/dev/null; }

# api TOKEN PATH [CURL_FLAG...]: sets $code, and $output to the body, which is also in the file reply.body. The headers
# are in reply.headers. An empty TOKEN sends none.
api() {
    : >reply.body
    code=$(curl -sS --noproxy '*' -m 120 -o reply.body -D reply.headers -w '%{http_code}' \
        ${1:+-H "Authorization: Bearer $1"} "${@:3}" "$URL$2") || true
    output=$(tr -d '\0' <reply.body)
}

# post TOKEN PATH BODY [CURL_FLAG...]: a BODY of @FILE is that file.
post() { api "$1" "$2" --data-binary "$3" "${@:4}"; }

# assert_reply CODE [TEXT]
assert_reply() { { [ "$code" = "$1" ] && [[ $output == *"${2-}"* ]]; } || fail "expected $1 [${2-}], got $code"; }

# reply FILTER: what jq finds in the last reply.
reply() { jq -rc "$1" reply.body; }

# reply_header NAME
reply_header() { tr -d '\r' <reply.headers | sed -n "s/^$1: //Ip"; }

# stop_server PID: drains it. A leak or a sanitizer's report would change its exit code.
stop_server() {
    kill -TERM "$1"
    wait "$1" || fail "the server exited with $?: $(cat "$SERVE_LOG")"
}
