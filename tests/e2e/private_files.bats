#!/usr/bin/env bats
# Credentials and homes stay out of every job, whichever policy it runs under.

load helpers

setup() {
    common_setup
    export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@localhost HOME=$BATS_TEST_TMPDIR
    mkdir data
    echo plain >data/a.txt
    echo "the key of another policy" >data/key
    policy other "services: {api: {url: 'https://api.test', headers: {K: {file: $PWD/data/key}}}}"
}

# packed MANIFEST: the names in its pack.
packed() { sb pack --allow-path "$PWD" - -o ../job.tar <<<"$1" && tar tf ../job.tar | grep -v '/$' | xargs; }

# refused MANIFEST WORDS
refused() {
    run -2 packed "$1"
    assert_contains "$output" "$2"
}

@test "no policy's credential is packed, by any name or as a copy, nor that of config.yaml" {
    ln data/key data/hard && ln -s key data/soft && cp data/key data/copy
    printf %s "$(<data/key)" >data/bare && printf '\xef\xbb\xbf%s\r\n' "$(<data/key)" >data/notepad
    echo a:b >data/login && echo short >data/unfinished
    echo "upstream_proxy: {url: 'http://proxy.test:3128', credential: {file: $PWD/data/login}}" >>"$SANDBATCH_HOME/config.yaml"
    policy broken "services: {api: {headers: {K: {file: '$PWD/data/unfinished'}"
    assert_equal "$(packed '{command: x, code: data}')" data/a.txt
    refused '{command: x, inputs: data/copy}' credential
    refused '{command: x, matrix: {row: {rows: data/key}}}' credential
}

@test "no backup or copy of a home is packed or mounted" {
    rm data/key
    sb submit - <<<'{command: x}'
    sb backup data/backup
    cp -r "$SANDBATCH_HOME" data/copy
    cp data/backup/sandbatch.db data
    assert_equal "$(packed '{command: x, code: data}')" data/a.txt
    refused '{command: x, inputs: data/backup/policies/other.yaml}' backup
    rm data/sandbatch.db
    refused '{command: x, inputs: [{path: data, mount: true}]}' backup
    chmod -R o+rX data
    refused '{command: x, inputs: [{path: data/backup/policies, mount: true}]}' backup
}

@test "no policy's credential is mounted, also when it arrives after the submission" {
    mkdir shown
    refused '{command: x, inputs: [{path: data, mount: true}]}' credential
    cp data/key shown
    refused '{command: x, inputs: [{path: shown, mount: true}]}' credential
    rm shown/key
    sb submit --allow-path "$PWD" - <<<'{command: cat in/shown/key, inputs: [{path: shown, mount: true}]}'
    ln data/key shown
    sb work --drain
    assert_contains "$(last "status, reason")" "error|"
    assert_contains "$(last reason)" credential
}

@test "a repository brings neither a credential nor a home, in its files or its history" {
    git init -q data && git -C data add . && git -C data commit -qm first
    git clone -q data clone
    assert_equal "$(packed '{command: x, code: [{repo: data}, {repo: clone}]}' | xargs -n 1 | sort | xargs)" "clone/a.txt data/a.txt"
    git -C clone rm -q key && git -C clone commit -qm second
    refused '{command: x, code: [{repo: clone, history: true}]}' "its history holds $PWD/data/key"
    echo "a newer key, which is in no commit" >data/key
    refused '{command: x, code: [{repo: data, history: true}]}' "its history holds $PWD/data/key"

    packed '{command: x, code: [{repo: clone, history: true}]}'
    sb backup clone/backup
    git -C clone add . && git -C clone commit -qm third && rm -r clone/backup
    refused '{command: x, code: [{repo: clone, history: true}]}' "its history holds sandbatch.db"
}

@test "a commit's copy of a credential is found whatever its line end, and a guardrail that blocks refuses history" {
    git init -q app
    printf 'the key of another policy\r\n' >app/saved
    printf 'the key of another policy' >app/bare
    printf 'the key of another polish\n' >app/other
    printf 'version https://git-lfs.github.com/spec/v1\nsize 9\n' >app/model
    git -C app add . && git -C app commit -qm first
    run -0 --separate-stderr packed '{command: x, code: [{repo: app, ref: HEAD}]}'
    assert_equal "$output" "app/model app/other"
    assert_contains "$(sb check --allow-path "$PWD" - <<<'{command: x, code: [{repo: app, ref: HEAD}]}' 2>&1)" git_lfs
    git -C app rm -q saved bare && git -C app commit -qm second
    refused '{command: x, code: [{repo: app, history: true}]}' "its history holds $PWD/data/key"

    rm data/key
    packed '{command: x, code: [{repo: app, history: true}]}'
    policy blocks 'guardrails: {secrets: block}'
    run -2 sb check --policy blocks --allow-path "$PWD" - <<<'{command: x, code: [{repo: app, history: true}]}'
    assert_contains "$output" "history cannot be scanned"
}

@test "the host image is refused while it would show a credential" {
    policy other "services: {api: {url: 'https://api.test', headers: {K: {file: /usr/lib/os-release}}}}"
    run sb exec --runtime "$TEST_RUNTIME" --image host -- cat /usr/lib/os-release
    assert_contains "$output" "would show jobs the credential in /usr/lib/os-release"
    assert_equal "$(last status)" error
}
