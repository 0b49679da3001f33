#include "runtimes/backends/kubernetes/controls.h"
#include "runtimes/backends/kubernetes/kubectl.h"
#include "runtimes/backends/kubernetes/pod_spec.h"
#include "runtimes/backends/kubernetes/status.h"
#include "runtimes/channel/cipher.h"
#include "tests/unit/support/desk.h"

#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"

struct bench {
    struct worker_context worker;
    struct profile profile;
    struct sandbox box;
};

static void bench_cleanup(struct bench *bench)
{
    policy_free(bench->profile.policy);
    json_decref(bench->box.enforced);
    strings_cleanup(&bench->box.runtime_env);
}

static void bench_fill(struct bench *bench, struct desk *desk, const char *settings, const char *policy)
{
    OWNED_MEMORY char *config = xasprintf("kubernetes: {%s}", settings);
    assert_ok(desk_configure(desk, config), &desk->err);
    bench->worker = (struct worker_context){.config = desk->config, .store_id = "store1", .owner = "7-abc"};
    bench->profile = (struct profile){
        .image = (char *)"python:3.12",
        .policy = policy_load(desk->config->home, policy, &desk->err),
        .memory_bytes = 512 * MIB,
        .cpu_millis = 1500,
        .mounts = {{"/workspace", .size_bytes = 2 * MIB},
                   {"/tmp", .size_bytes = 1000},
                   {"/dev/shm", .size_bytes = 1000}},
        .mount_count = 3,
        .lifetime_ms = MINUTE_MS,
    };
    bench->profile.mounts[0].executable = bench->profile.policy->executable_workspace;
    bench->box = (struct sandbox){
        .worker = &bench->worker, .profile = &bench->profile, .name = "sb-1", .enforced = json_object()};
}

/* JSON with ' for ". */
static json_t *parse(const char *text)
{
    OWNED_MEMORY char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

/* Follows a path of keys with dots between. An array stands for its first item. */
static json_t *at(json_t *value, const char *path)
{
    OWNED_MEMORY char *copy = xstrdup(path);
    char *rest = NULL;
    for (const char *key = strtok_r(copy, ".", &rest); key; key = strtok_r(NULL, ".", &rest))
        value = json_object_get(json_is_array(value) ? json_array_get(value, 0) : value, key);
    return value;
}

static void assert_at(json_t *value, const char *path, const char *expected_text)
{
    OWNED(json) json_t *expected = parse(expected_text);
    if (!json_equal(at(value, path), expected))
        fail_msg("%s is not %s in %s", path, expected_text, json_compact(value));
}

static void a_pod_is_restricted_and_asks_for_exactly_its_limits(void **state)
{
    struct desk *desk = *state;
    OWNED(bench) struct bench bench = {0};
    bench_fill(&bench, desk, "", "strict");
    OWNED(json) json_t *pod = pod_spec(&bench.box, &desk->err);
    assert_at(pod, "spec.runtimeClassName", "'gvisor'");
    assert_at(pod, "spec.automountServiceAccountToken", "false");
    assert_at(pod, "spec.enableServiceLinks", "false");
    assert_at(pod, "spec.activeDeadlineSeconds", "360");
    assert_at(pod, "spec.securityContext", "{'runAsNonRoot': true, 'seccompProfile': {'type': 'RuntimeDefault'}}");
    assert_at(pod, "spec.containers.image", "'docker.io/library/python:3.12'");
    assert_at(pod, "metadata.labels." LABEL_STORE, "'store1'");
    assert_at(pod, "metadata.labels." LABEL_OWNER, "'7-abc'");
    static const char *const lists[] = {"spec.containers", "spec.initContainers"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        assert_at(at(pod, lists[i]), "securityContext",
                  "{'allowPrivilegeEscalation': false, 'readOnlyRootFilesystem': true, 'capabilities': {'drop': "
                  "['ALL']}, 'runAsUser': 1000, 'runAsGroup': 1000}");
        assert_at(at(pod, lists[i]), "resources.limits", "{'memory': '536870912', 'cpu': '1500m'}");
        assert_at(at(pod, lists[i]), "resources.requests", "{'memory': '536870912', 'cpu': '1500m'}");
    }
    assert_at(json_array_get(at(pod, "spec.volumes"), 2), "emptyDir", "{'medium': 'Memory', 'sizeLimit': '65536'}");
}

static void the_configuration_places_the_pod(void **state)
{
    struct desk *desk = *state;
    OWNED(bench) struct bench bench = {0};
    bench_fill(&bench, desk,
               "runtime_class: none, guest_image: r.example/guest:1, node_selector: {pool: 7}, "
               "tolerations: [{key: batch, operator: Exists}]",
               "strict");
    OWNED(json) json_t *pod = pod_spec(&bench.box, &desk->err);
    assert_null(at(pod, "spec.runtimeClassName"));
    assert_at(pod, "spec.initContainers.image", "'r.example/guest:1'");
    assert_at(pod, "spec.nodeSelector", "{'pool': '7'}");
    assert_at(pod, "spec.tolerations", "[{'key': 'batch', 'operator': 'Exists'}]");
}

static void the_host_image_and_one_outside_the_policy_are_refused(void **state)
{
    struct desk *desk = *state;
    OWNED(bench) struct bench bench = {0};
    bench_fill(&bench, desk, "", "strict");
    bench.profile.image = (char *)"host";
    assert_null(pod_spec(&bench.box, &desk->err));
    assert_contains(desk->err.message, "name an image");
    bench.profile.image = (char *)"r.example/python";
    assert_null(pod_spec(&bench.box, &desk->err));
    assert_contains(desk->err.message, "may not pull");
}

static void admission_may_add_defaults_but_no_sidecar_token_or_other_class(void **state)
{
    static const struct {
        const char *change, *refused;
    } cases[] = {
        {"{'schedulerName': 'default-scheduler', 'hostNetwork': false}", NULL},
        {"{'containers': [{}, {}]}", "containers"},
        {"{'runtimeClassName': 'runc'}", "runtimeClassName"},
        {"{'hostNetwork': true}", "hostNetwork"},
        {"{'automountServiceAccountToken': true}", "automountServiceAccountToken"},
    };
    struct desk *desk = *state;
    OWNED(bench) struct bench bench = {0};
    bench_fill(&bench, desk, "", "strict");
    OWNED(json) json_t *sent = pod_spec(&bench.box, &desk->err);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(json) json_t *admitted = json_deep_copy(sent);
        json_object_update_new(at(admitted, "spec"), parse(cases[i].change));
        assert_int_equal(pod_spec_check_admitted(sent, admitted, &desk->err), !cases[i].refused);
        if (cases[i].refused)
            assert_contains(desk->err.message, cases[i].refused);
    }
    OWNED(json) json_t *admitted = json_deep_copy(sent);
    json_object_set_new(at(admitted, "spec.containers.securityContext"), "procMount", json_string("Default"));
    assert_true(pod_spec_check_admitted(sent, admitted, &desk->err));
    json_array_append_new(at(admitted, "spec.containers.volumeMounts"), parse("{'name': 'token'}"));
    assert_false(pod_spec_check_admitted(sent, admitted, &desk->err));
}

#define JOB(state) "'containerStatuses': [{'name': 'job', 'image': 'i', 'state': {" state "}}]"
#define INSTALL(state) "'initContainerStatuses': [{'name': 'guest', 'state': {" state "}}]"
#define KILLED JOB("'terminated': {'exitCode': 137, 'reason': 'Error'}")
#define DISRUPTED "'conditions': [{'type': 'DisruptionTarget', 'status': 'True', 'message': 'by a drain'}]"

static void each_state_of_a_pod_has_its_verdict(void **state)
{
    (void)state;
    static const struct {
        const char *status;
        bool gone, ended;
        enum reason fault;
        bool transient;
        int oom_kills;
    } cases[] = {
        {"", false, false, REASON_NONE, false, 0},
        {JOB("'running': {}"), false, false, REASON_NONE, false, 0},
        {JOB("'waiting': {'reason': 'PodInitializing'}") "," INSTALL("'terminated': {'exitCode': 0}"), false, false,
         REASON_NONE, false, 0},
        {JOB("'running': {}") "," DISRUPTED, false, false, REASON_NONE, false, 0},
        {KILLED, false, true, REASON_NONE, false, 0},
        {JOB("'terminated': {'exitCode': 137, 'reason': 'OOMKilled'}"), false, true, REASON_NONE, false, 1},
        {INSTALL("'terminated': {'exitCode': 137, 'reason': 'OOMKilled'}"), false, true, REASON_NONE, false, 1},
        {JOB("'terminated': {'exitCode': 0, 'reason': 'OOMKilled'}"), false, true, REASON_RUNTIME_UNREACHABLE, true, 0},
        {JOB("'terminated': {'exitCode': 0}"), false, true, REASON_RUNTIME_UNREACHABLE, true, 0},
        {JOB("'terminated': {'exitCode': 255, 'reason': 'Unknown'}"), false, true, REASON_SANDBOX_REMOVED, true, 0},
        {JOB("'terminated': {'exitCode': 128, 'reason': 'StartError'}"), false, true, REASON_START_FAILED, false, 0},
        {INSTALL("'terminated': {'exitCode': 1}"), false, true, REASON_START_FAILED, false, 0},
        {JOB("'waiting': {'reason': 'ErrImagePull'}"), false, true, REASON_IMAGE_UNAVAILABLE, true, 0},
        {INSTALL("'waiting': {'reason': 'ImagePullBackOff'}"), false, true, REASON_IMAGE_UNAVAILABLE, true, 0},
        {JOB("'waiting': {'reason': 'InvalidImageName'}"), false, true, REASON_IMAGE_UNAVAILABLE, false, 0},
        {KILLED, true, true, REASON_SANDBOX_REMOVED, true, 0},
        {KILLED "," DISRUPTED, true, true, REASON_EVICTED, true, 0},
        {"'phase': 'Failed', 'reason': 'Evicted', 'message': 'The node was low on memory'," KILLED, false, true,
         REASON_EVICTED, true, 0},
        {"'phase': 'Failed', 'reason': 'Evicted', 'message': 'Usage of EmptyDir volume exceeds the limit'", false, true,
         REASON_EVICTED, false, 0},
        {"'phase': 'Failed', 'reason': 'OutOfcpu'", false, true, REASON_UNSCHEDULABLE, true, 0},
        {"'phase': 'Failed', 'reason': 'DeadlineExceeded'", false, true, REASON_SANDBOX_REMOVED, true, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_MEMORY char *text = xasprintf("{'status': {%s}}", cases[i].status);
        OWNED(json) json_t *pod = parse(text);
        struct evidence evidence = {0};
        if (status_judge(pod, cases[i].gone, &evidence) != cases[i].ended || evidence.fault != cases[i].fault ||
            evidence.fault_is_transient != cases[i].transient || evidence.oom_kills != cases[i].oom_kills)
            fail_msg("%s gave \"%s\"", text, evidence.detail);
    }
    assert_false(status_judge(NULL, false, &(struct evidence){0}));
}

static void a_late_pod_is_unschedulable_only_without_a_node(void **state)
{
    (void)state;
    struct evidence evidence = {0};
    OWNED(json)
    json_t *waiting = parse("{'status': {'conditions': [{'type': 'PodScheduled', 'status': 'False', 'message': "
                            "'Insufficient cpu'}]}}");
    status_judge_late(waiting, MINUTE_MS, &evidence);
    assert_true(evidence.fault == REASON_UNSCHEDULABLE && evidence.fault_is_transient);
    assert_contains(evidence.detail, "Insufficient cpu");
    assert_contains(evidence.detail, "node_selector");
    OWNED(json) json_t *placed = parse("{'spec': {'nodeName': 'n1'}}");
    status_judge_late(placed, MINUTE_MS, &evidence);
    assert_true(evidence.fault == REASON_START_FAILED && evidence.fault_is_transient);
}

static void a_long_message_is_cut_between_characters(void **state)
{
    (void)state;
    OWNED(buffer) struct buffer text = {0};
    for (int i = 0; i < 400; i++)
        buffer_add(&text, "\u00e9");
    struct evidence evidence = {0};
    evidence_fault(&evidence, REASON_EVICTED, true, "%s", text.data);
    assert_int_equal(strlen(evidence.detail), sizeof(evidence.detail) - 2);
    assert_true(text_is_valid(evidence.detail, strlen(evidence.detail)));
}

static void only_the_apis_own_word_means_that_a_pod_is_gone(void **state)
{
    (void)state;
    static const struct {
        const char *said;
        enum answer answer;
    } cases[] = {
        {"Error from server (NotFound): pods \"sb-1\" not found\n", ANSWER_NO_POD},
        {"Error from server (NotFound): the server could not find the requested resource", ANSWER_REFUSED},
        {"Error from server (NotFound): namespaces \"sandbatch\" not found", ANSWER_REFUSED},
        {"Error from server (AlreadyExists): pods \"sb-1\" already exists", ANSWER_POD_EXISTS},
        {"Error from server (Forbidden): pods \"sb-1\" is forbidden: exceeded quota: small", ANSWER_OVER_QUOTA},
        {"Error from server (Forbidden): pod rejected: RuntimeClass \"gvisor\" not found", ANSWER_REFUSED},
        {"Error from server (InternalError): failed calling webhook", ANSWER_API_SILENT},
        {"The connection to the server 127.0.0.1:6443 was refused - did you specify the right host or port?",
         ANSWER_API_DOWN},
        {"Unable to connect to the server: EOF", ANSWER_API_SILENT},
        {"", ANSWER_API_SILENT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        if (kubectl_explain(cases[i].said, &err) != cases[i].answer)
            fail_msg("%s", err.message);
        assert_int_equal(err.kind, cases[i].answer == ANSWER_REFUSED ? ERROR_SYSTEM : ERROR_TRANSIENT);
    }
}

static void a_refusal_just_after_an_outage_is_tried_again_whichever_pod_met_the_outage(void **state)
{
    (void)state;
    struct error err = {.kind = ERROR_SYSTEM}, other_pods;
    assert_int_equal(kubectl_allow_for_restart(ANSWER_REFUSED, &err), ANSWER_REFUSED);
    assert_int_equal(kubectl_allow_for_restart(ANSWER_API_SILENT, &other_pods), ANSWER_API_SILENT);
    assert_int_equal(kubectl_allow_for_restart(ANSWER_NO_POD, &err), ANSWER_NO_POD);
    assert_int_equal(kubectl_allow_for_restart(ANSWER_REFUSED, &err), ANSWER_API_DOWN);
    assert_int_equal(err.kind, ERROR_TRANSIENT);
}

/* The guest's answer has | between its fields. */
static bool settle(struct bench *bench, const char *answer, struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    buffer_append(&fields, answer, strlen(answer) + 1);
    for (size_t i = 0; i < fields.size; i++)
        if (fields.data[i] == '|')
            fields.data[i] = '\0';
    json_object_clear(bench->box.enforced);
    return controls_check(&bench->box, &fields, err);
}

static void every_gap_must_be_accepted_by_name_and_stays_out_of_enforced(void **state)
{
    struct desk *desk = *state;
    OWNED(bench) struct bench bench = {0};
    bench_fill(&bench, desk, "runtime_class: none, accept_gaps: [pids]", "strict");
    assert_false(settle(&bench, "gvisor=0", &desk->err));
    assert_contains(desk->err.message, "[disk, network, noexec]");
    assert_ok(settle(&bench, "disk=a|network=b|noexec=c|env=A=1|env=KUBERNETES_PORT=|env=HOSTNAME=h", &desk->err),
              &desk->err);
    assert_null(json_object_get(bench.box.enforced, "pids"));
    assert_false(bench.box.duties.limit_processes);
    assert_at(bench.box.enforced, "network", "'b'");
    assert_strings(&bench.box.runtime_env, "A=1");
}

static void a_class_called_gvisor_must_be_gvisor(void **state)
{
    struct desk *desk = *state;
    OWNED(bench) struct bench bench = {0};
    bench_fill(&bench, desk, "", "standard"); /* which needs no noexec */
    assert_false(settle(&bench, "gvisor=0|disk=a|network=b|pids=c", &desk->err));
    assert_contains(desk->err.message, "did not run the pod in gVisor");
    assert_ok(settle(&bench, "gvisor=1|disk=a|network=b|pids=c", &desk->err), &desk->err);
    assert_at(bench.box.enforced, "kernel", "'gVisor'");
    assert_true(bench.box.duties.limit_processes);
}

static void the_cipher_is_chacha20_however_the_stream_is_cut(void **state)
{
    (void)state;
    static const char key[] = "0000000000000000000000000000000000000000000000000000000000000000";
    OWNED_MEMORY struct cipher *whole = cipher_new(key);
    OWNED_MEMORY struct cipher *cut = cipher_new(key);
    char data[5000] = "";
    whole->apply(whole, data, sizeof(data));
    assert_memory_equal(data, "\x76\xb8\xe0\xad\xa0\xf1\x3d\x90", 8); /* ChaCha20 with a key and nonce of zeros */
    for (size_t done = 0, piece = 1; done < sizeof(data); done += piece, piece += 37)
        cut->apply(cut, data + done, (size_t)min64((int64_t)piece, (int64_t)(sizeof(data) - done)));
    assert_memory_equal(data, (char[sizeof(data)]){0}, sizeof(data));
    assert_null(cipher_new("00"));
    assert_null(cipher_new(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DESK_TEST(a_pod_is_restricted_and_asks_for_exactly_its_limits),
        DESK_TEST(the_configuration_places_the_pod),
        DESK_TEST(the_host_image_and_one_outside_the_policy_are_refused),
        DESK_TEST(admission_may_add_defaults_but_no_sidecar_token_or_other_class),
        cmocka_unit_test(each_state_of_a_pod_has_its_verdict),
        cmocka_unit_test(a_late_pod_is_unschedulable_only_without_a_node),
        cmocka_unit_test(a_long_message_is_cut_between_characters),
        cmocka_unit_test(only_the_apis_own_word_means_that_a_pod_is_gone),
        cmocka_unit_test(a_refusal_just_after_an_outage_is_tried_again_whichever_pod_met_the_outage),
        DESK_TEST(every_gap_must_be_accepted_by_name_and_stays_out_of_enforced),
        DESK_TEST(a_class_called_gvisor_must_be_gvisor),
        cmocka_unit_test(the_cipher_is_chacha20_however_the_stream_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
