#!/usr/bin/env bats
# `patch: true`, which gives what a job changed in its repository.

load helpers

setup() {
    common_setup
    export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@localhost HOME=$BATS_TEST_TMPDIR
    git init -q -b main app
    (
        cd app && mkdir folder turns-link
        echo one | tee same edited gone gains-x turns-folder folder/a turns-link/a caf$'\xc3\xa9' >kept.log
        printf 'a\r\nb\r\n' >crlf && printf '\0\1\2' >binary && ln -s same link
        printf '*.log\nbuild/\n' >.gitignore && echo '* text=auto ident' >.gitattributes
        git add -f . 2>/dev/null && git commit -qm first
    )
}

# describe FOLDER: each file's type, execute bit, name and content.
describe() {
    (cd "$1" && find . -name .git -prune -o -type l -printf 'link %p %l\n' -o -type f -perm -100 -printf 'x %p\n' | sort &&
        find . -name .git -prune -o -type f -exec sha256sum {} + | sort)
}

@test "the patch is exact, leaves out what git ignores, and needs no .git" {
    cat >edit.sh <<'END'
rm -rf .git gone turns-folder turns-link link
echo two >edited; echo two >>kept.log; echo two >>café; chmod +x gains-x
printf 'a\r\nc\r\nno end' >crlf; printf '\0\3' >binary; printf '\351\033[1m\n' >latin; : >empty
mkdir turns-folder; echo in >turns-folder/a; ln -s folder turns-link; ln -s /nowhere link
for name in ':(top)odd' '*' 'a "b\' "$(printf 'new\nline\377')" ' git~1'; do echo odd >"$name"; done
printf '*.tmp\n!wanted.log\n' >folder/.gitignore; echo yes >folder/wanted.log
END
    job <<'END'
code: [{repo: app, as: ., history: true, patch: true}]
inputs: [edit.sh]
state: notes
language: sh
script: |
  . in/edit.sh
  mkdir -p build/deep; touch build/deep/a new.log folder/a.tmp in/new ~/new $SANDBATCH_STATE/new; mkfifo pipe
  echo forged >out/changes.patch; echo >>in/edit.sh; chmod 0 edited folder
END
    assert_status 0
    cp -a app expected && (cd expected && sh ../edit.sh)
    cp -a app patched && rm -rf patched/.git && sb get 1 changes.patch >got.patch
    (cd patched && git -c core.protectNTFS=false apply --whitespace=nowarn ../got.patch)
    assert_equal "$(describe patched)" "$(describe expected)"
    assert_equal "$(sb show --json 1 | jq -c '.changed_files[] | select(.path | test("^(binary|gone|edited|empty|same)$")) | [.[]]' | xargs)" \
        "[binary,modified,null,null] [edited,modified,1,1] [empty,added,0,0] [gone,deleted,0,1]"
    run sb show 1
    assert_contains "$output" "Changed files"
    assert_contains "$output" "$(git -C app rev-parse HEAD)"
}

@test "the patch is there after a commit and a failure, after a time-out, and when it is empty" {
    job <<'END'
code: [{repo: app, history: true, patch: true}]
matrix: {end: ["echo two >edited; git commit -qm x edited; exit 3", "touch ../beside edited"]}
command: cd app; eval "$MATRIX_END"
END
    job <<<'{code: [{repo: app, patch: true}], command: "echo two >app/edited; sleep 60", limits: {timeout: 2s}}'
    assert_equal "$(sql "SELECT status, size > 0 FROM results JOIN artifacts ON job_id = id ORDER BY id" | xargs)" "failed|1 succeeded|0 timeout|1"
    assert_equal "$(sb get 1 changes.patch)" "$(sb get 3 changes.patch)"
    assert_contains "$(sb get 3 changes.patch)" "diff --git a/edited b/edited"
}

@test "a guardrail flags a patch or rejects its job, and never rewrites it" {
    local manifest='{code: [{repo: app, patch: true}], command: "printf \"$START%s%s\\\\n\" AKIA QYLPMN5HHHFPZAM2 >app/new", env: {START: %s}}'
    policy tested "guardrails: {secrets: redact}"
    job <<<"${manifest/START: %s/START: key=}"
    assert_status 0
    assert_contains "$(sb get 1 changes.patch)" +key=AKIA"QYLPMN5HHHFPZAM2"
    assert_equal "$(sql "SELECT source, action FROM findings WHERE kind = 'secrets'")" "out/changes.patch|flagged"

    policy tested "guardrails: {secrets: block}"
    for start in key= "'\\000 '"; do
        job <<<"${manifest/START: %s/START: $start}"
        assert_equal "$(last "status, (SELECT count(*) FROM artifacts WHERE job_id = id)")" "rejected|0"
    done
}

@test "a patch that is too large fails its job, and only one repository can have one" {
    job <<<'{code: [{repo: app, patch: true}], command: "head -c 3000000 /dev/zero >app/big; echo 1 >out/a", limits: {artifacts: 1M}}'
    assert_equal "$(last "status, reason_code, (SELECT path FROM artifacts)")" "failed|patch_failed|a"
    assert_contains "$(last reason)" limits.artifacts
    job <<<'{code: [{repo: app, patch: true}, {repo: app, as: b, patch: true}], command: x}'
    assert_status 2
    assert_contains "$stderr" "only one repo"
}

@test "apply makes one commit on the job's base, and runs and touches nothing else" {
    git init -q --bare -b main bare.git && git -C app push -q ../bare.git main
    local base && base=$(git -C app rev-parse HEAD)
    job <<'END'
code: [{repo: bare.git, as: ., patch: true}]
command: printf 'two \r\n$Id:x$\r\n' >edited; printf '\0\3' >binary; chmod +x gains-x; rm gone; ln -sf edited link
END
    git -C app commit -q --allow-empty -m later && echo dirty >app/same
    for hook in reference-transaction post-index-change pre-commit post-commit pre-applypatch; do
        printf '#!/bin/sh\ntouch %s/ran\n' "$BATS_TEST_TMPDIR" | install /dev/stdin app/.git/hooks/$hook
    done
    echo '* filter=planted' >app/.git/info/attributes
    for key in core.fsmonitor filter.planted.{clean,smudge} gpg.program; do
        git -C app config "$key" "touch $BATS_TEST_TMPDIR/ran #"
    done
    git -C app config commit.gpgSign true
    local before && before=$(describe app && sha256sum app/.git/{index,HEAD,refs/heads/main})

    run -0 sb apply 1 --repo app --branch agent/1
    [ ! -e ../ran ]
    assert_equal "$(describe app && sha256sum app/.git/{index,HEAD,refs/heads/main})" "$before"
    assert_equal "$(git -C app rev-list --parents -1 agent/1)" "$output $base"
    assert_equal "$(git -C app diff-tree -r --name-status "$base" agent/1 | xargs)" "M binary M edited M gains-x D gone M link"
    assert_equal "$(git -C app cat-file blob agent/1:edited | od -c)" "$(printf 'two \r\n$Id:x$\r\n' | od -c)"
    assert_equal "$(git -C app log -1 --format=%cs agent/1)" "$(last 'date(finished_at)')"
    assert_equal "$(sb apply 1 --repo app --branch agent/1)" "$output"
    assert_equal "$(sb apply 1 --repo bare.git --branch b --json | jq -r .commit)" "$output"
    git -C bare.git fsck --strict

    git -C app push -q ../bare.git main:later && git clone -q --depth 1 -b later "file://$PWD/bare.git" shallow
    job <<<'{code: [{repo: bare.git, ref: later, patch: true}], command: echo >bare/new}'
    sb apply 2 --repo shallow --branch b && git -C shallow fsck

    git init -q unrelated
    for case in "app main|already has a branch" "app a..b|not a name" "app agent|cannot" "unrelated b|git fetch" "nowhere b|no folder"; do
        read -r folder branch <<<"${case%|*}"
        run -2 sb apply 1 --repo "$folder" --branch "$branch"
        assert_contains "$output" "${case#*|}"
    done
}

@test "apply removes its own abandoned folders from TMPDIR, and nothing else there" {
    job <<<'{code: [{repo: app, patch: true}], command: echo two >app/edited}'
    mkdir -p temporary/{git-notes,upload-photos,sandbatch-scratch-0dead0}
    touch -d yesterday temporary/*
    TMPDIR=$PWD/temporary "$SANDBATCH" apply 1 --repo app --branch b
    assert_equal "$(cd temporary && echo *)" "git-notes upload-photos"
}

@test "apply refuses paths that run code elsewhere unless they are named, and a job with no changes" {
    job <<'END'
code: [{repo: app, ref: main, as: ., patch: true}]
matrix: {edit: ["mkdir -p .GitHub/workflows; touch .GitHub/workflows/a.yml folder/.gitmodules fine; ln -s folder .circleci", "true", "touch git~1"]}
command: eval "$MATRIX_EDIT"
END
    run -2 sb apply 1 --repo app --branch b
    assert_contains "$output" "changes .GitHub/workflows/a.yml, .circleci, folder/.gitmodules, which"
    run -2 sb apply 1 --repo app --branch b --allow .GitHub/ --allow .circleci --allow fold
    assert_contains "$output" "changes folder/.gitmodules, which"
    run -2 sb apply 2 --repo app --branch b
    assert_contains "$output" "changed nothing"
    run -2 sb apply 3 --repo app --branch b --allow git~1
    assert_contains "$output" "unsafe to check out"
    assert_equal "$(git -C app branch --list b)" ""
    sb apply 1 --repo app --branch b --allow .GitHub/ --allow .circleci --allow folder/.gitmodules -m Mine
    assert_equal "$(git -C app log -1 --format=%s b)" Mine
}

# bats test_tags=slow
@test "a job that runs as root in a workdir of its own has its patch too" {
    policy tested $'extends: standard\nroot: true'
    job <<<'{user: root, workdir: /app, code: [{repo: app, as: ., patch: true}], command: "echo >new; chown 7 new folder; chmod 0 new folder"}'
    assert_status 0
    assert_equal "$(sb show --json 1 | jq -r '.changed_files[].path')" new
}

# bats test_tags=slow
@test "a sandbox that is slow to stop at the time-out still gives its patch" {
    job <<<'{code: [{repo: app, patch: true}], command: "echo >app/new; kill -STOP 1; sleep 6; kill -CONT 1; sleep 600", limits: {timeout: 2s}}'
    assert_equal "$(last status) $(sb show --json 1 | jq -r '.changed_files[].path')" "timeout new"
}

@test "the image's own files in the workdir stay out of the patch, unless the job changes them" {
    load images
    policy tested $'extends: standard\nroot: true'
    tiny_root tiny
    mkdir -p tiny/app/{cache,private}
    echo '*' >tiny/app/cache/.gitignore
    echo image | tee tiny/app/{built,replaced,same} >tiny/app/private/file
    chmod 700 tiny/app/private
    sb image import tiny tiny >/dev/null
    for user in "" "user: root,"; do
        job --image tiny <<<"{$user workdir: /app, code: [{repo: app, as: ., patch: true}],
            command: 'cat built; echo >new; echo >cache/new; echo job >replaced; true'}"
        assert_status 0
        assert_equal "$(sb show --json "$(last id)" | jq -r '.changed_files[].path' | xargs)" "new${user:+ replaced}"
    done
}
