#!/usr/bin/env bats
# Set-ups, with real pip and npm and indexes on loopback. tests/unit/setup_test.c has the recipes and the queue's rules.

load helpers
load gateway
load queue
load start_modes

# A policy like strict whose set-ups may use the test's own indexes.
serve_indexes() {
    export SITE=$BATS_TEST_TMPDIR/site
    mkdir "$SITE"
    serve INDEX 127.0.0.2
    /usr/bin/python3 "$ROOT/tests/e2e/programs/package_index.py" "$SITE" "$INDEX"
    policy tested "setup: {pip_index: 'http://$INDEX/simple', npm_registry: 'http://$INDEX/npm', private: [127.0.0.2]}"
}

# A quick set-up, with a module whose value is new in every build.
QUICK='setup: {run: "mkdir $SANDBATCH_SETUP/python; echo N = $(date +%N | tr 0 1) >$SANDBATCH_SETUP/python/made.py"}'

@test "pip, npm and run install once, apart from the job, and all works offline and read-only" {
    serve_indexes
    mkdir vendor wheels
    cp "$SITE"/loose-*.whl wheels/
    printf 'install:\n\tmkdir -p $(PREFIX)/bin; cp /bin/echo $(PREFIX)/bin/shout\n' >vendor/Makefile
    cat >check.py <<'END'
import glob, os, loose, native, nosy, squares
print(native.answer(), nosy.SEEN, os.path.exists(squares.__cached__), os.access(squares.__file__, os.W_OK))
END
    echo 'import cube from "cubes"; console.log(cube(4))' >check.mjs
    cat >job.yaml <<'END'
command: |
  python3 check.py; squares; loose; shout hi
  node -p 'require("cubes")(3)'; node check.mjs; cubes
  for path in "$SANDBATCH_SETUP" /node_modules; do touch "$path/planted" 2>/dev/null || echo refused; done
  echo "${http_proxy-offline}"
code: [check.py, check.mjs]
inputs: [{text: private, as: input.txt}]
env: {PRIVATE: "1"}
setup:
  pip: [native, ./wheels/loose-0.9-py3-none-any.whl]
  npm: [cubes@4]
  files: [vendor]
  run: make -C vendor install PREFIX="$SANDBATCH_SETUP"
END
    run --separate-stderr sb run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    assert_equal "$(xargs <<<"$output")" "42 [] True False squares 1.0 loose 0.9 hi 27 64 8 refused refused offline"
    assert_contains "$stderr" "job 2 waits for its set-up"
    assert_equal "$(sql 'SELECT packages FROM job_setups WHERE job_id = 2 AND setup_id = 1' | jq -cS .)" \
        '{"npm":{"cubes":"4.1.0"},"pip":{"loose":"0.9","native":"2.0","squares":"1.0"}}'
    assert_contains "$(sb logs 1)" "Successfully installed"
}

# bats test_tags=slow
@test "exec --pip takes a wheel under strict, and a failed build gives its last words and is tried again" {
    serve_indexes
    run -0 --separate-stderr sb exec --pip "$SITE"/loose-*.whl -- loose
    assert_equal "$output" "loose 0.9"
    run -125 sb exec --pip squares -- true
    assert_contains "$output" 'policy "strict" gives a set-up only local files'
    assert_contains "$output" "--policy standard"

    run -125 sb_exec --pip absent -- true
    assert_equal "$(last 'id, status, reason_code')" "4|skipped|setup_failed"
    assert_contains "$output" "its set-up, job 3,"
    assert_contains "$output" "No matching distribution found for absent"
    assert_equal "$(sb setup ls --json | jq -r '"\(.id) \(.status) \(.sha256 != null)"' | xargs)" "3 failed false 1 succeeded true"
}

# bats test_tags=slow
@test "three workers build once, and retry, refresh, rm, backup and gc keep to the bytes" {
    for _ in 1 2 3; do worker -j 1; done
    printf '%s\n' "$QUICK" 'env: {PYTHONPATH: src}' 'script: import made; print(made.N)' >one.yaml
    { cat one.yaml && printf '%s\n' 'isolation: shared' 'matrix: {n: {range: [1, 6]}}'; } >many.yaml
    sb run -q one.yaml many.yaml
    assert_equal "$(sql 'SELECT count(DISTINCT stdout), count(*), max(setup_id) FROM results JOIN job_setups ON job_id = id')" "1|7|1"
    first=$(last stdout)
    for pid in "${STARTED[@]}"; do stop "$pid"; done

    sb setup refresh 1
    sb run -q one.yaml
    [ "$(last stdout)" != "$first" ]
    sb backup copy
    sb retry --home copy --wait 2
    assert_equal "$(SANDBATCH_HOME=$PWD/copy last stdout)" "$first"

    sb setup rm 1
    run -2 sb retry 2
    assert_contains "$output" "its set-up, job 1, was removed"
    sb gc --keep 1
    assert_equal "$(sql 'SELECT id FROM setups') $(find "$SANDBATCH_HOME/images/roots" -maxdepth 1 -name 'setup-*' | wc -l)" "9 1"
    sb gc --keep 0
    assert_equal "$(sql 'SELECT count(*) FROM setups') $(find "$SANDBATCH_HOME/images/roots" -name 'setup-*' | wc -l)" "0 0"
}

@test "a build whose worker is killed leaves nothing that looks finished" {
    worker
    id=$(queue <<<'{command: "cat $SANDBATCH_SETUP/*", setup: {run: "echo $SANDBATCH_ATTEMPT >$SANDBATCH_SETUP/n; echo up; [ $SANDBATCH_ATTEMPT != 1 ] || sleep 600"}}')
    until_printed 1 up
    crash "$PID"
    assert_equal "$(sql 'SELECT status, sha256 FROM setups')" "running|"
    sb work --drain
    assert_equal "$(sb logs "$id")" 2
}

# bats test_tags=needs-checkpoint,slow
@test "warm, restored and kept sandboxes have the set-up, and preload from it" {
    manifest=$(printf '%s\n' "$QUICK" 'preload: [made]' "script: import sys; print('made' in sys.modules)")
    policy tested 'snapshots: true'
    job <<<"$manifest"
    assert_equal "$(last 'start_mode, stdout')" "snapshot|True"
    start_worker --warm 1
    job <<<"$manifest"
    eventually waiting_sandboxes 1
    job <<<"$manifest"
    assert_equal "$(last 'start_mode, stdout')" "warm|True"
    stop "$PID"

    /usr/bin/python3 "$ROOT/tests/e2e/programs/package_index.py" . none
    printf '\xef\xbb\xbf# pinned\r\n./loose-0.9-py3-none-any.whl\r\n' >requirements.txt
    box=$(sb sandbox open --pip requirements.txt 3>&-)
    sb gc --keep 0
    run sb sandbox exec "$box" -- loose
    sb sandbox close "$box"
    assert_equal "$output" "loose 0.9"
    assert_equal "$(last '(SELECT setup_id FROM job_setups WHERE job_id = id)')" 5
}

# bats test_tags=slow
@test "auto installs a package.json by its lock file, and a link in a set-up never leads to the host" {
    mkdir -p app/local
    echo '{"name": "local", "version": "1.2.3"}' >app/local/package.json
    echo 'module.exports = "from a folder"' >app/local/index.js
    echo '{"dependencies": {"local": "file:./local"}}' >app/package.json
    npm install --prefix app --package-lock-only --offline --cache "$PWD/cache" >/dev/null
    job <<<'{code: [app/package.json], setup: auto, language: node, script: "console.log(require(\"local\"))"}'
    assert_equal "$output" "from a folder"
    assert_equal "$(sql 'SELECT packages FROM setups' | jq -r .npm.local)" 1.2.3

    job <<<"{setup: {run: 'ln -s $PWD \$SANDBATCH_SETUP/node_modules'}, command: 'ls /node_modules/ \$SANDBATCH_SETUP/node_modules/'}"
    assert_equal "$(last 'status, reason_code')" "failed|exit_code"
    assert_lacks "$output" job.yaml
}

# stored TEXT: whether any file of the home holds it.
stored() { grep -rqa "$1" "$SANDBATCH_HOME"; }

# bats test_tags=slow
@test "an npm project gets its workspaces, its prepare script and its .npmrc, whose token is never stored" {
    serve_indexes
    policy tested "setup: {allow: ['$INDEX'], private: [127.0.0.2]}"
    mkdir -p packages/{a,b} old
    echo '{"workspaces": ["packages/*"], "scripts": {"prepare": "node build.js"}}' >package.json
    echo '{"name": "a", "version": "1.0.0", "dependencies": {"cubes": "4", "b": "*"}}' >packages/a/package.json
    echo 'module.exports = require("cubes")(2) + " " + require("b")' >packages/a/index.js
    echo '{"name": "b", "version": "1.0.0", "dependencies": {"cubes": "file:../../old.tgz"}}' >packages/b/package.json
    echo 'module.exports = require("cubes")' >packages/b/index.js
    echo '{"name": "cubes", "version": "1.0.0"}' >old/package.json
    echo 'module.exports = "old"' >old/index.js
    tar -czf old.tgz old
    echo 'require("fs").writeFileSync("built.js", "exports.n = " + require("cubes")(3))' >build.js
    printf '%s\r\n' "registry=http://$INDEX/npm" "//$INDEX/npm/:_authToken=hunter2hunter2" '; _auth = hunter2old' >.npmrc
    echo 'console.log(require("a"), require("./packages/b"), require("./built").n)' >main.js
    git init -q . && git add .npmrc package.json packages ./*.js
    job <<<'{code: [{repo: .}], setup: auto, command: "node main.js; cat .npmrc"}'
    assert_equal "$(tr -d '\r' <<<"$output" | xargs)" "8 old old 27 registry=http://$INDEX/npm"
    assert_equal "$(sql "SELECT source, action FROM findings WHERE kind = 'credential' AND job_id = 2")" ".npmrc|redacted"
    run -1 stored hunter2
    assert_lacks "$(seen INDEX)" hunter2
    run -2 sb check --allow-path . - <<<'{code: [{repo: ., history: true}], command: ls}'
    assert_contains "$output" "would store that login"
}

# bats test_tags=slow
@test "the gateway adds a private index's login, which pip, npm and their scripts never see" {
    make_site
    serve INDEX 127.0.0.2 "$KEYED"
    /usr/bin/python3 "$ROOT/tests/e2e/programs/package_index.py" "$SITE" "$INDEX"
    policy tested "ca_file: $CERTIFICATE
setup: {pip_index: 'https://$INDEX/private/simple'}
services: {our-index: {url: 'https://$INDEX/private', headers: {Authorization: {env: LOGIN, prefix: 'Bearer '}}}}"
    echo '{"dependencies": {"@corp/inner": "5"}}' >package.json
    echo "@corp:registry=https://$INDEX/private/npm/" >.npmrc
    LOGIN=index-secret job <<'END'
command: inner; node -p 'require("@corp/inner").n'; cat /setup/statuses; env | grep -c SERVICE || true
setup:
  pip: inner
  npm: package.json
  run: |
    env; cat .npmrc
    status() { curl -so /dev/null -w '%{http_code}\n' "$@" >>/setup/statuses; }
    status -X PUT "$SANDBATCH_SERVICE_OUR_INDEX/private/npm/new"
    status "$SANDBATCH_SERVICE_OUR_INDEX/hello"
END
    assert_equal "$(xargs <<<"$output")" "inner 3.0 5 403 403 0"
    run -1 stored index-secret
}

@test "run reaches a registry on the host's loopback, and dpkg unpacks into the set-up" {
    export SITE=$BATS_TEST_TMPDIR/site
    mkdir -p "$SITE" deb/{DEBIAN,usr/bin}
    serve INDEX 127.0.0.1
    policy tested "setup: {npm_registry: 'http://$INDEX/npm', private: [127.0.0.1]}"
    printf '%s\n' 'Package: a' 'Version: 1' 'Architecture: all' 'Maintainer: a' 'Description: a' >deb/DEBIAN/control
    cp /bin/echo deb/usr/bin/shout
    chmod -R go+rX deb && dpkg-deb --build deb "$SITE/a.deb"
    job <<'END'
command: shout hi
setup: {run: 'curl -fsSO "${npm_config_registry%/npm}/a.deb"; dpkg -x a.deb "$SANDBATCH_SETUP"'}
END
    assert_equal "$output" hi
}

@test "a script's requires-python is held against the image's Python" {
    script() { printf '%s\n' 'setup: auto' 'script: |' '  # /// script' "  # requires-python = \"$1\"" '  # ///' '  print(1)'; }
    job < <(script '>=3.6, !=3.5.*, ~=3.4, <4')
    assert_equal "$output" 1
    job < <(script '>=3.99')
    assert_equal "$(last 'status, reason_code')" "skipped|setup_failed"
    assert_contains "$(last reason)" 'requires-python = ">=3.99", and the image has Python 3.'
}
