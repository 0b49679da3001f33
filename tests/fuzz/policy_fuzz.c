/* Any bytes as a policy and as config.yaml: either a refusal, or a policy that survives storing. */
#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/policy/config.h"
#include "jobs/policy/policy.h"
#include "jobs/yaml/writer.h"

static char home[] = "/tmp/sandbatch-fuzz-XXXXXX";

static void remove_home(void)
{
    struct error err;
    remove_tree(home, &err);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    if (!mkdtemp(home) || atexit(remove_home) != 0)
        abort();
    return 0;
}

static bool write_policy(const uint8_t *data, size_t size, struct error *err)
{
    OWNED_MEMORY char *folder = path_join(home, "policies");
    OWNED_MEMORY char *path = path_join(folder, "own.yaml");
    return make_folders(folder, 0700, err) && file_write(path, data, size, 0600, err);
}

/* A policy may name any of the operator's files, and the fuzzer must stay in its own folder. */
static bool names_another_folder(const json_t *settings)
{
    OWNED(json)
    json_t *files =
        json_pack("[O?, O?, O?]", json_object_get(settings, "seccomp"), json_object_get(settings, "ca_file"),
                  json_object_get(json_object_get(settings, "guardrails"), "rules"));
    OWNED_MEMORY char *text = json_compact(files);
    return strchr(text, '/') != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    OWNED(documents) struct documents *file = documents_parse("fuzz", (const char *)data, size, &err);
    if (!file || !file->count)
        return 0;
    json_decref(schema_read(&config_shape, file->roots[0], "the configuration", &err));
    OWNED(json) json_t *settings = schema_read(&policy_shape, file->roots[0], "a policy", &err);
    if (!settings || names_another_folder(settings))
        return 0;
    if (!write_policy(data, size, &err))
        abort();
    OWNED(policy) struct policy *policy = policy_load(home, "own", &err);
    if (!policy)
        return 0;

    OWNED(policy) struct policy *restored = policy_restore(policy->text, &err);
    if (!restored || !same_text(restored->text, policy->text) || !policy->runtimes.count ||
        policy->defaults.memory_bytes > policy->max.memory_bytes)
        abort();
    OWNED(json) json_t *shown = schema_present(&policy_shape, policy->json);
    OWNED(buffer) struct buffer text = {0};
    yaml_append(&text, shown);
    return 0;
}
