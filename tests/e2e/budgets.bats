# The gateway's ledger: what a job may ask of a service, what is recorded of it, and replay.

load helpers
load gateway

TOKEN=open-sesame/4f9a+c1d7

setup_file() { export SITE=$BATS_FILE_TMPDIR; }

setup() {
    common_setup
    serve API 127.0.0.2
    export LLM_KEY=$TOKEN
}

# define SERVICE-KEYS [POLICY-LINE]
define() {
    policy tested "extends: strict
${2-}
services:
  llm: {url: 'http://$API/v1', headers: {Authorization: {env: LLM_KEY, prefix: 'Bearer '}}, $1}"
}

# calling [MANIFEST-LINE...] <PYTHON: writes job.yaml, for a script that has call(), chat() and together().
calling() {
    cat >script.py <<'EOF'
import concurrent.futures, http.client, json, os
def call(path, body=None):
    service = http.client.HTTPConnection(os.environ["SANDBATCH_SERVICE_LLM"].removeprefix("http://"))
    service.request("POST" if body else "GET", path, body and json.dumps(body))
    answer = service.getresponse()
    try:
        return answer.status, answer.read().decode(errors="replace").strip()
    except http.client.IncompleteRead:
        return "cut", ""
def chat(text="hello", path="/chat/completions", **more):
    return call(path, {"model": "gpt", "messages": [{"content": text}], **more})
def together(count, work):
    return sorted(concurrent.futures.ThreadPoolExecutor(count).map(work, range(count)))
EOF
    cat >>script.py
    printf '%s\n' "code: [script.py]" "command: [python3, script.py]" "services: ${SERVICES:-[llm]}" "$@" >job.yaml
}

as_tested() { sb "$1" --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested "${@:2}"; }

requests() { seen API | grep -c '^{'; }

# bats test_tags=slow
@test "the official SDKs are counted, streamed or not, show a refusal without retrying it, and can be replayed" {
    (cd "$ROOT/tests/sdks" &&
        { cmp -s package-lock.json node_modules/.installed || { npm ci && cp package-lock.json node_modules/.installed; }; })
    mkdir lib
    (cd "$ROOT/tests/sdks/node_modules" && find . \( -name '*.js' -o -name '*.cjs' -o -name package.json \) -print0 | tar -c --null -T -) |
        tar -xC lib
    cp "$ROOT/tests/sdks/agent.js" .
    define "allow: [POST /chat/completions, POST /responses, POST /v1/messages, GET /models*], budget: {tokens: 190},
      record: true"
    job <<<"{name: agent, code: [agent.js, lib], command: [node, agent.js], env: {NODE_PATH: lib}, services: [llm],
        limits: {timeout: 3m}}"
    local spent="service llm: the job's budget of 190 tokens is used up" printed=$output
    assert_equal "$output" "$(printf '%s\n' "The stand-in read: hello"{,} 10 response.completed Hello.{,} \
        "1 403 sandbatch refused service llm: DELETE /models/gpt is not in its \`allow\` in the policy" \
        "1 402 sandbatch refused $spent"{,})"
    assert_equal "$(last reason)" "exited with code 1; the gateway refused $spent"
    assert_equal "$(sql "SELECT job_id, attempt, service, method, path, status, model, input_tokens, output_tokens
        FROM service_calls WHERE started_at > '2020' AND duration_ms >= 0 ORDER BY sequence")" \
        "$(printf '1|1|llm|POST|%s\n' "/chat/completions|200|gpt-1|10|20"{,,} "/responses|200|gpt-1|11|21" \
            "/v1/messages|200|claude-1|12|22"{,})"
    assert_equal "$(sql "SELECT request ->> '$.messages[0].content', response ->> '$.usage.total_tokens'
        FROM service_calls WHERE sequence = 1")" "hello|30"
    assert_equal "$(requests)" 6

    unset LLM_KEY
    run --separate-stderr sb retry --replay --diff 1
    assert_equal "$output" "job 2 has the same outputs as job 1"$'\n'"job 2 made the calls that job 1 made"
    assert_equal "$(last stdout)" "$printed"
    assert_equal "$(last reason)" "exited with code 1; the gateway refused $spent"
    assert_equal "$(requests)" 6
    assert_equal "$(sb stats --json | jq -c '[.name, .calls, .input_tokens, .output_tokens]')" '["agent",6,65,125]'
    assert_contains "$(sb report -o -)" '"output_tokens":125'
    assert_equal "$(sb retry --failed --json | jq .parent_id)" 1
}

@test "calls are exact under parallel requests, across a crash, and for a day across jobs and gc" {
    define "budget: {calls: 9}, daily_budget: {calls: 10}"
    SERVICES="{llm: {budget: {calls: 6}}}" calling "retries: {max: 1, backoff: 0}" <<'EOF'
if os.environ["SANDBATCH_JOB_ID"] + os.environ["SANDBATCH_ATTEMPT"] == "11":
    together(2, lambda _: call("/silent"))
answers = together(20, lambda _: call("/hello"))
print([status for status, _ in answers].count(200), json.loads(answers[-1][1])["error"]["message"])
EOF
    as_tested submit job.yaml
    start "$SANDBATCH" work
    both_arrived() { [ "$(requests)" = 2 ]; }
    eventually both_arrived
    crash "$PID"
    sb work --drain
    assert_equal "$(last "attempts, stdout")" "2|4 sandbatch refused service llm: the job's budget of 6 calls is used up"
    assert_equal "$(sql "SELECT count(*), count(request) FROM service_calls")" "6|0"
    run sb retry --replay 1
    assert_contains "$output" 'give the service `record: true`'

    sb gc --keep 0
    assert_equal "$(sql "SELECT count(*) FROM service_calls")" 0
    run --separate-stderr as_tested run job.yaml
    assert_equal "$output" "4 sandbatch refused service llm: the daily_budget of 10 calls is used up until midnight UTC"
    assert_equal "$(requests)" 10

    sed -i 's/calls: 6/calls: 10/' job.yaml
    run as_tested run job.yaml
    assert_contains "$output" 'job.yaml:3:34: policy "tested" gives service llm a budget of at most 9 calls'
}

# bats test_tags=slow
@test "two workers share a day's calls and tokens, and a scope sees only its own calls" {
    local key="headers: {Authorization: {env: LLM_KEY}}" scope table
    policy tested "extends: strict
services:
  llm: {url: 'http://$API/v1', $key, daily_budget: {calls: 12}, record: true}
  metered: {url: 'http://$API/v1', $key, daily_budget: {tokens: 100}}"
    SERVICES="[llm, metered]" calling "limits: {timeout: 3m}" <<'EOF'
call("/events")  # ends once both jobs are here
together(10, lambda _: chat(os.environ["SANDBATCH_JOB_ID"]))
os.environ["SANDBATCH_SERVICE_LLM"] = os.environ["SANDBATCH_SERVICE_METERED"]
together(10, lambda _: chat(max_tokens=20))
EOF
    for scope in one two; do
        as_tested submit --scope "$scope" job.yaml
        start "$SANDBATCH" work -j 1
    done
    eventually sql_is "SELECT count(*) FROM service_calls" 2
    assert_equal "$(sql "SELECT running FROM workers" | xargs)" "1 1"
    curl --silent --noproxy '*' "http://${API:?}/release"
    eventually sql_is "SELECT count(*) FROM results WHERE status = 'succeeded'" 2
    # A call takes 30 tokens, so the fourth is the one that may overshoot.
    assert_equal "$(sql "SELECT service, count(*), sum(charged_tokens) FROM service_calls GROUP BY 1" | xargs)" \
        "llm|12|300 metered|4|120"
    assert_equal "$(requests)" 17

    local all="SELECT job_id, sequence, request, response FROM service_calls"
    assert_equal "$(sb query --json --scope one "$all ORDER BY 2")" "$(sb query --json "$all WHERE job_id = 1 ORDER BY 2")"
    assert_equal "$(sb query --json --scope two "SELECT DISTINCT job_id FROM service_calls")" '{"job_id":2}'
    assert_equal "$(sb query --json --scope three "SELECT count(*) AS calls FROM service_calls")" '{"calls":0}'
    for table in main.service_calls service_call service_day workers; do
        run -2 sb query --scope one "SELECT * FROM $table"
        assert_contains "$output" "no such table"
    done
}

@test "gc keeps the record for a replay that waits, and a replay whose record has gone is refused" {
    define "record: true"
    calling <<<'print(call("/hello")[1])'
    as_tested run job.yaml
    sb retry --replay 1
    sb gc --keep 0
    sb work --drain
    assert_equal "$(last "id, stdout") $(requests)" "2|hello 1"

    sb gc --keep 1
    local command
    for command in "retry 2" "retry --replay 2" "debug --replay 2 -- true"; do
        # shellcheck disable=SC2086
        run sb $command
        assert_contains "$output" "cannot replay job 2: gc has removed job 1"
    done
}

@test "a reply that hides its usage is charged, and parallel calls overshoot by one call at most" {
    define "budget: {tokens: 1000}"
    calling <<'EOF'
print(chat(model="zipped")[0], chat(model="cut", stream=True, max_tokens=300)[0],
      chat(path="/messages", model="cut", stream=True, max_tokens=400)[0], call("/hello")[0])
print(together(12, lambda _: chat(max_tokens=20)[0]).count(200))
EOF
    run --separate-stderr as_tested run job.yaml
    # The request that is cut off has 87 bytes. Then 171 tokens are left, for calls of 30.
    assert_equal "$output" $'200 cut cut 200\n6'
    assert_equal "$(sql "SELECT input_tokens, output_tokens, charged_tokens FROM service_calls WHERE sequence < 5" | xargs)" \
        "10|20|30 ||387 12||412 ||0"
}

@test "each maker's usage is charged, counting and reading again are free, and an unknown format is a finding" {
    define "budget: {tokens: 600000}, usage: {input: stats.in, output: [stats.out, stats.thought]}"
    calling <<'END'
def scripted(reply, path="/scripted", **request):
    call(path, {"reply": reply, **request})
scripted({"usage": {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 5030}})
scripted({"usageMetadata": {"promptTokenCount": 250000, "candidatesTokenCount": 10, "thoughtsTokenCount": 8000}},
         "/models/gemini/scripted")
scripted({"prompt_eval_count": 4, "eval_count": 3}, model="llama")
scripted({"usage": {"input_tokens": 23000, "output_tokens": 1000, "iterations": [
    {"input_tokens": 180000, "output_tokens": 3500}, {"input_tokens": 23000, "output_tokens": 1000}]}})
scripted({"input_tokens": 9}, "/messages/count_tokens")
call("/responses/scripted")
scripted({"stats": {"in": 1, "out": 2, "thought": 3}})
scripted({}, max_tokens=100)
END
    as_tested run job.yaml
    assert_equal "$(sql "SELECT charged_tokens || coalesce(':' || model, '') FROM service_calls WHERE status = 200" | xargs)" \
        "5030 258010:gemini 7:llama 207500 0 0 6 132"
    assert_contains "$(sql "SELECT source, kind, detail FROM findings")" \
        "service llm|estimated_usage|first in call 8: the reply to POST /scripted states its tokens in no known format"
}

@test "each call is priced by its kinds of token, and the job, its hook and stats have the sum" {
    define "prices: {'claude*': {input: 3, cached_input: 0.3, cache_write: 3.75, output: 15}, gpt: {input: 1, output: 2},
      'g*': {input: 100, output: 100}}"
    calling "name: priced" <<'END'
chat(path="/messages", model="claude", stream=True), chat(stream=True), chat(model="other"), call("/hello")
END
    echo "on_finish: 'cat >$PWD/hook.json'" >>"$SANDBATCH_HOME/config.yaml"
    as_tested run job.yaml
    # 2 x 3 + 6 x 0.3 + 4 x 3.75 + 22 x 15 millionths, and then 10 x 1 + 20 x 2.
    local columns="input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, cost_usd"
    assert_equal "$(sql "SELECT $columns FROM service_calls ORDER BY sequence" | xargs)" \
        "12|6|4|22|0.0003528 10|0|0|20|5.0e-05 10|0|0|20| ||||0.0"
    assert_equal "$(last "$columns, cause")" "32|6|4|62|0.0004028|"
    assert_contains "$(sql "SELECT kind, detail FROM findings")" 'unpriced_model|first in call 3: the model "other-1"'
    assert_equal "$({ sb show --json 1 && sb stats --json && cat hook.json; } | jq -c '[.cost_usd, .cached_input_tokens]' | xargs)" \
        "[0.0004028,6] [0.0004028,6] [0.0004028,6]"
    assert_contains "$(sb report -o -)" '"cost_usd":0.0004028'
    assert_equal "$(sql 'SELECT cost_usd FROM runs')" 0.0004028
}

@test "a budget in dollars refuses an unpriced model, makes calls wait, and is the cause of a job that exits with 0" {
    define "prices: {'gpt*': {input: 1000, output: 2000}}, budget: {usd: 0.5}, daily_budget: {usd: 0.2}"
    SERVICES="{llm: {budget: {usd: 0.12}}}" calling <<'END'
print(*chat(model="dear"))
print(together(8, lambda _: chat()[0]).count(200))
END
    run -0 --separate-stderr as_tested run job.yaml
    assert_contains "$output" "the model dear has no price"
    # A call costs $0.05, so the third is the one that may overshoot.
    local reason="exited with code 0; the gateway refused service llm: the job's budget of \$0.12 is used up"
    assert_equal "$(last "status, cause, cost_usd, reason") $(requests)" "succeeded|budget|0.15|$reason 3"
    assert_equal "$(sql 'SELECT cost_usd FROM runs')" 0.15
    assert_contains "$stderr" "$reason"

    as_tested run job.yaml
    assert_equal "$(last "cause, cost_usd")" "budget|0.05"
    assert_contains "$(last reason)" 'the daily_budget of $0.2 is used up'
    sed -i 's/0.12/0.6/' job.yaml
    run as_tested run job.yaml
    assert_contains "$output" 'a budget of at most $0.5; a manifest can only lower it'
}

@test "a run or a batch is charged once, whichever jobs poll it" {
    define "prices: {'*': {input: 1000, output: 2000}}, budget: {usd: 1}, daily_budget: {tokens: 1000}"
    calling <<'END'
def poll(path, id, input, output):
    call(path + "/scripted", {"reply": {"id": id, "usage": {"input_tokens": input, "output_tokens": output}}})
for _ in range(2):
    poll("/threads/t/runs", "run", 5, 7)
poll("/batches", "batch", 10 * int(os.environ["SANDBATCH_JOB_ID"]), 20)
poll("", "run", 1, 1)
END
    as_tested run job.yaml
    as_tested run job.yaml
    assert_equal "$(sql 'SELECT charged_tokens FROM service_calls ORDER BY job_id, sequence' | xargs)" "12 0 30 2 0 0 10 2"
    assert_equal "$(sql 'SELECT input_tokens, output_tokens, cost_usd FROM results' | xargs)" "16|28|0.072 11|1|0.013"
    assert_equal "$(sql 'SELECT sum(tokens) FROM service_day')" 56
}

@test "env and command can name a service's URL, and a matrix's values stay as they are" {
    define "record: true"
    job <<<'{services: [llm], env: {BASE: "${{ services.llm }}/v1"}, matrix: {n: ["${{ services.llm }}"]},
        command: "[ $BASE = ${{services.llm}}/v1 ] && [ $BASE = $SANDBATCH_SERVICE_LLM/v1 ] && echo $MATRIX_N"}'
    assert_equal "$(last stdout)" '${{ services.llm }}'
    job <<<'{env: {BASE: "${{ services.llm }}"}, command: [true]}'
    assert_contains "$stderr" 'job.yaml:1:7: the job has no service "llm"; list it under `services`'
}

@test "a call that waits for budget is an event" {
    define "prices: {gpt: {input: 1, output: 1}}, budget: {usd: 0.001}"
    calling <<<'together(2, lambda _: chat(path="/events")[0])'
    start "$SANDBATCH" run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    eventually sql_is "SELECT detail FROM events WHERE kind = 'gateway_waited'" \
        "service llm: call 2 waits, because the estimates for the calls under way fill the job's budget of \$0.001"
    eventually has_seen API /v1/events
    assert_equal "$(requests)" 1
}

@test "models restricts what a job may ask for, in the body or the path, and in a replay too" {
    define "models: ['gpt*'], record: true"
    calling <<'END'
print(chat()[0], chat(model="dear")[0], chat(model="dear", modelVersion="gpt")[0], chat(Model="dear")[0],
      chat(path="/models/dear:generateContent")[0], call("/scripted", {"reply": {}})[0], call("/hello")[0],
      call("/messages/count_tokens", {"model": "dear", "reply": {}})[0])
END
    run --separate-stderr as_tested run job.yaml
    assert_equal "$output $(requests)" "200 403 403 403 403 403 200 200 3"
    assert_contains "$(events gateway_refused)" 'the model dear is not in its `models`'
    assert_contains "$(sb retry --replay --diff 1)" "job 2 has the same outputs as job 1"
}

@test "an API that refuses stream_options streams under a budget, and other refusals reach the job" {
    define "budget: {tokens: 100000}"
    calling <<<'print(*(chat(model=model, stream=True)[0] for model in ("invalid", "strict", "strict")))'
    run --separate-stderr as_tested run job.yaml
    assert_equal "$output" "422 200 200"
    assert_equal "$(sql "SELECT status, charged_tokens FROM service_calls" | xargs)" "422|0 200|30 200|30"
    # Once the API has taken a request only without the option, it is not offered again.
    assert_equal "$(requests)" 5
}

# bats test_tags=slow
@test "a call waits for its rate, and for a busy store without suspending the time limit" {
    define "rate: 2/700ms, budget: {calls: 100}"
    calling <<'EOF'
print(together(5, lambda _: call("/hello")[0]).count(200))
EOF
    run --separate-stderr as_tested run job.yaml
    assert_equal "$output" 5
    assert_equal "$(sql "SELECT min(b.started_ms - a.started_ms) >= 699 FROM service_call a
        JOIN service_call b ON b.sequence = a.sequence + 2")" 1

    calling "limits: {timeout: 5s}" <<<'[call("/hello") for _ in range(100)]'
    start "$SANDBATCH" run --runtime "$TEST_RUNTIME" --image "$TEST_IMAGE" --policy tested job.yaml
    eventually sql_is "SELECT count(*) > 0 FROM service_calls WHERE job_id = 2" 1
    # The lock is held until the job's gateway has gone, which it does only once the limit has ended the job.
    local gateway
    gateway=$(pgrep --parent "$PID" --full 'sandbatch-gateway$')
    sql "BEGIN IMMEDIATE" ".shell timeout 60 tail --sleep-interval 0.1 --pid $gateway -f /dev/null && touch ended" COMMIT
    test -e ended
    eventually sql_is "SELECT status FROM results WHERE id = 2" timeout
}

@test "a transcript is bounded, guarded and without the credential, and a replay says where it departs" {
    define "record: true" "guardrails: {pii: block}"
    calling <<'EOF'
job = int(os.environ["SANDBATCH_JOB_ID"])
print(call("/echo")[1], chat(model="cut", stream=True)[0], call("/garbage")[0])
print(chat("at night" if job != 2 else "by day")[1].count("at night"))
if job != 3:
    chat("write to ann" + "@example.org")
if job == 4:
    print(call("/hello")[0])
EOF
    run --separate-stderr as_tested run job.yaml
    local first="you sent Bearer ${TOKEN//?/*} cut 502"
    assert_equal "$output" "$first"$'\n1'
    assert_equal "$(sql "SELECT count(*) FROM service_calls WHERE request LIKE '%write to%' AND response LIKE '%write to%'")" 1
    assert_equal "$(sql .dump | grep -cF -e "${TOKEN%/*}" -e cookie-value -e ann@example.org)" 0
    assert_equal "$(sql "SELECT source, action FROM findings WHERE attempt" | xargs)" \
        "service llm request|redacted service llm response|redacted"

    run --separate-stderr sb retry --replay --diff 1
    assert_equal "$(last stdout)" "$first"$'\n1'
    assert_contains "$output" "job 2 first departs from the record at call 4 (llm POST /chat/completions): the request \
differs at \$.messages[0].content: it was \`at night\`, and is now \`by day\`"
    assert_equal "$(sb retry --replay --diff --json 1 | jq -r .departure)" \
        "recorded call 5 (llm POST /chat/completions): the run did not make it"
    run --separate-stderr sb retry --replay --diff 3
    assert_contains "$output" "call 5 (llm POST /chat/completions): a guardrail has redacted the recorded answer"
    assert_equal "$(last stdout)" "$first"$'\n1\n403'
    assert_equal "$(sb debug --replay 1 -- python3 script.py)" "$first"$'\n1'
    assert_equal "$(requests)" 5

    calling <<<'call("/digest", "x" * 2000000), call("/blocks?count=9")'
    as_tested run job.yaml
    assert_equal "$(sql "SELECT length(request) / 1000, length(response), truncated FROM service_calls WHERE job_id = 6" | xargs)" \
        "1048|64|1 0|8388608|1"
    run sb retry --replay 6
    assert_contains "$output" "too large to record whole"

    calling <<<'print(call("/digest", "x" * 2000000))'
    as_tested run job.yaml
    assert_contains "$(sb retry --replay --diff 7)" "job 8 made the calls that job 7 made"
}

# bats test_tags=slow
@test "a replay has the set-up and state that the old run saw, keeps no state, and reaches no host" {
    define "record: true" "network: {allow: ['$API'], private: [127.0.0.2]}"
    calling 'setup: {run: "date +%N >$SANDBATCH_SETUP/built"}' "state: notes" "network: {allow: ['$API']}" "env: {API: '$API'}" <<'EOF'
with open(os.environ["SANDBATCH_STATE"] + "/runs", "a") as runs:
    print(chat(f"run {runs.tell() + 1}")[1].count(f"run {runs.tell() + 1}"), runs.tell(), flush=True)
    runs.write("x")
os.system("curl -s http://$API/hello; cat $SANDBATCH_SETUP/built")
EOF
    as_tested run job.yaml
    local built id expected
    built=$(as_tested run job.yaml | tail -1) id=$(last id)
    sb setup refresh "$(sql "SELECT id FROM setups")"
    [ "$(as_tested run job.yaml | tail -1)" != "$built" ]

    expected=$(printf '%s\n' "1 1" "sandbatch refused $API: a replay calls nobody, and only calls to services are recorded" "$built")
    assert_contains "$(sb retry --replay --diff "$id")" "made the calls that job $id made"
    assert_equal "$(last stdout)" "$expected"
    assert_equal "$(sb debug --replay "$id" -- python3 script.py)" "$expected"
    assert_equal "$(sql "SELECT max(version) FROM states")" 3
    assert_equal "$(requests)" 6
}

@test "a replay answers from the closest request in any order, and passes over what differs every time" {
    define "record: true"
    calling <<'END'
import uuid
job = int(os.environ["SANDBATCH_JOB_ID"])
for animal in ["cat", "dog", "eel"][::1 if job == 1 else -1]:
    text = f"Today's date is day {job}. Describe the {animal} in {job} ms"
    print(animal in chat(text, metadata={"user_id": str(uuid.uuid4())}, trace=[{"id": str(uuid.uuid4())}])[1])
END
    as_tested run job.yaml
    run --separate-stderr sb retry --replay --diff --json 1
    assert_equal "$(jq -c '[.differs, .warnings]' <<<"$output") $(last stdout | xargs)" "[false,[]] True True True"
    assert_contains "$output" 'call 1 (llm POST /chat/completions): the request differs at $.messages[0].content: it was'

    define "record: true, replay_ignore: {text: 'in \\d+ ms'}"
    assert_contains "$(sb retry --replay --diff 1)" 'the request differs at $.trace[0].id: it was'
    define "record: true, replay_ignore: {text: 'in \\d+ ms', fields: ['\$.trace[*].id']}"
    assert_equal "$(sb retry --replay --diff 1)" $'job 4 has the same outputs as job 1\njob 4 made the calls that job 1 made'
    define "replay_ignore: {text: '(open'}"
    run as_tested run job.yaml
    assert_contains "$output" '"(open" is not a regular expression'
}

@test "a replay says when a match is in doubt, and when a folder of the host has changed" {
    local tools
    tools=$(realpath "$BATS_TEST_TMPDIR")/tools
    mkdir -p "$tools/bin" && echo old >"$tools/bin/tool"
    define "record: true" "host_image: {folders: ['$tools']}"
    calling <<<'[chat(text) for text in (["cat", "dog"] if os.environ["SANDBATCH_JOB_ID"] == "1" else ["eel"])]'
    as_tested run job.yaml
    run --separate-stderr sb retry --replay --diff 1
    assert_contains "$stderr" "job 2: first in call 1: the match is in doubt: it got the answer to recorded call 1, and recorded call 2"
    assert_lacks "$stderr" "$tools"
    echo new >"$tools/bin/tool"
    run --separate-stderr sb retry --replay --wait 1
    [ "$TEST_IMAGE" != host ] || assert_contains "$stderr" "job 3: the host folder $tools has changed since job 1 ran"
}

@test "gc keeps the record that debug --replay is using" {
    define "record: true"
    calling <<<'print(chat()[0])'
    as_tested run job.yaml
    start "$SANDBATCH" debug --replay 1 -- sleep 600
    eventually sql_is "SELECT status FROM results WHERE id = 2" running
    sb gc --keep 0
    assert_equal "$(sql "SELECT job_id FROM service_calls")" 1
    stop "$PID"
    sb gc --keep 0
    assert_equal "$(sql "SELECT count(*) FROM service_calls")" 0
}
