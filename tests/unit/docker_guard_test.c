/* The guard's judgement of calls and bodies. No daemon is involved. */
#include "runtimes/docker_guard/calls.h"
#include "tests/unit/support/unit.h"

static char usr[] = "/usr";
static const struct guard_settings settings = {
    .name = "tested", .default_runtime = "runc", .mounts = {(char *[]){usr, NULL}, 1}};

static void a_needed_call_is_rebuilt(void **state)
{
    (void)state;
    static const struct {
        const char *method, *target, *rebuilt;
    } rows[] = {
        {"HEAD", "/_ping", "/_ping"},
        {"POST", "/v1.41/containers/create?name=sb-1", "/v1.41/containers/create?name=sb%2D1"},
        {"POST", "/v1.41/containers/a/kill?signal=9;x=1", "/v1.41/containers/a/kill?signal=9%3Bx%3D1"},
        {"GET", "/v1.41/images/a:1/json", "/v1.41/images/sandbatch-guard/tested/a:1/json"},
        {"DELETE", "/volumes/a", "/volumes/sandbatch-guard_tested_a"},
        {"GET", "/events", "/events?filters=%7B%22label%22%3A%7B%22sandbatch%2Eguard%3Dtested%22%3Atrue%7D%7D"},
        {"POST", "/images/create?fromSrc=-&repo=a", "/images/create?fromSrc=%2D&repo=sandbatch%2Dguard%2Ftested%2Fa"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        OWNED(allowed_call) struct allowed_call allowed = {0};
        assert_ok(guard_judge(&settings, rows[i].method, rows[i].target, &allowed, &err), &err);
        OWNED_MEMORY char *rebuilt = xasprintf("%s%s%s", allowed.before, allowed.name, allowed.after);
        assert_string_equal(rebuilt, rows[i].rebuilt);
    }
}

static void any_other_call_is_refused(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"POST", "/containers/a/exec"},
        {"POST", "/containers/a/update"},
        {"POST", "/containers/a/rename?name=b"},
        {"GET", "/containers/a/archive?path=/"},
        {"GET", "/containers/a/export"},
        {"POST", "/containers/prune"},
        {"POST", "/volumes/prune"},
        {"POST", "/build"},
        {"POST", "/commit"},
        {"POST", "/images/load"},
        {"POST", "/plugins/pull"},
        {"POST", "/networks/create"},
        {"POST", "/swarm/init"},
        {"POST", "/grpc"},
        {"POST", "/volumes/create"},
        {"GET", "/images/a/get"},
        {"DELETE", "/images/a@sha256:00"},
        {"POST", "/images/a/tag"},
        {"POST", "/v1.23/containers/a/start"},
        {"GET", "/v1.410/info"},
        {"GET", "/v1.41/v1.41/info"},
        {"GET", "//info"},
        {"GET", "/info/"},
        {"GET", "/INFO"},
        {"GET", "http://docker/info"},
        {"GET", "/containers/a/../b/json"},
        {"GET", "/containers/a%2Fexport%3F/json"},
        {"GET", "/containers/../json"},
        {"GET", "/images/../containers/a/json"},
        {"GET", "/images/%2e%2e/containers/a/json"},
        {"DELETE", "/containers/a?link=1"},
        {"POST", "/containers/a/start?checkpoint-dir=/x"},
        {"POST", "/containers/create?name=a&name=b"},
        {"POST", "/containers/create?name=%00"},
        {"POST", "/containers/create?%6eame=a"},
        {"GET", "/containers/json?filters=[]"},
        {"GET", "/containers/json?filters={\"label\":[]}"},
        {"POST", "/images/create?fromImage=registry.test/other"},
        {"POST", "/images/create?fromSrc=http://a.test/&repo=sandbatch-a"},
        {"POST", "/images/create?fromSrc=-&repo=../postgres"},
        {"POST", "/images/create?fromSrc=-&repo=sandbatch-a&fromImage=b"},
        {"POST", "/images/create?fromSrc=-&repo=sandbatch-a&changes=x"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        OWNED(allowed_call) struct allowed_call allowed = {0};
        if (guard_judge(&settings, rows[i][0], rows[i][1], &allowed, &err))
            fail_msg("passed %s %s", rows[i][0], rows[i][1]);
        assert_int_equal(err.kind, ERROR_INVALID);
    }
}

/* Takes JSON written with single quotes. */
static json_t *judge(const struct guard_settings *with, const char *quoted, struct strings *volumes, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    for (const char *c = quoted; *c; c++)
        buffer_append(&text, *c == '\'' ? "\"" : c, 1);
    return guard_container_body(with, &text, volumes, err);
}

#define HOST(fields) "{'Image': 'a', 'HostConfig': {'NetworkMode': 'none', " fields "}}"

static void a_sandbox_gets_the_label_and_names_its_volumes(void **state)
{
    (void)state;
    struct error err;
    OWNED(strings) struct strings volumes = {0};
    const char *text =
        "{'Image': 'a:1', 'Labels': {'sandbatch.guard': 'forged'}, 'HostConfig': {'NetworkMode': 'none', 'Mounts': ["
        "{'Type': 'bind', 'Source': '/usr', 'ReadOnly': true}, {'Type': 'volume', 'Source': 'v'}]}}";
    OWNED(json) json_t *body = judge(&settings, text, &volumes, &err);
    assert_ok(body, &err);
    assert_string_equal(json_text_at(json_object_get(body, "Labels"), GUARD_LABEL), "tested");
    OWNED_MEMORY char *names = strings_join(&volumes, " ");
    assert_string_equal(names, "sandbatch-guard_tested_v");
    assert_string_equal(json_text_at(body, "Image"), "sandbatch-guard/tested/a:1");
}

static void a_container_that_asks_for_more_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {HOST("'Privileged': true"), "Privileged"},
        {HOST("'privileged': true"), "privileged is not known"},
        {HOST("'Privileged': false, 'Privileged': true"), "duplicate"},
        {HOST("'Privilege\\u0064': true"), "Privileged"},
        {HOST("'Device\\u017f': [{}]"), "not known"},
        {HOST("'Tomorrow': null"), "Tomorrow is not known"},
        {HOST("'CapAdd': ['SYS_ADMIN']"), "CapAdd"},
        {HOST("'CapAdd': 'SYS_ADMIN'"), "CapAdd"},
        {HOST("'Capabilities': []"), "Capabilities"},
        {HOST("'Devices': [{}]"), "Devices"},
        {HOST("'DeviceCgroupRules': ['a *:* rwm']"), "DeviceCgroupRules"},
        {HOST("'DeviceRequests': [{}]"), "DeviceRequests"},
        {HOST("'PidMode': 'host'"), "PidMode"},
        {HOST("'IpcMode': 'container:a'"), "IpcMode"},
        {HOST("'UTSMode': 'host'"), "UTSMode"},
        {HOST("'UsernsMode': 'host'"), "UsernsMode"},
        {HOST("'CgroupnsMode': 'host'"), "CgroupnsMode"},
        {HOST("'CgroupParent': '/'"), "CgroupParent"},
        {HOST("'MaskedPaths': []"), "MaskedPaths"},
        {HOST("'ReadonlyPaths': []"), "ReadonlyPaths"},
        {HOST("'SecurityOpt': ['seccomp=unconfined']"), "SecurityOpt"},
        {HOST("'SecurityOpt': ['no-new-privileges:false']"), "SecurityOpt"},
        {HOST("'Sysctls': {'a': '1'}"), "Sysctls"},
        {HOST("'VolumesFrom': ['a']"), "VolumesFrom"},
        {HOST("'Runtime': 'other'"), "--oci-runtime"},
        {HOST("'LogConfig': {'Type': 'syslog'}"), "LogConfig.Type"},
        {HOST("'RestartPolicy': {'Name': 'always'}"), "RestartPolicy.Name"},
        {HOST("'Tmpfs': {'/a': 'rw,rbind'}"), "rbind"},
        {HOST("'Binds': ['/srv:/a:ro']"), "Binds"},
        {HOST("'Mounts': [{'Type': 'bind', 'Source': '/usr/link', 'ReadOnly': true}]"), "--allow-mount"},
        {HOST("'Mounts': [{'Type': 'volume', 'Source': '../a'}]"), "plain name"},
        {"{'Image': 'a/../../b', 'HostConfig': {'NetworkMode': 'none'}}", "Image"},
        {HOST("'Mounts': [{'Type': 'bind', 'Source': '/srv', 'ReadOnly': true}]"), "--allow-mount"},
        {HOST("'Mounts': [{'Type': 'bind', 'Source': '/usr'}]"), "read-only"},
        {HOST("'Mounts': [{'Type': 'bind', 'BindOptions': {'Propagation': 'shared'}}]"), "Propagation"},
        {HOST("'Mounts': [{'Type': 'volume', 'Source': 'a', 'VolumeOptions': {'DriverConfig': {}}}]"), "DriverConfig"},
        {"{'HostConfig': {'NetworkMode': 'host'}}", "NetworkMode"},
        {"{'Image': 'a'}", "NetworkMode"},
        {"{'Privileged': true}", "Privileged is not known"},
        {"{'hostconfig': {}}", "hostconfig is not known"},
        {"{'NetworkingConfig': {'EndpointsConfig': {'host': {}}}}", "host is not known"},
        {HOST("'Memory': 1") " {}", "JSON"},
        {"[]", "must be an object"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        OWNED(strings) struct strings volumes = {0};
        if (judge(&settings, rows[i][0], &volumes, &err))
            fail_msg("passed %s", rows[i][0]);
        assert_contains(err.message, rows[i][1]);
    }
}

static void the_operator_can_insist_on_a_runtime(void **state)
{
    (void)state;
    const struct guard_settings gvisor = {.name = "tested", .oci_runtime = "runsc", .default_runtime = "runc"};
    struct error err;
    OWNED(strings) struct strings volumes = {0};
    OWNED(json) json_t *body = judge(&gvisor, HOST("'Runtime': ''"), &volumes, &err);
    assert_ok(body, &err);
    assert_string_equal(json_text_at(json_object_get(body, "HostConfig"), "Runtime"), "runsc");
    assert_null(judge(&gvisor, HOST("'Runtime': 'runc'"), &volumes, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_needed_call_is_rebuilt),
        cmocka_unit_test(any_other_call_is_refused),
        cmocka_unit_test(a_sandbox_gets_the_label_and_names_its_volumes),
        cmocka_unit_test(a_container_that_asks_for_more_is_refused_by_name),
        cmocka_unit_test(the_operator_can_insist_on_a_runtime),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
