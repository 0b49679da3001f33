# A job's network access, in real sandboxes, against servers that the tests start.

load helpers
load gateway

setup_file() {
    make_site
    cd "$BATS_FILE_TMPDIR" || return
    mkdir -p wheel/tiny-1.0.dist-info site/simple/tiny package
    echo 'print("from pip")' >wheel/tiny.py
    printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' >wheel/tiny-1.0.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >wheel/tiny-1.0.dist-info/WHEEL
    touch wheel/tiny-1.0.dist-info/RECORD
    (cd wheel && /usr/bin/python3 -m zipfile -c "$SITE/simple/tiny/tiny-1.0-py3-none-any.whl" ./*)

    echo '{"name": "tiny", "version": "1.0.0"}' >package/package.json
    echo 'console.log("from npm")' >package/index.js
    tar -czf site/tiny.tgz package

    git init --quiet work
    echo "from git" >work/file
    git -C work add file
    git -C work -c user.name=test -c user.email=test@example.org commit --quiet --message first
    git clone --quiet --bare work site/tiny.git
    git -C site/tiny.git update-server-info
}

setup() {
    common_setup
    serve PLAIN 127.0.0.2
    serve SECURE 127.0.0.2 "$KEYED"
    serve OTHER 127.0.0.3 "$KEYED"
    permit
    cp "$CERTIFICATE" ca.pem
}

teardown() {
    common_teardown
    assert_equal "$(seen OTHER)" ""
}

# permit [KEYS]: a policy under which only the manifest's list stands between a job and the other server.
permit() { policy tested "{extends: open, network: {allow: ['*:*'], private: [127.0.0.0/8], ${1-}}}"; }

# networked [MANIFEST-LINE...] <SCRIPT: runs a script that may reach the first two servers, unless NETWORK is set.
networked() {
    cat >script
    job <<EOF
code: [script, ca.pem]
command: [${INTERPRETER:-bash}, script]
network: ${NETWORK:-"{allow: ['$PLAIN', '$SECURE']}"}
env: {PLAIN: "$PLAIN", SECURE: "$SECURE", OTHER: "$OTHER", SSL_CERT_FILE: /workspace/ca.pem,
  CURL_CA_BUNDLE: /workspace/ca.pem, GIT_SSL_CAINFO: /workspace/ca.pem, NODE_EXTRA_CA_CERTS: /workspace/ca.pem}
$(printf '%s\n' "$@")
EOF
}

assert_only_other_refused() {
    assert_equal "$(events gateway_refused | sort -u)" "$OTHER: it is not in the job's network.allow"
}

@test "curl reaches an allowed host by HTTP, HTTPS and SOCKS5, and no other" {
    networked <<'EOF'
for proxy in "$https_proxy" "$SANDBATCH_SOCKS_PROXY"; do
    curl -sS -x "$proxy" "http://$PLAIN/hello" "https://$SECURE/hello"
    curl -s -x "$proxy" "https://$OTHER/hello" || echo stopped
done
curl -s "http://$OTHER/hello"
curl -s --noproxy '*' "http://$PLAIN/hello" || echo "no way round"
EOF
    assert_equal "$output" "$(printf '%s\n' hello hello stopped hello hello stopped \
        "sandbatch refused $OTHER: it is not in the job's network.allow" "no way round")"
    assert_only_other_refused
    assert_equal "$(events gateway_allowed)" \
        "$(printf '%s at 127.0.0.2\n' "GET $PLAIN" "CONNECT $SECURE" "SOCKS $PLAIN" "SOCKS $SECURE")"
    assert_contains "$(events gateway_summary)" "4 allowed, 3 refused, 0 failed"
}

@test "urllib reaches an allowed host, and a job that dies of a refusal has the host in its reason" {
    INTERPRETER=python3 networked <<'EOF'
import os, urllib.request
for url in "http://%(PLAIN)s/hello", "https://%(SECURE)s/hello", "https://%(OTHER)s/hello":
    print(urllib.request.urlopen(url % os.environ).read().decode(), end="")
EOF
    assert_equal "$output" $'hello\nhello'
    assert_contains "$(last stderr)" "403 sandbatch refused $OTHER"
    assert_contains "$(last reason)" "$OTHER"
}

# bats test_tags=slow
@test "pip installs from an allowed host, and no other" {
    networked <<'EOF'
for index in "http://$PLAIN" "https://$SECURE" "https://$OTHER"; do
    rm -rf lib
    python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --retries 0 --trusted-host "$PLAIN" \
        --target lib --index-url "$index/simple/" tiny && python3 lib/tiny.py || echo stopped
done
EOF
    assert_equal "$output" $'from pip\nfrom pip\nstopped'
    assert_only_other_refused
}

# bats test_tags=slow
@test "npm installs from an allowed host, and no other" {
    local url
    for url in "http://$PLAIN" "https://$SECURE"; do
        mkdir -p "$SITE/${url%%:*}"
        jq -n --arg url "$url/tiny.tgz" '{name: "tiny", "dist-tags": {latest: "1.0.0"},
            versions: {"1.0.0": {name: "tiny", version: "1.0.0", dist: {tarball: $url}}}}' >"$SITE/${url%%:*}/tiny"
    done
    # npm takes seconds to start, so each run also asks the other server, for a package that it can do without. One run
    # cannot serve both schemes: behind a proxy, npm then writes its HTTPS requests as if they were for the proxy.
    networked 'limits: {timeout: 5m}' <<'EOF'
export NODE_DISABLE_COMPILE_CACHE=1
for registry in "http://$PLAIN" "https://$SECURE"; do
    cd "$(mktemp -d)"
    echo '{"dependencies": {"tiny": "1"}, "optionalDependencies": {"@other/tiny": "1"}}' >package.json
    npm install --no-audit --no-update-notifier --fetch-retries 0 --cache cache --prefix . \
        --registry "$registry/${registry%%:*}/" "--@other:registry=${registry%%:*}://$OTHER" >&2
    node -e 'require("tiny")'
done
EOF
    assert_equal "$output" $'from npm\nfrom npm'
    assert_only_other_refused
}

@test "git clones from an allowed host, and no other" {
    networked <<'EOF'
for server in "http://$PLAIN" "https://$SECURE" "https://$OTHER"; do
    rm -rf tiny
    git clone --quiet "$server/tiny.git" && cat tiny/file || echo stopped
done
EOF
    assert_equal "$output" $'from git\nfrom git\nstopped'
    assert_only_other_refused
}

@test "Node's fetch and https reach an allowed host and the job's own server, and no other" {
    INTERPRETER=node networked <<'EOF'
const { PLAIN, SECURE, OTHER } = process.env;
const own = require('http').createServer((_, response) => response.end('own\n')).listen(0, '127.0.0.1', async () => {
  for (const url of [`http://${PLAIN}`, `https://${SECURE}`, `http://127.0.0.1:${own.address().port}`, `https://${OTHER}`])
    process.stdout.write(await fetch(`${url}/hello`).then((got) => got.text(), (error) => `${error.cause.message}\n`));
  require('https').get(`https://${SECURE}/hello`, (got) => got.on('end', process.exit).pipe(process.stdout));
});
EOF
    assert_equal "$output" "$(printf '%s\n' hello hello own \
        "sandbatch refused $OTHER: it is not in the job's network.allow" hello)"
}

@test "full access stops at a private address, in any spelling and behind a name" {
    policy tested "{extends: open, network: {private: [127.0.0.2]}}"
    serve LOCAL 127.0.0.1
    OTHER="$OTHER $LOCAL" NETWORK=full INTERPRETER=python3 networked <<'EOF'
import http.client, os, urllib.parse
allowed, other, local = (place.split(":")[1] for place in [os.environ["PLAIN"], *os.environ["OTHER"].split()])
for host, port in [("0x7f000002", allowed), ("127.0.0.3", other), ("2130706435", other), ("0177.0.0.3", other),
                   ("[::ffff:7f00:3]", other), ("localhost", local)]:
    proxy = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["http_proxy"]).netloc)
    proxy.request("CONNECT", f"{host}:{port}")
    print(proxy.getresponse().status, end=" ")
EOF
    assert_equal "$output" "200 403 403 403 403 403 "
    assert_contains "$(events gateway_refused)" "localhost:${LOCAL#*:}: its address is loopback"
    assert_equal "$(seen LOCAL)" ""
}

@test "a name is matched as a name, the Host header and the host's proxy choose nothing, and hop headers stop" {
    serve LOCAL 127.0.0.1
    http_proxy=http://$OTHER ALL_PROXY=http://$OTHER PLAIN=$LOCAL NETWORK="{allow: ['localhost:${LOCAL#*:}']}" \
        networked <<'EOF'
curl -sS --noproxy '' -H "Host: $OTHER" "http://LocalHost:${PLAIN#*:}/hello"
curl -sS --noproxy '' "http://$PLAIN/hello"
curl -sS --noproxy '' -D- -H 'X-Hop: 1' -H 'Connection: x-hop' -H 'X-Hopeful: 1' "http://localhost:${PLAIN#*:}/hop" |
    grep -o '^X-[A-Za-z]*'
EOF
    assert_equal "$output" $'hello\n'"sandbatch refused $LOCAL: it is not in the job's network.allow"$'\nX-Kept'
    assert_equal "$(seen LOCAL | grep -io 'x-hop[a-z]*')" X-Hopeful
    assert_contains "$(seen LOCAL)" "[\"Host\", \"localhost:${LOCAL#*:}\"]"
}

@test "a forwarded port serves a client that knows no proxy, also one that half-closes" {
    NETWORK="{allow: ['$PLAIN'], forward: {3128: '$PLAIN'}}" INTERPRETER=python3 networked <<'EOF'
import os, socket, urllib.request
client = socket.create_connection(("127.0.0.1", 3128))
client.sendall(b"GET /hello HTTP/1.0\r\n\r\n")
client.shutdown(socket.SHUT_WR)
print(client.makefile().read().split()[-1], urllib.request.urlopen("http://%(PLAIN)s/hello" % os.environ).status)
EOF
    assert_equal "$output" "hello 200"
    assert_contains "$(events gateway_allowed)" "forward $PLAIN at 127.0.0.2"
}

@test "a client that knows no proxy reaches allowed names as they are, and no other name exists" {
    cat >script <<'EOF'
import http.client, os, socket, subprocess
port = int(os.environ["PORT"])
own = socket.create_server(("127.0.0.1", port))
for name, at in ("db.test", port), ("A.web.test", 80), ("b.web.test", 80), ("db.test", 80), ("other.test", port):
    try:
        client = http.client.HTTPConnection(name, at)
        client.request("GET", "/hello")
        print(client.getresponse().read().decode(), end="")
    except (socket.gaierror, ConnectionError) as error:
        print("unknown" if isinstance(error, socket.gaierror) else "closed")
print(subprocess.getoutput("""node -e 'require("dns").resolve4("db.test", (_, [address]) => console.log(address))'"""))
exit(1)
EOF
    echo "{code: [script], command: [python3, script], env: {PORT: 8000}, network: {allow: ['db.test:8000', '*.web.test']}}" \
        >job.yaml
    in_own_network "127.0.0.2 db.test a.web.test other.test" "127.0.0.2:8000 127.0.0.2:80"
    assert_equal "$output" "$(printf '%s\n' hello hello closed closed unknown 127.77.0.1)"
    assert_equal "$(events gateway_allowed)" $'direct db.test:8000 at 127.0.0.2\ndirect a.web.test:80 at 127.0.0.2'
    assert_equal "$(events gateway_refused | cut -d: -f1 | xargs)" "db.test other.test"
    assert_contains "$(events gateway_failed)" "b.web.test:80"
}

@test "an upstream proxy carries tunnels, requests, services and url inputs, and opens no private address" {
    echo "upstream_proxy: {url: 'http://proxy.test:3128', no_proxy: [near.test], credential: {env: LOGIN}}" \
        >>"$SANDBATCH_HOME/config.yaml"
    policy tested "extends: open
ca_file: $CERTIFICATE
network: {private: [127.0.0.2]}
services: {llm: {url: 'https://api.test', headers: {X-Key: {env: KEY}}}}"
    cat >script <<'EOF'
cat in/hello
curl -sS "$SANDBATCH_SERVICE_LLM/hello" http://far.test/quote http://near.test/hello http://inside.test/hello
curl -sS --cacert ca.pem https://api.test/hello
curl -sS --cacert ca.pem --noproxy '*' https://api.test/hello
EOF
    echo "{code: [script, ca.pem], command: [sh, script], network: full, services: [llm],
        inputs: [{url: 'https://api.test/hello'}]}" >job.yaml
    LOGIN=ann:secret KEY=open-sesame in_own_network $'127.0.0.3 proxy.test inside.test\n127.0.0.2 near.test' \
        "127.0.0.3:3128 127.0.0.2:80 127.0.0.2:443,$KEYED"
    assert_equal "$output" "$(printf '%s\n' hello hello 'Basic ****************' hello \
        "sandbatch refused inside.test:80: its address is loopback, and is not in the policy's network.private" hello hello)"
    assert_equal "$(seen 127.0.0.3:3128 | grep '^{' | jq -r .path | xargs)" \
        "api.test:443 api.test:443 http://far.test/quote api.test:443 api.test:443"
    assert_equal "$(seen 127.0.0.3:3128 | grep -c "Basic $(printf ann:secret | base64)")" 5
    assert_lacks "$(seen 127.0.0.3:3128)" open-sesame
    assert_lacks "$(seen 127.0.0.2:80 && seen 127.0.0.2:443)" Proxy-Authorization
}

# bats test_tags=slow
@test "large bodies pass unchanged both ways, beside a connection that is never read" {
    networked <<'EOF'
curl -s "http://$PLAIN/endless" | sleep 600 &
head -c 9000000 /dev/urandom >data
sha256sum <data | cut -c -64
curl -sS -w '\n' -T data "http://$PLAIN/digest" -T - "http://$PLAIN/digest" -T data "https://$SECURE/digest" <data
curl -sS "http://$PLAIN/blocks?count=20" "https://$SECURE/blocks?count=20" | sha256sum | cut -c -64
curl -sSI "http://$PLAIN/tiny.tgz" "http://$PLAIN/tiny.tgz" | grep -c '^HTTP/1.1 200'
EOF
    local blocks
    blocks=$(curl -s --noproxy '*' "http://$PLAIN/blocks?count=40" | sha256sum | cut -c -64)
    assert_equal "$output" "$(printf '%s\n' "${lines[0]}"{,,,} "$blocks" 2)"
}

@test "connections wait at the policy's limit, and bytes stop at it" {
    permit "max_connections: 2, max_bytes: 3M"
    INTERPRETER=python3 networked <<'EOF'
import http.client, os, select, urllib.parse
def ask(path):
    proxy = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["http_proxy"]).netloc)
    proxy.request("GET", f"http://{os.environ['PLAIN']}/{path}")
    return proxy
def answered(proxy):
    return proxy, proxy.getresponse()
# Idle connections hold up nobody. Two exchanges under way do.
first, second, third = answered(ask("blocks?count=0")), answered(ask("blocks?count=0")), answered(ask("hello"))
first[1].read(), second[1].read()
for proxy, _ in first, second:
    proxy.request("PUT", f"http://{os.environ['PLAIN']}/shout", headers={"Transfer-Encoding": "chunked"})
first, second, third = answered(first[0]), answered(second[0]), ask("hello")
print("passed" if select.select([third.sock], [], [], 0.5)[0] else "waited", end=" ")
for proxy, _ in first, second:
    proxy.send(b"0\r\n\r\n")
print(third.getresponse().status)
first[1].read()
first[0].request("GET", f"http://{os.environ['PLAIN']}/endless")
try:
    first[0].getresponse().read()
except http.client.IncompleteRead as cut:
    print(2 << 20 < len(cut.partial) <= 3 << 20)
second[1].read()
second[0].request("GET", f"http://{os.environ['PLAIN']}/hello")
print(second[0].getresponse().reason)
EOF
    assert_equal "${lines[0]}" "waited 200"
    assert_equal "${lines[1]}" True
    assert_contains "${lines[2]}" "network.max_bytes of 3M"
    assert_contains "$(events gateway_limit)" "network.max_bytes"
}

# bats test_tags=slow
@test "a silent, dead, endless or babbling server costs one job and not the worker" {
    serve DEAD 127.0.0.2
    stop "$PID"
    local path
    for path in "$PLAIN/silent 4s" "$PLAIN/endless 4s" "$DEAD/hello 1m" "$PLAIN/garbage 1m" "$PLAIN/hello 1m"; do
        echo "--- {command: 'curl -sf -o /dev/null --limit-rate 5M http://${path% *}', limits: {timeout: ${path#* }},"
        echo "  network: {allow: ['127.0.0.2:*']}}"
    done | sb submit --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested -
    run sb work -j 2 --drain
    assert_equal "$(sql "SELECT status FROM results ORDER BY id" | xargs)" "timeout timeout failed failed succeeded"
    assert_contains "$(sql "SELECT detail FROM events WHERE job_id = 3 AND kind = 'gateway_failed'")" "$DEAD"
    eventually has_seen PLAIN "the client left"
}

@test "a gateway that dies costs its job, as an error that is not the job's" {
    printf -- "--- {command: 'curl http://$PLAIN/%s', network: full}\n" silent hello |
        sb submit --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested -
    start "$SANDBATCH" work -j 1 --drain
    eventually has_seen PLAIN /silent
    kill -KILL "$(pgrep --parent "$PID" --full 'sandbatch-gateway$')"
    eventually sql_is "SELECT status FROM results WHERE id = 2" succeeded
    assert_contains "$(sql "SELECT status, reason FROM results WHERE id = 1")" "error|the gateway ended while the job ran"
}

@test "the last decisions of a burst are stored while the job still runs" {
    echo "{command: 'curl -s http://$PLAIN/hello http://$OTHER/[1-5]; sleep 600', network: {allow: ['$PLAIN']},
        limits: {timeout: 10m}}" | sb submit --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested -
    start "$SANDBATCH" work
    eventually sql_is "SELECT count(*) FROM events WHERE kind = 'gateway_refused'" 5
    assert_equal "$(last status)" running
}

@test "a job without network has no proxy" {
    NETWORK=none networked <<'EOF'
env | grep -ci proxy
curl -s -x http://127.0.0.1:3128 "http://$PLAIN/hello" || echo stopped
EOF
    assert_equal "$output" $'0\nstopped'
    assert_equal "$(seen PLAIN)" ""
}
