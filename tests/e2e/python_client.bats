#!/usr/bin/env bats
# The client in packaging/python/. The tests proper are in python_client.py.

load helpers
load serve

install_into() { /usr/bin/python3 -m pip install --quiet --no-index --no-build-isolation --no-cache-dir --target "$@"; }

@test "pip installs the Python client from a checkout and from a git URL, and it works" {
    mkdir -p checkout/packaging
    cp -r "$ROOT/packaging/python" checkout/packaging/
    git init -q checkout && git -C checkout add . && git -C checkout -c user.name=test -c user.email=test@localhost commit -qm test
    install_into from-git "git+file://$PWD/checkout#subdirectory=packaging/python"
    install_into from-checkout checkout/packaging/python
    diff -r -x __pycache__ from-git/sandbatch from-checkout/sandbatch
    [ -e from-git/sandbatch/py.typed ]

    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 2>/dev/null
    serve --no-worker --tls-cert cert.pem --tls-key key.pem
    export HTTPS_URL=$URL
    serve --no-worker --listen unix:socket
    serve
    SANDBATCH_URL=$URL SANDBATCH_TOKEN=$(token ann submit --max-running 1 --max-queued 1) ADMIN_TOKEN=$(token root admin) \
        PYTHONPATH=from-git /usr/bin/python3 "$ROOT/tests/e2e/python_client.py"
}
