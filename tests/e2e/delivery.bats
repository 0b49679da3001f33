#!/usr/bin/env bats
# --deliver, from each command that takes it.

load helpers
load queue

# delivered: every file and link below ./to, with what it holds or points to.
delivered() { (cd to && find . -type l -printf '%P>%l\n' -o -type f -printf '%P=' -exec cat {} \; | LC_ALL=C sort | xargs -d '\n'); }

@test "run delivers before it exits and before the hook, and latest is the newest success" {
    echo "on_finish: jq -r .id | xargs -I ID test -d $PWD/to/report/ID && echo seen >>$PWD/heard" >"$SANDBATCH_HOME/config.yaml"
    printf -- '---\n{name: report, key: k%s, priority: %s, command: "mkdir out/d; echo %s >out/d/a; exit %s"}\n' \
        1 0 one 0 2 1 two 0 3 0 three 1 >job.yaml
    run -1 sb run -j 1 --deliver to job.yaml
    assert_equal "$(start_order) $(sql "SELECT job_id FROM attempt ORDER BY rowid LIMIT 1")" "report report report 2"
    assert_equal "$(delivered)" "report/1/d/a=one report/2/d/a=two report/3/d/a=three report/latest>2"
    assert_equal "$(xargs <heard)" "seen seen seen"

    # A known key is delivered too: again where it is, without harm, and never over files that are not its own.
    echo other >to/report/3/d/a
    rm -r to/report/1
    run -3 sb run --deliver to job.yaml
    assert_contains "$output" "3 is there already"
    assert_equal "$(delivered)" "report/1/d/a=one report/2/d/a=two report/3/d/a=other report/latest>2"
    echo three >to/report/3/d/a
    touch to/report/3/d/extra
    run -3 sb run --deliver to job.yaml
    assert_contains "$output" "3 is there already"
    rm to/report/3/d/extra
    run -1 sb run --deliver to job.yaml

    run -2 sb submit --deliver heard job.yaml
    assert_contains "$output" "name a folder"
    run -2 sb submit --deliver '' job.yaml
    run -2 queue <<<"{command: date, deliver: to}"
}

@test "wait does not return before the delivery, and says when there can be none" {
    printf 'name: report\ncommand: echo new >out/a\n' | sb submit --deliver to -
    mv to away
    sb work --drain
    run -3 sb wait 1
    assert_contains "$output" "mount it, or make the folder again"
    mv away to
    sb wait 1
    assert_equal "$(delivered)" "report/1/a=new report/latest>1"
}

@test "no name and no link leads a delivery out of its folder" {
    policy gate "{extends: strict, approval: required}" # so that nothing need run
    local long
    long=$(printf 'é/%.0s' {1..85})
    printf -- '---\n{name: "%s", command: date}\n' .. ../up "$PWD/root" "$long" link | sb submit --policy gate --deliver to -
    mkdir outside
    ln -s ../outside to/link
    sb cancel --all
    run -0 sb work --drain
    assert_contains "$output" '"link" is a link or a file'
    assert_equal "$(find . -mindepth 1 -not -path './to/*' | sort | xargs)" "./outside ./to"
    assert_equal "$(find to -mindepth 2 -printf '%d:%f\n' | sort | xargs)" "2:1 2:2 2:3 2:4"
    test -d to/%2E./1 -a -d to/%2E.%2Fup/2
}

@test "a delivery outlasts a folder that is away, gc, a full disk and a crash in mid-copy" {
    printf 'name: big\ncommand: echo small >out/a; head -c 200000 /dev/zero >out/b\nschedule: {cron: "@yearly"}\n' >job.yaml
    sb schedule add job.yaml --deliver to
    make_due big
    rmdir to
    run -0 sb work --drain
    assert_contains "$output" "mount it, or make the folder again"
    test ! -e to
    sb gc --keep 0
    assert_equal "$(last status)" succeeded

    mkdir to
    # shellcheck disable=SC2016
    run -0 unshare --mount sh -c 'mount -t tmpfs -o size=64k small to && "$SANDBATCH" work --drain && find to -mindepth 2'
    assert_contains "$output" "No space left"
    assert_lacks "$output" $'\nto/'

    # The worker is killed while it holds the entry, and half a copy lies about.
    mkdir -p to/big/.partial
    echo half >to/big/.partial/stale
    start flock --no-fork to/big sh -c 'touch locked; exec sleep 600'
    local locker=$PID
    eventually test -e locked
    worker
    eventually sql_is "SELECT count(*) FROM outbox WHERE owner > ''" 1
    crash "$PID"
    stop "$locker"
    sb work --drain
    assert_equal "$(find to/big -mindepth 1 -printf '%P\n' | sort | xargs)" "1 1/a 1/b latest"
    cmp to/big/latest/b <(head -c 200000 /dev/zero)
    assert_equal "$(sql "SELECT kind FROM events WHERE kind LIKE 'deliver%'" | uniq | xargs)" "delivery_failed delivered"
}
