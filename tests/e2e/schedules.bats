#!/usr/bin/env bats
# Schedules from the command line to a real sandbox. tests/unit/scheduler_test.c has the cases that need a clock.

load helpers
load queue

# yearly COMMAND [SETTINGS]: writes job.yaml with a schedule that only make_due brings about.
yearly() { printf 'command: %s\nschedule: {cron: "@yearly"%s}\n' "$1" "${2:+, $2}" >job.yaml; }

@test "next prints UTC first, and runs 02:30 right after the gap" {
    printf 'command: date\nschedule: {cron: "30 2 * * *", timezone: Europe/Amsterdam}\n' >job.yaml
    run -0 sb schedule next job.yaml --from 2027-03-27T00:00:00Z --count 3
    assert_equal "$output" "2027-03-27T01:30:00Z  2027-03-27T02:30:00+01:00
2027-03-28T01:00:00Z  2027-03-28T03:00:00+02:00
2027-03-29T00:30:00Z  2027-03-29T02:30:00+02:00"
    sb schedule add job.yaml
    assert_equal "$(sb schedule next job --from 2027-03-28 -n 1 --json | jq -r .at)" 2027-03-28T01:00:00.000Z
}

@test "next finds a schedule whose name has a dot, or is a folder's too" {
    yearly date
    mkdir report
    for name in report report.v2; do
        sb schedule add job.yaml --name "$name"
        assert_equal "$(sb schedule next "$name" --from 2027-03-28 -n 1)" 2028-01-01T00:00:00Z
    done
    run -2 sb schedule next missing.yaml
    assert_contains "$output" "cannot read the manifest"
}

# bats test_tags=slow
@test "next agrees with Python's zoneinfo around each change of the clocks" {
    /usr/bin/python3 "$BATS_TEST_DIRNAME/schedules_zoneinfo.py" "$SANDBATCH"
}

@test "schedules are added, listed, paused, resumed and removed" {
    yearly date
    run -0 --separate-stderr sb schedule add job.yaml
    assert_equal "$output" job
    sb schedule add ./job.yaml
    sb schedule add job.yaml --name other
    assert_equal "$(sb schedule ls --json | jq -r '[.name, .manifest, .cron, .timezone, .paused] | join(" ")')" \
        "job $PWD/job.yaml @yearly UTC false
other $PWD/job.yaml @yearly UTC false"
    sb schedule pause job
    assert_equal "$(sql "SELECT paused, next_at FROM schedules WHERE name = 'job'")" "1|"
    sb schedule resume job
    assert_equal "$(sql "SELECT paused, next_at > datetime('now') FROM schedules WHERE name = 'job'")" "0|1"
    run -2 sb schedule rm job typo
    assert_contains "$output" 'no schedule "typo"'
    sb schedule rm job
    assert_equal "$(sql "SELECT name FROM schedules")" other
}

@test "add refuses a manifest that a firing could not read again" {
    yearly date
    mkfifo pipe.yaml
    for path in - /dev/stdin /dev/fd/0 pipe.yaml; do
        run -2 sb schedule add "$path" <job.yaml
        assert_contains "$output" "needs a file"
    done
    assert_equal "$(sb schedule ls --json)" ""
}

@test "add says when a renamed job would now run twice" {
    yearly date
    run -0 sb schedule add job.yaml
    [[ $output != *"this file too"* ]]
    echo 'name: renamed' >>job.yaml
    run -0 sb schedule add job.yaml
    assert_contains "$output" 'the schedule "job" runs this file too'
}

@test "add refuses what could never fire, and says why" {
    echo 'command: date' >job.yaml
    run -2 sb schedule add job.yaml
    assert_contains "$output" "has no schedule"
    printf 'command: date\nschedule: {cron: "0 0 30 2 *"}\n' >job.yaml
    run -2 sb schedule add job.yaml
    assert_contains "$output" "job.yaml:2:"
    assert_contains "$output" "never fires"
    yearly date "timezone: Mars/Olympus"
    run -2 sb schedule add job.yaml
    assert_contains "$output" "unknown time zone"
    yearly date
    run -2 sb schedule add - <job.yaml
    assert_contains "$output" "needs a file"
    sb schedule add job.yaml
    mkdir other && cp job.yaml other
    run -2 sb schedule add other/job.yaml
    assert_contains "$output" "already runs $PWD/job.yaml"
}

@test "work --drain fires what is due in an empty environment, silently, and reads the inputs afresh" {
    printf 'command: cat in/note.txt\ninputs: [../note.txt]\nschedule: {cron: "@yearly", timezone: Asia/Tokyo}\n' >job.yaml
    echo old >../note.txt
    sb schedule add job.yaml --allow-path ../note.txt --policy standard --scope team
    echo new >../note.txt
    make_due job
    cd /
    run -0 env -i "$SANDBATCH" work --drain --home "$SANDBATCH_HOME" </dev/null
    assert_equal "$output" ""
    sb work --drain
    assert_equal "$(sql "SELECT status, stdout, schedule, policy, scope, scheduled_for IS NOT NULL FROM results")" \
        "succeeded|new
|job|standard|team|1"
}

@test "a manifest that has become invalid is an error row, and the schedule lives on" {
    yearly date
    sb schedule add job.yaml
    echo 'limts: {}' >>job.yaml
    make_due job
    sb work --drain
    assert_equal "$(last "status, reason_code, schedule")" "error|invalid_manifest|job"
    assert_contains "$(last reason)" 'job.yaml:3:1: unknown key "limts"'
    yearly date
    make_due job
    sb work --drain
    assert_equal "$(last status)" succeeded
}

@test "a lasting worker wakes by itself for a firing, which happens once among three workers" {
    yearly date
    sb schedule add job.yaml
    sql "UPDATE schedule SET next_ms = $(date +%s%3N) + 2000"
    worker && worker && worker
    until_status 1 succeeded
    assert_equal "$(sql "SELECT count(*), min(submitted_at >= scheduled_for) FROM results")" "1|1"
}

@test "run does not fire schedules" {
    yearly date
    sb schedule add job.yaml
    make_due job
    sb run job.yaml
    assert_equal "$(sql "SELECT count(*), count(schedule) FROM results")" "1|0"
}

@test "a firing beside a running job is skipped, queued or replaces it" {
    yearly "echo up; sleep 600"
    sb schedule add job.yaml
    worker -j 2
    make_due job
    until_printed 1 up

    make_due job
    until_status 2 skipped
    assert_contains "$(last reason)" "job 1"

    yearly date "overlap: queue"
    make_due job
    eventually sql_is "SELECT reason_code FROM results WHERE id = 3" waiting_for_overlap

    yearly date "overlap: replace"
    make_due job
    until_status 4 succeeded
    assert_equal "$(sql "SELECT status, reason_code FROM results WHERE id IN (1, 3)")" "cancelled|replaced
cancelled|replaced"
    assert_equal "$(peak_concurrency)" 1
}

@test "a schedule covers every job of its file" {
    printf '%s\n' 'name: first' 'command: echo hi >out/a' 'schedule: {cron: "@yearly"}' --- \
        'name: second' 'inputs: [{from: first}]' 'command: cat in/first/a' >job.yaml
    sb schedule add job.yaml
    make_due first
    sb work --drain
    assert_equal "$(last "name, schedule, stdout")" "second|first|hi"
}

@test "work --drain catches up on all of a long downtime" {
    printf 'command: date\npolicy: gate\nschedule: {cron: "* * * * *", catch_up: all}\n' >job.yaml
    policy gate "{extends: strict, approval: required}" # so that none of them has to run
    sb schedule add job.yaml
    sql "UPDATE schedule SET next_ms = next_ms - 150 * 60000"
    sb work --drain
    assert_equal "$(sql "SELECT count(*) >= 150, count(*) = count(DISTINCT scheduled_for), max(status) FROM results")" \
        "1|1|held"
}
