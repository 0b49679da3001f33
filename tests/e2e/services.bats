# What the host does on a job's behalf: services, whose credentials it adds, and url inputs.

load helpers
load gateway

TOKEN=open-sesame/4f9a+c1d7

setup_file() { make_site; }

setup() {
    common_setup
    serve API 127.0.0.2 "$KEYED"
    serve OTHER 127.0.0.3 "$KEYED"
    export LLM_KEY=$TOKEN
    define
}

teardown() {
    common_teardown
    assert_equal "$(seen OTHER)" ""
}

# define [FETCH-KEYS]: the policy. SOURCE and TRUST replace parts of it.
define() {
    policy tested "extends: strict
${TRUST-ca_file: $CERTIFICATE}
network: {private: [127.0.0.0/8]}
fetch: {allow: ['127.0.0.2:*'], ${1-}}
services:
  llm: {url: 'https://$API/v1', headers: {Authorization: {${SOURCE:-env: LLM_KEY}, prefix: 'Bearer '}, X-Team: data}}"
}

# served <SCRIPT
served() {
    cat >script
    job <<<"{code: [script], command: [${INTERPRETER:-bash}, script], services: [llm], env: {OTHER: '$OTHER'}}"
}

# fetched URL [INPUT-KEYS]
fetched() { job <<<"{command: [cat, in/got], inputs: [{url: '$1', as: got, ${2-}}]}"; }

assert_not_started() {
    assert_equal "$(last status)" error
    assert_contains "$(last reason)" "$1"
    assert_equal "$output" ""
}

@test "the API gets the credential, and neither the job nor the store ever does" {
    served <<'EOF'
for path in echo echo_zipped echo_slowly; do
    curl -sS -D "out/$path" -H 'authorization: mine' -H "Host: $OTHER" --compressed "$SANDBATCH_SERVICE_LLM/$path"
done
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline >out/processes 2>/dev/null
tar -cf out/files --exclude /workspace/out /workspace /tmp /etc 2>/dev/null
true
EOF
    assert_equal "$output" "$(printf 'you sent Bearer %s\n' "${TOKEN//?/*}"{,,})"
    assert_equal "$(seen API | grep '^{' | jq -c '[.headers[] | select(.[0] | test("^(host|auth|x-)"; "i"))]' | uniq)" \
        "[[\"Host\",\"$API\"],[\"Authorization\",\"Bearer $TOKEN\"],[\"X-Team\",\"data\"]]"
    assert_contains "$(events gateway_allowed)" "GET service llm /v1/echo at 127.0.0.2"
    assert_contains "$(sb get 1 processes | tr -d '\0')" SANDBATCH_SERVICE_LLM
    assert_equal "$(grep -rlaF -e "${TOKEN%/*}" -e cookie-value "$SANDBATCH_HOME")" ""
    assert_equal "$(sqlite3 "$SANDBATCH_HOME/sandbatch.db" .dump | grep -ciF "$(printf %s "$TOKEN" | od -An -tx1 | tr -d ' \n')")" 0
}

@test "the credential is on no command line, and the gateway is confined once it has read the operator's files" {
    echo "$TOKEN" >"$BATS_TEST_TMPDIR/key"
    install -m 600 "$CERTIFICATE" "$BATS_TEST_TMPDIR/ca.pem"
    chmod 600 "$BATS_TEST_TMPDIR/key"
    SOURCE="file: $BATS_TEST_TMPDIR/key" TRUST="ca_file: $BATS_TEST_TMPDIR/ca.pem" define
    unset LLM_KEY
    echo "{command: 'curl \$SANDBATCH_SERVICE_LLM/silent', services: [llm]}" >job.yaml
    start "$SANDBATCH" run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    eventually has_seen API "Bearer $TOKEN"
    assert_equal "$(grep -lsaFf "$BATS_TEST_TMPDIR/key" /proc/[0-9]*/cmdline)" ""
    local gateway
    gateway=$(pgrep --parent "$PID" --full 'sandbatch-gateway$')
    assert_equal "$(grep -E '^(Uid|Groups|CapPrm|NoNewPrivs|Seccomp):' "/proc/$gateway/status" | xargs)" \
        "Uid: 65534 65534 65534 65534 Groups: CapPrm: 0000000000000000 NoNewPrivs: 1 Seccomp: 2"
    sb cancel 1
    eventually sql_is "SELECT status FROM results" cancelled
}

@test "no header's text is stored with a job, and queued jobs and retries still send it" {
    local headers="X-Auth-Token: first-value, PRIVATE-TOKEN: second-value, Cookie: third-value, X-Any: fourth-value"
    policy tested "ca_file: $CERTIFICATE
services: {llm: {url: 'https://$API/v1', record: true, headers: {$headers}}}"
    echo "{command: 'curl -s \$SANDBATCH_SERVICE_LLM/hello', services: [llm]}" >job.yaml
    sb submit --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    sb work --drain
    sb retry 1
    sb work --drain
    assert_equal "$(seen API | grep first-value | grep second-value | grep third-value | grep -c fourth-value)" 2
    assert_equal "$(grep -rlaE '(first|second|third|fourth)-value' "$SANDBATCH_HOME")" "$SANDBATCH_HOME/policies/tested.yaml"
    assert_contains "$(sb policy show tested)" "X-Any: fourth-value"

    sed -i "s|$API|$OTHER|" "$SANDBATCH_HOME/policies/tested.yaml"
    sb retry 1
    sb work --drain
    assert_contains "$(last reason)" "no longer has it at the same url"
}

@test "a service leads nowhere else" {
    served <<'EOF'
ask() { curl -s -o /dev/null -w '%{http_code} ' "$@"; }
ask "$SANDBATCH_SERVICE_LLM/redirect?to=https://$OTHER/hello"
ask --path-as-is "$SANDBATCH_SERVICE_LLM/../hello"
ask -X TRACE "$SANDBATCH_SERVICE_LLM/"
ask -x "$SANDBATCH_SERVICE_LLM" "http://$OTHER/hello"
ask -x "$SANDBATCH_SERVICE_LLM" "https://$OTHER/hello"
EOF
    assert_equal "$output" "302 403 403 403 000 "
    assert_equal "$(seen API | grep -c '^{')" 1
}

@test "events and request bodies stream, also at the same time" {
    INTERPRETER=python3 served <<'EOF'
import os, socket, urllib.parse, urllib.request
base = os.environ["SANDBATCH_SERVICE_LLM"]
events = urllib.request.urlopen(base + "/events")
print(events.readline().decode().strip())
urllib.request.urlopen(base + "/release").read()
print(events.read().decode().strip())

client = socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(base).port))
client.sendall(b"POST /shout HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
answers = client.makefile()
for word in "one", "two":
    client.sendall(b"4\r\n%s\n\r\n" % word.encode())
    print(next(line for line in answers if line == word.upper() + "\n"), end="")
EOF
    assert_equal "$output" $'data: first\ndata: second\nONE\nTWO'
}

@test "a missing credential is an error before the job starts" {
    unset LLM_KEY
    served <<<"echo started"
    assert_not_started "LLM_KEY is not set"
}

@test "a server that cannot prove its name gets no credential and gives no input" {
    TRUST="" define
    served <<'EOF'
curl -s "$SANDBATCH_SERVICE_LLM/hello"
EOF
    assert_contains "$output" "could not reach service llm: SSL certificate problem"
    fetched "https://$API/hello"
    assert_not_started ca_file
    assert_lacks "$(seen API)" GET
}

@test "ca_file adds to the host's authorities, and with ca_file_only replaces them" {
    mkdir -m 755 certs
    install -m 644 "$CERTIFICATE" "certs/$(openssl x509 -hash -noout -in "$CERTIFICATE").0"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout other.key -out other.pem
    echo "{command: [cat, in/hello], inputs: [{url: 'https://$API/hello'}]}" >job.yaml
    trusting() {
        TRUST=$1 define
        run unshare --mount sh -c 'mount --bind certs /etc/ssl/certs && exec "$@"' - \
            "$SANDBATCH" run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    }
    trusting "ca_file: $PWD/other.pem"
    assert_equal "$(last stdout)" hello
    trusting "ca_file: $PWD/other.pem"$'\nca_file_only: true'
    assert_contains "$(last reason)" "SSL certificate problem"
    trusting "ca_file: $CERTIFICATE"$'\nca_file_only: true'
    assert_equal "$(last stdout)" hello
    trusting "ca_file: $PWD/job.yaml"
    assert_contains "$(last reason)" "holds no PEM certificate"
    trusting "ca_file_only: true"
    assert_contains "$output" "ca_file_only needs a ca_file"
}

@test "a url input is fetched once, verified and sanitised, for a job with no network" {
    printf 'plain \033[31mred\n' >"$SITE/coloured.txt"
    local digest
    digest=$(sha256sum <"$SITE/coloured.txt" | cut -c -64)
    fetched "https://$API/redirect?to=/coloured.txt" "sha256: '$digest'"
    assert_equal "$output" "plain red"
    assert_contains "$(events fetched)" "15 bytes, sha256 $digest"
    assert_equal "$(sql "SELECT kind FROM events WHERE kind IN ('fetched', 'gathered') ORDER BY sequence" | xargs)" "fetched gathered"
    fetched "https://$API/hello" "sha256: '$digest'"
    assert_not_started "not $digest"
}

@test "each redirect is checked again" {
    serve PLAIN 127.0.0.2
    fetched "https://$API/redirect?to=https://$OTHER/hello"
    assert_not_started "refused $OTHER: it is not in the policy's fetch.allow"
    fetched "https://$API/redirect?to=http://$PLAIN/hello"
    assert_not_started "from https to http"
    fetched "https://$API/redirect?to=file://$CERTIFICATE"
    assert_not_started "must start with https://"
    fetched "https://$API/redirect"
    assert_not_started "more than 10 times"
    assert_equal "$(seen PLAIN)" ""
}

@test "a url input at a private address needs the policy's leave" {
    policy tested "extends: standard"
    fetched "https://$OTHER/hello"
    assert_not_started "its address is loopback, and is not in the policy's network.private"
}

@test "a transient failure is retried from the first byte, and a lasting one is not" {
    fetched "https://$API/flaky"
    assert_equal "$output" "at last"
    fetched "https://$API/absent"
    assert_not_started "fetching in/got: the server answered with status 404"
    assert_equal "$(seen API | grep -c /absent)" 1
}

@test "a fetch is bounded in size and in time" {
    define "max_size: 2M"
    fetched "https://$API/endless"
    assert_not_started "fetch.max_size of 2M"
    define "timeout: 500ms"
    fetched "https://$API/silent"
    assert_not_started "fetch.timeout of 500ms"
}

@test "the digest example runs on its schedule, against a stand-in for the feed and the model" {
    cp "$ROOT"/examples/digest/* .
    echo '<rss><channel><item><title>Tides &amp; times</title><link>https://example.org/1</link></item></channel></rss>' \
        >"$SITE/feed.xml"
    sed -i "s|api.example.org|$API|; s|news.example.org|$API|" digest.yaml policy.yaml
    policy digest "$(cat policy.yaml)
ca_file: $CERTIFICATE
network: {private: [127.0.0.2]}"
    sb schedule add --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" digest.yaml
    sql "UPDATE schedule SET next_ms = $EPOCHSECONDS * 1000 - 1000" # as if the morning had come
    start "$SANDBATCH" work
    eventually sql_is "SELECT finished_at IS NOT NULL FROM results WHERE id = 1" 1
    assert_equal "$(sql "SELECT status, schedule, result ->> 'items' FROM results WHERE id = 1")" "succeeded|digest|1"
    assert_contains "$(sb get 1 digest.md)" "The stand-in read: - Tides & times"
}
