# Servers for the gateway's tests. They listen on loopback addresses other than 127.0.0.1, which a sandbox keeps for
# itself: a client there goes to the proxy for any other.

# Makes the folder that the servers offer, and a certificate for them. For setup_file.
make_site() {
    export SITE=$BATS_FILE_TMPDIR/site CERTIFICATE=$BATS_FILE_TMPDIR/ca.pem KEYED=$BATS_FILE_TMPDIR/keyed.pem
    mkdir -p "$SITE"
    # Behind any proxy, npm checks the certificate of a host that is an address against the name "localhost".
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=tests -keyout "$KEYED" \
        -addext subjectAltName=IP:127.0.0.2,IP:127.0.0.3,DNS:localhost -out "$CERTIFICATE" 2>/dev/null
    cat "$CERTIFICATE" >>"$KEYED"
}

# serve NAME ADDRESS [PEM]: starts a server, and sets $NAME to its ADDRESS:PORT.
serve() {
    start /usr/bin/python3 "$ROOT/tests/hosts/web.py" "$2" "$BATS_TEST_TMPDIR/$1" "$SITE" "${@:3}"
    eventually test -s "$BATS_TEST_TMPDIR/$1.at"
    export "$1=$(<"$BATS_TEST_TMPDIR/$1.at")"
}

# seen NAME: what that server has logged.
seen() { cat "$BATS_TEST_TMPDIR/$1.log" 2>/dev/null || true; }

has_seen() { [[ $(seen "$1") == *"$2"* ]]; }

# events KIND: the details of the newest job's events of that kind.
events() { sql "SELECT detail FROM events WHERE kind = '$1' AND job_id = (SELECT max(id) FROM results)"; }
