#!/usr/bin/env bats
# The HTML report, as Chromium builds it.

load helpers

# render [FLAG...]: leaves the page's data in data.json, and the elements that its script made in dom.html.
render() {
    sb report -o report.html "$@"
    sed -n 's|^<script id="data" type="application/json">\(.*\)</script>$|\1|p' report.html >data.json
    local flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --enable-logging=stderr "--user-data-dir=$PWD/browser")
    ((EUID != 0)) || flags+=(--no-sandbox)
    chromium "${flags[@]}" --dump-dom "file://$PWD/report.html" >whole.html 2>browser.log 3>&-
    # A script's error, or a breach of the page's policy.
    assert_equal "$(grep CONSOLE browser.log)" ""
    sed '/^<script id="data"/,$d' whole.html >dom.html
}

shows() { grep -qF -- "$1" dom.html || fail "the page lacks [$1]"; }

@test "what a job wrote stays text, and only real raster images are shown" {
    job <<'YAML'
name: "<marquee>name"
labels: {note: "<marquee>label"}
script: |
  import base64, json, sys
  text = "</script><marquee>out<script>document.title='changed'</script><!-- {{script}} \u202e"
  print(text)
  print(text, file=sys.stderr)
  open("out/result.json", "w").write(json.dumps({"a": text}))
  open("out/a.png", "w").write('<svg xmlns="http://www.w3.org/2000/svg" onload="document.title=1"/>')
  open('out/" onload="x <marquee>.txt', "wb").write(base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw=="))
  open("out/large.gif", "wb").write(b"GIF89a" + bytes(2 << 20))
  sys.exit(1)
YAML
    assert_status 1
    render
    shows '&lt;/script&gt;&lt;marquee&gt;out&lt;script&gt;'
    shows '{{script}} \u202e'
    shows '<strong>&lt;marquee&gt;name</strong>'
    shows '<title>sandbatch report</title>'
    shows 'no room for this image'
    assert_equal "$(grep -o '<script' whole.html | wc -l)" 2
    assert_equal "$(grep -o '<img src="data:[a-z/+]*' dom.html)" '<img src="data:image/gif'
    # An alt text is a quoted attribute; nothing else may hold the tag.
    assert_lacks "$(sed 's/alt="[^"]*"//g' dom.html)" '<marquee'
}

@test "a failure shows its reason, attempts, findings and gateway decisions" {
    policy tested $'extends: standard\nguardrails: {pii: flag}'
    job <<'YAML'
network: {allow: [allowed.invalid]}
retries: {max: 1, backoff: 10ms}
script: |
  import urllib.request
  print("write to ada.lovelace@analytical-engine.co.uk")
  urllib.request.urlopen("http://refused.invalid/")
YAML
    assert_status 1
    render
    local text
    for text in '(exit_code)' 'HTTP Error 403' '<h3>Attempts</h3>' '>pii</td>' '>refused</span>' \
        'job 1, attempt 2: failed'; do shows "$text"; done
}

@test "a name, a label or a time chooses the jobs" {
    printf '{name: %s, command: "true", labels: {team: %s}}\n---\n' one red two blue | head -n 3 | sb submit -
    chosen() { sb report -o - "$@" | sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' | jq -c '[.stats[].name]'; }
    assert_equal "$(chosen --since 1h)" '["one","two"]'
    assert_equal "$(chosen --name 'o*')" '["one"]'
    assert_equal "$(chosen --label team=blue)" '["two"]'
    render --until 1h
    shows 'No jobs match'
}

# bats test_tags=slow
@test "100,000 jobs give a small page that counts them all, keeps a rare failure and says what it left out" {
    sb ls
    sql <"$ROOT/tests/e2e/report_many.sql"
    render
    (($(stat -c %s report.html) < 2000000))
    assert_equal "$(jq -c '[.jobs, ([.load[].attempts] | add), (.failures | length)]' data.json)" '[100000,100000,200]'
    shows 'the one rare failure'
    shows 'Showing 200 of 2,703'
    shows 'Left out: 99,500'
}

@test "a missing or unwritable output is an error that says so" {
    run -2 sb report
    assert_contains "$output" '-o FILE.html'
    run -3 sb report -o nowhere/report.html
    assert_contains "$output" nowhere/report.html
}

# bats test_tags=slow
@test "a traced job's programs and files are shown, as text" {
    run -1 sb_exec --trace -- sh -c 'echo >"out/<marquee>"; /bin/false'
    render
    shows '<h3>Trace</h3>'
    shows '<code>/workspace/out/&lt;marquee&gt;</code>'
    shows '<code>/bin/false</code>'
    shows '<span class="status bad">exit 1</span>'
}
