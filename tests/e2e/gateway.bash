# Servers for the gateway's tests. They listen on loopback addresses other than 127.0.0.1, which a sandbox keeps for
# itself: a client there goes to the proxy for any other.

# Makes the folder that the servers offer, and a certificate for them. For setup_file.
make_site() {
    export SITE=$BATS_FILE_TMPDIR/site CERTIFICATE=$BATS_FILE_TMPDIR/ca.pem KEYED=$BATS_FILE_TMPDIR/keyed.pem
    mkdir -p "$SITE"
    # Behind any proxy, npm checks the certificate of a host that is an address against the name "localhost".
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=tests -keyout "$KEYED" \
        -addext subjectAltName=IP:127.0.0.2,IP:127.0.0.3,DNS:localhost,DNS:api.test -out "$CERTIFICATE" 2>/dev/null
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

# in_own_network HOSTS-LINES 'ADDRESS:PORT[,PEM]...': runs job.yaml in a network of its own, where those lines are all
# that resolves a name, beside a server at each place. Each logs as ADDRESS:PORT.
in_own_network() {
    echo "$1" >hosts
    echo "hosts: files" >nsswitch.conf
    chmod 644 hosts nsswitch.conf
    # shellcheck disable=SC2016 # the inner shell expands these
    run --separate-stderr unshare --net --mount bash -ec '
        ip link set lo up
        mount --bind hosts /etc/hosts
        mount --bind nsswitch.conf /etc/nsswitch.conf
        trap "kill \$(jobs -p)" EXIT
        for server in $1; do
            IFS=, read -r place pem <<<"$server"
            /usr/bin/python3 "$ROOT/tests/hosts/web.py" "$place" "$BATS_TEST_TMPDIR/$place" "$SITE" ${pem:+"$pem"} 3>&- &
            until [ -s "$BATS_TEST_TMPDIR/$place.at" ]; do kill -0 $! && sleep 0.05 || exit; done
        done
        "$SANDBATCH" run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml' - "$2"
}
