#include "batch/doctor/survey.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/process.h"
#include "runtimes/backends/docker/daemon.h"
#include "runtimes/backends/runsc/program.h"

struct search {
    const struct envelope *envelope;
    const struct policy *policy;
    struct subjects *found;
    struct checks *checks;
};

static char *label_of(const char *runtime, const char *oci_runtime)
{
    return oci_runtime ? xasprintf("%s/%s", runtime, oci_runtime) : xstrdup(runtime);
}

static void add(struct search *search, const char *runtime, const char *oci_runtime)
{
    *APPEND(search->found->items, search->found->count) =
        (struct subject){label_of(runtime, oci_runtime), runtime, xstrdup(oci_runtime)};
}

static bool find_runsc(struct search *search, struct error *err)
{
    OWNED_MEMORY char *program = runsc_find(err);
    if (program)
        add(search, "runsc", NULL);
    return program;
}

static bool has_no_network(const json_t *registered)
{
    OWNED(strings) struct strings flags = {0};
    json_to_strings(json_object_get(registered, "runtimeArgs"), &flags);
    OWNED_MEMORY char *line = strings_join(&flags, "=");
    return strstr(line, "-network=none");
}

/* A runtime that lacks the flag is not tried unasked, as a start that fails for that can leave gVisor's processes. */
static void find_gvisor_in_docker(struct search *search, const struct daemon *daemon)
{
    const char *name;
    json_t *registered;
    json_object_foreach (json_object_get(daemon->info, "Runtimes"), name, registered) {
        const char *path = json_text_at(registered, "path");
        bool chosen = same_text(name, daemon->runtime);
        if (!path || !strstr(basename(path), "runsc") || (search->policy->oci_runtime && !chosen))
            continue;
        OWNED_MEMORY char *label = label_of("docker", name);
        if (!has_no_network(registered))
            checks_add_message(search->checks, label, "settings", GRADE_WARNING,
                               "without --network=none, it cannot start a job on a new kernel; add \"runtimeArgs\": "
                               "[\"--network=none\"] to that runtime in daemon.json, and reload Docker");
        else if (!chosen)
            add(search, "docker", name);
    }
}

static bool find_docker(struct search *search, struct error *err)
{
    const struct config *config = search->envelope->config;
    /* The operator may just have changed it. */
    OWNED(daemon) struct daemon remembered = {.folder = daemon_folder(config)};
    daemon_forget(&remembered);
    OWNED(daemon) struct daemon daemon = {0};
    if (!daemon_learn(config, search->policy->oci_runtime, &daemon, err))
        return false;
    add(search, "docker", search->policy->oci_runtime);
    find_gvisor_in_docker(search, &daemon);
    return true;
}

/* Having kubectl is no wish to have pods made in whatever cluster it points at. */
static bool find_kubernetes(struct search *search, struct error *err)
{
    const struct envelope *envelope = search->envelope;
    bool configured = json_object_get(envelope->config->json, "kubernetes");
    if (!envelope->image || !(envelope->runtime || configured))
        return error_set(err, "a cluster is examined only when asked; run `sandbatch doctor --runtime kubernetes "
                              "--image IMAGE`");
    add(search, "kubernetes", NULL);
    return true;
}

static const struct {
    const char *runtime;
    bool (*find)(struct search *search, struct error *err);
} finders[] = {{"runsc", find_runsc}, {"docker", find_docker}, {"kubernetes", find_kubernetes}};

void survey(const struct envelope *envelope, const struct policy *policy, struct subjects *out, struct checks *checks)
{
    struct search search = {envelope, policy, out, checks};
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        const char *runtime = finders[i].runtime;
        bool wanted =
            envelope->runtime ? same_text(envelope->runtime, runtime) : strings_contain(&policy->runtimes, runtime);
        struct error err;
        if (wanted && !finders[i].find(&search, &err))
            checks_add_message(checks, runtime, "start", GRADE_MISSING, err.message);
    }
}

void subjects_cleanup(struct subjects *subjects)
{
    for (size_t i = 0; i < subjects->count; i++) {
        free(subjects->items[i].label);
        free(subjects->items[i].oci_runtime);
    }
    free(subjects->items);
}
