#include "tests/unit/support/desk.h"

static struct policy *load(struct desk *desk, const char *name)
{
    struct policy *policy = policy_load(desk->config->home, name, &desk->err);
    assert_ok(policy, &desk->err);
    return policy;
}

static void the_built_in_policies_differ_as_documented(void **state)
{
    OWNED(policy) struct policy *strict = load(*state, "strict");
    OWNED(policy) struct policy *standard = load(*state, "standard");
    OWNED(policy) struct policy *open = load(*state, "open");
    assert_false(strict->executable_workspace || strict->ip_sockets || strict->network_allow.count ||
                 strict->fetch_allow.count || strict->network_full);
    assert_true(strict->max.memory_bytes == 4 * GIB && strict->max.cpu_millis == 4000 && strict->max.pids == 1024 &&
                strict->max.timeout_ms == DAY_MS);
    assert_true(standard->executable_workspace && standard->fetch_allow.count && !standard->network_full);
    assert_true(standard->max.memory_bytes > strict->max.memory_bytes);
    assert_true(open->network_full);
    assert_string_equal(json_text_at(open->guardrails, "secrets"), "flag");
}

static void a_policy_inherits_key_by_key_and_needs_no_files_once_stored(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "../home/policies/profile.json", "\ufeff{\"defaultAction\": \"SCMP_ACT_ERRNO\"}");
    desk_write(desk, "../home/policies/base.yaml",
               "extends: standard\nlimits: {timeout: 10m}\nseccomp: profile.json\n"
               "network: {allow: [example.org]}\nservices: {a: {url: 'https://a.example', headers: {K: {file: key}}}}");
    desk_policy(desk, "extends: base\nmax: {memory: 256M}\nnetwork: {private: 10.2.0.0/16}\nguardrails: {pii: block}\n"
                      "services: {b: {url: 'https://b.example'}}");
    OWNED(policy) struct policy *loaded = load(desk, "own");
    assert_true(remove_tree(desk->config->home, &desk->err));
    OWNED(policy) struct policy *policy = policy_restore(loaded->text, &desk->err);
    assert_string_equal(policy->text, loaded->text);
    assert_string_equal(policy->name, "own");
    assert_int_equal(policy->defaults.timeout_ms, 10 * MINUTE_MS);
    assert_int_equal(policy->defaults.memory_bytes, 256 * MIB);
    assert_true(policy->executable_workspace);
    assert_strings(&policy->fetch_allow, "example.org");
    assert_string_equal(json_text_at(policy->seccomp, "defaultAction"), "SCMP_ACT_ERRNO");
    assert_string_equal(json_text_at(policy->guardrails, "secrets"), "flag");
    assert_int_equal(json_object_size(json_object_get(policy->json, "services")), 2);
    assert_true(ends_with(policy->credential_files.items[0], "/home/policies/key"));
}

static void a_bad_policy_is_refused_with_its_place(void **state)
{
    static const char *const cases[][2] = {
        {"", "own.yaml:1:1: the policy is empty"},
        {"extends: standrad", "own.yaml:1:10: unknown policy \"standrad\"; did you mean \"standard\"?"},
        {"extends: ../config", "unknown policy"},
        {"extends: own", "own.yaml:1:10: extends goes in a circle: own -> own"},
        {"gpus: 1", "own.yaml:1:1: unknown key \"gpus\""},
        {"limits: {memory: 8G}", "own.yaml:1:18: memory: 8G is more than the 4G"},
        {"max: {stdout: 1G}", "own.yaml:1:15: max.stdout: the store keeps at most 100M"},
        {"max: {stderr: 101M}", "own.yaml:1:15: max.stderr: the store keeps at most 100M"},
        {"seccomp: none.json", "own.yaml:1:10: cannot open"},
        {"seccomp: own.yaml", "not valid JSON"},
        {"ca_file: none.pem", "own.yaml:1:10: cannot read"},
        {"guardrails: {rules: own.yaml}", "own.yaml:1:"},
        {"guardrails: {pii: true}", "choose from off, flag, redact, block"},
        {"network: {private: [10.0.0.0/33]}", "own.yaml:1:21: "},
        {"services: {a: {}}", "services.a needs the key \"url\""},
        {"services: {a: {url: 'http://h', headers: {K: {prefix: x}}}}", "K needs one of \"env\" and \"file\""},
        {"services: {a: {url: 'http://h', headers: {Authorization: abc}}}", "Authorization is a credential"},
        {"services: {a-b: {url: 'http://h'}, A_B: {url: 'http://h'}}", "would share $SANDBATCH_SERVICE_A_B"},
        {"snapshots: true\n---\nsnapshots: false", "own.yaml:3:1: this file holds one document only"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        desk_policy(*state, cases[i][0]);
        desk_refuse(*state, "command: x", cases[i][1]);
    }
}

static void a_file_cannot_pass_for_a_built_in_policy(void **state)
{
    desk_write(*state, "../home/policies/strict.yaml", "max: {memory: 1G}");
    desk_refuse(*state, "command: x", "has the name of a built-in policy");
}

static void a_manifest_chooses_only_the_policies_that_it_may(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "../home/policies/mine.yaml", "extends: open");
    desk_accept(desk, "{command: x, policy: mine}");
    desk_refuse(desk, "{command: x, policy: open}",
                "job.yaml:1:22: a manifest may not choose policy \"open\" by itself");
    desk_refuse(desk, "{command: x, policy: mien}", "job.yaml:1:22: unknown policy \"mien\"; did you mean \"mine\"?");

    assert_true(desk_configure(desk, "allowed_policies: [standard]"));
    assert_string_equal(desk_accept(desk, "command: x")->policy->name, "standard");
    desk_refuse(desk, "{command: x, policy: mine}", "may not choose");
    assert_true(desk_configure(desk, "allowed_policies: []"));
    desk_refuse(desk, "command: x", "may not choose");
}

static void the_command_line_pins_policy_runtime_and_image(void **state)
{
    struct desk *desk = *state;
    desk->envelope.policy = "strict";
    desk->envelope.runtime = "runsc";
    const struct job *job = desk_accept(desk, "{command: x, policy: open, runtime: docker}");
    assert_string_equal(job->policy->name, "strict");
    assert_string_equal(job->spec->runtime, "runsc");
    assert_findings(&job->findings, "manifest:pinned manifest:pinned");
    desk_refuse(desk, "{command: x, policy: open, network: full}", "policy \"strict\" does not allow network: full");

    desk_policy(desk, "runtimes: [docker]");
    desk_refuse(desk, "command: x", "policy \"own\" does not list runsc");
    desk->envelope.runtime = "podman";
    desk_refuse(desk, "command: x", "unknown runtime \"podman\"");
    desk->envelope.runtime = NULL;
    desk->envelope.image = "other";
    assert_string_equal(desk_accept(desk, "command: x")->spec->runtime, "docker");
    assert_string_equal(desk->job.spec->image, "other");
}

static void a_manifest_reaches_no_further_than_its_policy(void **state)
{
    struct desk *desk = *state;
    desk_refuse(desk, "{command: x, network: {allow: example.org}}", "policy \"strict\" does not allow the network");
    desk_refuse(desk, "{command: x, inputs: [{url: 'https://example.org/a'}]}",
                "does not allow fetching from example.org");
    desk_refuse(desk, "{command: x, services: [llm]}", "defines no service \"llm\"");

    desk_policy(desk, "network: {allow: ['*.example.org']}\nfetch: {allow: [feeds.example]}");
    desk_accept(desk, "{command: x, network: {allow: a.example.org}, inputs: [{url: 'https://feeds.example/a?b'}]}");
    assert_string_equal(json_text_at(json_array_get(desk->job.spec->inputs, 0), "path"), "in/a");
    desk_refuse(desk, "{command: x, network: {allow: [a.example.org, 'a.example.org:22']}}", "job.yaml:1:47: ");
    desk_refuse(desk, "{command: x, inputs: [{url: 'https://a.example.org/a'}]}", "does not allow fetching");
    desk_refuse(desk, "{command: x, inputs: [{url: 'https://feeds.example/a', sha256: abc}]}", "64 hex digits");
    desk_refuse(desk, "{command: x, network: {allow: a.example.org, forward: {2222: 'a.example.org:22'}}}",
                "is not allowed");

    desk->envelope.policy = "standard";
    desk_refuse(desk, "{command: x, network: {allow: '*'}}", "is every host");
    desk_refuse(desk, "{command: x, network: {full: true}}", "does not allow network: full");
    desk->envelope.policy = "open";
    assert_int_equal(desk_accept(desk, "{command: x, network: full}")->spec->network, NETWORK_FULL);
}

static void approval_follows_what_a_job_asks_for(void **state)
{
    desk_policy(*state, "extends: standard\napproval: [network]\nservices: {llm: {url: 'https://api.example'}}");
    assert_false(desk_accept(*state, "command: x")->spec->needs_approval);
    assert_false(desk_accept(*state, "{command: x, services: llm}")->spec->needs_approval);
    assert_true(desk_accept(*state, "{command: x, network: {allow: example.org}}")->spec->needs_approval);
    assert_true(desk_accept(*state, "{command: x, inputs: [{url: 'https://example.org/a'}]}")->spec->needs_approval);
    desk_policy(*state, "approval: required");
    assert_true(desk_accept(*state, "command: x")->spec->needs_approval);
}

static void the_configuration_is_checked_and_converted(void **state)
{
    struct desk *desk = *state;
    assert_true(desk_configure(desk, "on_finish: cat >> log\nallow_rlimits_only: yes\nretention: {older_than: 30d}"));
    assert_strings(&desk->config->on_finish, "sh|-c|cat >> log");
    assert_true(desk->config->allow_rlimits_only);
    assert_int_equal(json_integer_at(json_object_get(desk->config->json, "retention"), "older_than", 0), 30 * DAY_MS);
    assert_false(desk_configure(desk, "kubernetes:\n  namspace: jobs"));
    assert_contains(desk->err.message, "config.yaml:2:3: unknown key \"namspace\"; did you mean \"namespace\"?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DESK_TEST(the_built_in_policies_differ_as_documented),
        DESK_TEST(a_policy_inherits_key_by_key_and_needs_no_files_once_stored),
        DESK_TEST(a_bad_policy_is_refused_with_its_place),
        DESK_TEST(a_file_cannot_pass_for_a_built_in_policy),
        DESK_TEST(a_manifest_chooses_only_the_policies_that_it_may),
        DESK_TEST(the_command_line_pins_policy_runtime_and_image),
        DESK_TEST(a_manifest_reaches_no_further_than_its_policy),
        DESK_TEST(approval_follows_what_a_job_asks_for),
        DESK_TEST(the_configuration_is_checked_and_converted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
