#!/usr/bin/env bats
# `code: [{repo: PATH}]`, and the notice of what packing left out or changed.

load helpers

setup() {
    common_setup
    export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@localhost HOME=$BATS_TEST_TMPDIR
}

# repository FOLDER: one with a commit.
repository() {
    git init -q -b main "$1"
    echo one >"$1/a.txt"
    git -C "$1" add . && git -C "$1" commit -qm first
}

# packed MANIFEST [FLAG...]: the names in its pack.
packed() {
    echo "$1" >job.yaml
    sb pack "${@:2}" job.yaml -o job.tar && tar tf job.tar | grep -v '/$' | sed 's/pack-[0-9a-f]*/pack/' | xargs
}

@test "a repository arrives as git sees it, with a clean status and nothing of the host's" {
    repository ../library
    repository .
    git -c protocol.file.allow=always submodule -q add ../library library
    printf '*.log\njob.yaml\n*.patch\n' >.gitignore
    printf '#!/bin/sh\n' >tool && chmod +x tool
    ln -s a.txt near && ln -s nowhere dangling && ln -s "$BATS_TEST_TMPDIR/secret" far
    git add . && git commit -qm second && git tag -am release v1
    echo two >>a.txt && git diff >fix.patch && git stash -q
    echo hidden | tee ../secret .env >ignored.log
    git remote add origin https://user:password@example.invalid/x.git
    echo '* filter=planted diff=planted' >.git/info/attributes
    for key in core.{fsmonitor,pager,sshCommand,alternateRefsCommand} filter.planted.{clean,smudge,process} diff.planted.textconv; do
        git config "$key" "touch $BATS_TEST_TMPDIR/ran #"
        git -C library config "$key" "touch $BATS_TEST_TMPDIR/ran #"
    done
    printf '#!/bin/sh\ntouch %s/ran\n' "$BATS_TEST_TMPDIR" | install /dev/stdin .git/hooks/post-index-change
    before=$(find .git -type f -exec sha256sum {} +)

    job <<'END'
code: [{repo: ., history: true}]
inputs: [fix.patch]
language: sh
script: |
  set -e
  git status --porcelain; git fsck --no-dangling; git remote; git stash list
  git log --format=%s; git describe; git -C library log --format=%s
  LC_ALL=C ls -A . .git/ | xargs
  stat -c %a tool; readlink near dangling; cat far 2>/dev/null || echo unreadable
  git apply in/fix.patch; git commit -qam third; cat near; ln -s ../far out/far
  ! grep -r -e password -e planted .git
END
    assert_status 0
    assert_contains "$(xargs <<<"$output")" "second first v1 first .: .git .gitignore .gitmodules"
    assert_equal "$(head -1 <<<"$output")" second
    assert_contains "$(xargs <<<"$output")" "a.txt dangling far in library near out tool .git/: HEAD config index info objects packed-refs refs 755 a.txt nowhere unreadable one two"
    assert_contains "$stderr" "left out .env"
    assert_equal "$(sql 'SELECT count(*) FROM artifacts')" 0
    [ ! -e ../ran ]
    assert_equal "$(find .git -type f -exec sha256sum {} +)" "$before"
    assert_equal "$(sb check --json job.yaml | jq -r .pack_sha256)" "$(last pack_sha256)"
}

@test "neither a link nor a .git leads a pack outside" {
    repository ../private
    repository project
    mkdir project/sub && echo 1 >project/sub/a.txt && git -C project add sub
    rm -r project/sub && ln -s ../../private project/sub && echo new >project/new
    assert_equal "$(packed '{command: x, code: [{repo: project, as: p}]}')" "p/a.txt p/new p/sub"
    run packed '{command: x, code: [{repo: project}, project/sub/a.txt]}' --allow-path ../private
    assert_contains "$output" "two things would be at /workspace/project/sub"

    mkdir pointer && echo 'gitdir: ../../private/.git' >pointer/.git
    git clone -q --shared ../private borrower
    git init -q linked && rm -r linked/.git/objects && ln -s ../../../private/.git/objects linked/.git/objects
    git init -q guessing && git -C guessing config core.excludesFile ../../private/.git/HEAD
    for name in pointer borrower linked guessing; do
        run packed "{command: x, code: [{repo: $name, history: true}]}"
        assert_status 2
        assert_contains "$output" "private/.git"
        assert_contains "$output" "--allow-path"
    done
    echo hidden | tee guessing/hidden >guessing/rules && git -C guessing config core.excludesFile rules
    assert_equal "$(packed '{command: x, code: [{repo: guessing, as: g}]}')" g/rules
    run packed '{command: x, code: [{repo: project/.., history: true}]}'
    assert_contains "$output" "not the top of a git work tree"

    # A plain folder that has a worktrees/ is no main repository, so what else it holds stays outside.
    local posing=$BATS_TEST_TMPDIR/worktrees/job/posing
    git init -q "$posing" && mkdir "$posing/inner"
    echo ../../../.. >"$posing/.git/commondir" && echo . >"$posing/.git/gitdir"
    echo "gitdir: $BATS_TEST_TMPDIR/private/.git" >"$posing/inner/.git"
    echo '{command: x, code: [{repo: posing, history: true}]}' >"$posing.yaml"
    run sb check "$posing.yaml"
    assert_status 2
    assert_contains "$output" "--allow-path"

    git -C ../private worktree add -q --detach "$PWD/tree"
    git -C ../private commit -q --allow-empty -m second
    git clone -q --depth 1 "file://$PWD/../private" shallow
    git -C shallow update-index --split-index
    packed '{command: x, code: [{repo: tree, history: true}, {repo: shallow, history: true}]}'
    mkdir unpacked && tar xf job.tar -C unpacked --no-same-owner
    assert_equal "$(for name in tree shallow; do git -C unpacked/$name status --short && git -C unpacked/$name log --format=%s; done | xargs)" "first second"
}

@test "run, submit and sandbox put say in one line what they left out or changed" {
    mkdir data && echo 1 | tee data/a data/.b >data/.c
    printf '\033[1m\a\n' >log.txt
    echo '{command: "true", inputs: [log.txt, data], matrix: {n: [1, 2]}}' >two.yaml
    run --separate-stderr sb submit two.yaml
    assert_equal "$stderr" 'sandbatch: changed in/log.txt (terminal_escape, control_character); left out data/.b (hidden), data/.c (hidden); `type: binary` keeps an input exact, and the findings say more'
    job --quiet <two.yaml
    assert_equal "$stderr" ""

    id=$(sb sandbox open)
    run --separate-stderr sb sandbox put "$id" data
    sb sandbox close "$id"
    assert_contains "$stderr" "left out data/.b"
}
