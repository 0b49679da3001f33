#!/usr/bin/env bats
# A `repo` that is a URL or a bare repository, and `ref`.

load helpers
load gateway
load queue

setup_file() { make_site; }

setup() {
    common_setup
    export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@localhost HOME=$BATS_TEST_TMPDIR
    export GIT_LOGIN=robot:made-up-token-of-the-test
    git init -q -b main app && git init -q --bare -b main served/private/app.git
    ln -s private served/public
    seq 30000 | shuf >app/large && printf '#!/bin/sh\r\n' >app/tool && chmod +x app/tool && ln -s a app/link
    printf '* ident export-ignore\n' >app/.gitattributes && : >app/empty
    commit one && git -C app tag -am release v1
    commit two
}

# commit TEXT: commits it as the file a, and pushes.
commit() {
    echo "$1" >app/a
    git -C app add . && git -C app commit -qm "$1" && git -C app push -qf --tags ../served/private/app.git HEAD
}

# serve_git NAME ADDRESS [PEM]: like `serve`.
serve_git() {
    start /usr/bin/python3 "$ROOT/tests/hosts/git_server.py" "$2" "$BATS_TEST_TMPDIR/$1" "$PWD/served" "${@:3}"
    eventually test -s "$BATS_TEST_TMPDIR/$1.at"
    export "$1=$(<"$BATS_TEST_TMPDIR/$1.at")"
}

# allow LOGIN-URL [MORE]: a policy that may fetch from loopback, with the login for that URL.
allow() {
    echo "$GIT_LOGIN" >"$SANDBATCH_HOME/policies/git.login"
    policy tested "network: {private: [127.0.0.0/8]}
ca_file: $CERTIFICATE
fetch: {allow: ['127.0.0.2:*', '127.0.0.3:*'], logins: {'$1': {file: git.login}}, ${2-}}"
}

commit_of() { sb show --json "$1" | jq -r '.repos[0].commit'; }

@test "a ref gives that commit of a bare repository or a work tree, and only its history" {
    echo uncommitted >app/a
    local first && first=$(git -C app rev-parse HEAD^)
    job <<END
code:
  - {repo: served/private/app.git, history: true, as: bare}
  - {repo: app, ref: v1, history: true, as: tag}
  - {repo: served/private/app.git, ref: ${first:0:10}}
command: cat */link; test -x app/tool; for f in bare tag; do cd \$f; git status -sb; git log --format=%s; git tag; cd ..; done
END
    assert_equal "$(xargs <<<"$output")" "one two one ## main two one v1 ## HEAD (no branch) one v1"
    assert_equal "$(sb show --json 1 | jq -r '.repos[].commit' | xargs)" "$(git -C app rev-parse HEAD) $first $first"
    for case in "nowhere|no branch, tag or commit" "--all|is not a branch" "main~1|is not a branch"; do
        job <<<"{command: x, code: [{repo: app, ref: '${case%|*}'}]}"
        assert_status 2
        assert_contains "$stderr" "${case#*|}"
    done
}

@test "each firing fetches only what is new, with a login that the job never sees, and a retry keeps its commit" {
    serve_git GIT 127.0.0.2 "$KEYED"
    allow "https://$GIT/private/"
    cat >job.yaml <<END
schedule: "@yearly"
code: [{repo: "https://$GIT/private/app.git", ref: main, as: ., history: true, patch: true}]
command: cat a; git status -sb; git describe --abbrev=0; git fsck; echo more >>a; grep -rl made-up-toke[n] . /proc/self/environ; true
END
    sb schedule add --policy tested job.yaml
    assert_equal "$(seen GIT)" ""
    make_due job && sb work --drain
    assert_equal "$(last "status, stdout, stderr" | xargs)" "succeeded|two ## main v1 |"
    commit three
    make_due job && sb work --drain
    assert_equal "$(commit_of 2)" "$(git -C app rev-parse HEAD)"
    assert_contains "$(sb get 2 changes.patch)" $' three\n+more'
    assert_equal "$(seen GIT | awk '$1 == "POST" { print ($4 > 50000 ? "all" : $4 < 1000 ? "little" : $4) }' | xargs)" "all little"

    sb retry 1 && sb work --drain
    assert_equal "$(commit_of 3)" "$(git -C app rev-parse HEAD^)"
    assert_equal "$(seen GIT | wc -l)" 4
    rm "$SANDBATCH_HOME/policies/git.login"
    run -1 grep -r made-up-token "$SANDBATCH_HOME"
}

# bats test_tags=slow
@test "the jobs of one submission get one commit, and a rewritten branch or a damaged cache is fetched again" {
    serve_git GIT 127.0.0.2
    allow "http://$GIT/private"
    job <<<"{command: cat app/a, code: [{repo: 'http://$GIT/public/app.git/'}], matrix: {n: [1, 2, 3]}}"
    assert_equal "$(sql 'SELECT stdout FROM results' | xargs)" "two two two"
    assert_equal "$(seen GIT | cut -d' ' -f1,3 | xargs)" "GET - POST -"

    git -C app reset -q --hard HEAD^ && commit other
    local manifest="{command: cat app/a, code: [{repo: 'http://$GIT/public/app.git/'}]}"
    job <<<"$manifest"
    assert_equal "$output" other
    rm -f "$SANDBATCH_HOME"/cache/repos/*/objects/pack/*
    job <<<"$manifest"
    assert_equal "$output" other

    touch -d '40 days ago' "$SANDBATCH_HOME"/cache/repos/*
    sb gc
    assert_equal "$(find "$SANDBATCH_HOME/cache/repos" -type f)" ""
}

@test "a fetch stays within the policy, and a login goes only to its own URL" {
    serve_git GIT 127.0.0.2 && serve_git OTHER 127.0.0.3 && serve_git BARRED 127.0.0.4
    allow "http://$GIT/moved/"
    fetch() { job <<<"{command: cat app/a, code: [{repo: '$1', ${2-}}]}"; }
    fetch "http://$GIT/moved/$OTHER/public/app.git" "ref: $(git -C app rev-parse HEAD^)"
    assert_equal "$output" one
    assert_contains "$(seen GIT)" "$GIT_LOGIN"
    assert_lacks "$(seen OTHER)" "$GIT_LOGIN"

    refused() { assert_equal "$(last "status, reason_code")" "error|fetch_failed" && assert_contains "$(last reason)" "$1"; }
    fetch "http://$GIT/moved/../private/app.git" && refused "401; check the URL, or give the policy a login"
    fetch "http://$GIT/moved/$BARRED/public/app.git" && refused "not in the policy's fetch.allow"
    fetch "http://$GIT/public/app.git" "ref: nowhere" && refused 'no branch, tag or commit "nowhere"'
    allow "http://$GIT/private" "max_size: 10K"
    fetch "http://$GIT/private/app.git" && refused fetch.max_size
    for case in "http://$BARRED/app.git|fetch.allow" "git@$GIT:app.git|https://" "http://me:secret@$GIT/app.git|fetch.logins"; do
        fetch "${case%|*}"
        assert_status 2
        assert_contains "$stderr" "${case#*|}"
    done
    assert_equal "$(seen BARRED)" ""
}

@test "a commit's credentials are not packed, and a URL that a matrix fills in still needs approval" {
    serve_git GIT 127.0.0.2
    allow "http://$GIT/private"
    cp "$SANDBATCH_HOME/policies/git.login" app/copy && echo '//a.test/:_authToken=secret' >app/.npmrc && commit three
    job <<<"{command: 'cat app/.npmrc; ls app', code: [{repo: 'http://$GIT/private/app.git'}]}"
    assert_equal "$(xargs <<<"$output")" "a empty large link tool"
    assert_equal "$(sql "SELECT source FROM findings WHERE action IN ('left_out', 'redacted')" | xargs)" "app/.npmrc app/copy"

    echo "approval: [fetch]" >>"$SANDBATCH_HOME/policies/tested.yaml"
    echo "{command: x, code: [{repo: '\${{ matrix.url }}'}], matrix: {url: ['http://$GIT/private/app.git']}}" >job.yaml
    sb submit --policy tested job.yaml && sb work --drain
    assert_equal "$(last status) $(commit_of 2)" "held $(git -C app rev-parse HEAD)"
}

# bats test_tags=slow
@test "a repository with SHA-256 ids goes from its URL to a branch" {
    git init -q -b trunk --object-format=sha256 new && printf '\0' >new/binary
    git -C new add . && git -C new commit -qm first && git clone -q --bare new served/private/new.git
    serve_git GIT 127.0.0.2
    allow "http://$GIT/private"
    job <<<"{command: 'cd new; git branch; echo >>binary', code: [{repo: 'http://$GIT/private/new.git', history: true, patch: true}]}"
    assert_equal "$output" "* trunk"
    sb apply 1 --repo new --branch b
    assert_equal "$(git -C new cat-file -s b:binary)" 2
}

# bats test_tags=slow
@test "a token's schedule resolves its ref afresh at each firing" {
    serve_git GIT 127.0.0.2 "$KEYED"
    allow "https://$GIT/private/"
    echo "{schedule: '@yearly', code: [{repo: 'https://$GIT/private/app.git', ref: main}], command: ls}" >job.yaml
    start_remote
    URL=unix:$BATS_TEST_TMPDIR/socket
    SANDBATCH_TOKEN=$(sb token add ann --role submit --policy tested)
    export SANDBATCH_TOKEN
    sb schedule add --server "$URL" job.yaml
    sb schedule run --server "$URL" job
    commit three
    make_due job
    eventually sql_is "SELECT status FROM results WHERE id = 2" succeeded
    assert_equal "$(commit_of 1) $(commit_of 2)" "$(git -C app rev-parse HEAD~ HEAD | xargs)"
}
