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
    eventually sql_is "SELECT count(*) FROM outbox WHERE owner IS NOT NULL" 1
    crash "$PID"
    stop "$locker"
    sb work --drain
    assert_equal "$(find to/big -mindepth 1 -printf '%P\n' | sort | xargs)" "1 1/a 1/b latest"
    cmp to/big/latest/b <(head -c 200000 /dev/zero)
    assert_equal "$(sql "SELECT kind FROM events WHERE kind LIKE 'deliver%'" | uniq | xargs)" "delivery_failed delivered"
}

# submit_report TEXT [EXIT]: queues a job called report, whose artifact holds the text.
submit_report() { printf 'name: report\ncommand: echo %s >out/a; exit %s\n' "$1" "${2:-0}" | sb submit --deliver to -; }

@test "a hook hears of a success only once its files are there, and of a failure at once and again" {
    echo "on_finish: jq -c '[.id, .deliveries[0].delivered, .deliveries[0].path, .deliveries[0].error != null]' >>$PWD/heard" \
        >"$SANDBATCH_HOME/config.yaml"
    submit_report new
    submit_report broken 1
    # shellcheck disable=SC2016
    unshare --mount sh -c 'mount -t tmpfs -o size=4k small to && echo full >to/filler && "$SANDBATCH" work --drain'
    assert_equal "$(cat heard)" "[2,false,\"$PWD/to/report/2\",true]"
    assert_equal "$(sb health --json | jq -r .cause | grep -v disk_nearly_full)" delivery_stuck
    rm heard
    sb gc --keep 0
    sb work --drain
    assert_equal "$(sort heard | xargs)" "[1,true,$PWD/to/report/1,false] [2,true,$PWD/to/report/2,false]"
    assert_equal "$(sql "SELECT count(*) FROM outbox")" 0
}

@test "a delivery waits while its disk is not mounted, also for a later submission" {
    mkdir disk to
    echo '{name: report, command: echo new >out/a}' >job.yaml
    # shellcheck disable=SC2016
    mounted() { unshare --mount sh -c 'mount --bind disk to && exec "$SANDBATCH" "$@"' - "$@"; }
    mounted submit --deliver to job.yaml
    mounted submit --deliver to/below job.yaml
    run -0 sb work --drain
    assert_contains "$output" "nothing is mounted at $PWD/to"
    run -3 sb run --deliver to/below job.yaml
    assert_equal "$(find to -mindepth 1)" ""
    mounted work --drain
    assert_equal "$(cat disk/report/1/a disk/below/report/{2,3}/a | xargs)" "new new new"

    rmdir to && mkdir to # the disk is gone for good
    sb run --deliver to job.yaml
    assert_equal "$(delivered)" "report/4/a=new report/latest>4"
}

@test "a slow hook holds up no other job's delivery or hook" {
    echo "on_finish: id=\$(jq .id); touch $PWD/called.\$id; flock -s $PWD/gate true" >"$SANDBATCH_HOME/config.yaml"
    start flock --no-fork gate sh -c 'touch locked; exec sleep 600'
    local locker=$PID
    eventually test -e locked
    worker
    submit_report one
    eventually test -e called.1
    submit_report two
    eventually test -e called.2
    assert_equal "$(delivered)" "report/1/a=one report/2/a=two report/latest>2"
    assert_equal "$(sql "SELECT count(*), sum(failures) FROM outbox")" "2|0"
    stop "$locker"
    eventually sql_is "SELECT count(*) FROM outbox" 0
}

@test "names that differ get folders that differ" {
    policy gate "{extends: strict, approval: required}"
    printf -- '---\n{name: "%s", command: date}\n' a/b a%2Fb a%252Fb .x %2Ex 100% | sb submit --policy gate --deliver to -
    sb cancel --all
    sb work --drain
    assert_equal "$(find to -mindepth 2 -printf '%f %P\n' | sort | cut -c3- | xargs)" \
        "a%2Fb/1 a%252Fb/2 a%25252Fb/3 %2Ex/4 %252Ex/5 100%/6"
}

@test "deliveries go on from a restored backup, whose ids the lost store had used" {
    sb ls
    sb backup copy
    for text in lost1 lost2 lost3; do submit_report $text; done
    sb work --drain
    export SANDBATCH_HOME=$PWD/copy
    submit_report one
    submit_report two 1
    submit_report three 1
    sb work --drain -j 1
    assert_equal "$(delivered)" "report/1.old-1/a=lost1 report/1/a=one report/2.old-1/a=lost2 report/2/a=two \
report/3.old-1/a=lost3 report/3/a=three report/latest>1"
    assert_equal "$(sql "SELECT count(*) FROM outbox")" 0
}
