#include "batch/doctor/survey.h"

#include <stdlib.h>

#include "batch/doctor/host.h"
#include "runtimes/sandbox/backend.h"

struct search {
    struct survey survey; /* first, so that `add` can get from it to the rest */
    const char *runtime;
    struct subjects *found;
    struct checks *checks;
};

static void add(const struct survey *survey, const char *oci_runtime, const char *problem)
{
    const struct search *search = (const struct search *)survey;
    OWNED_MEMORY char *label =
        oci_runtime ? xasprintf("%s/%s", search->runtime, oci_runtime) : xstrdup(search->runtime);
    if (problem)
        checks_add_message(search->checks, label, "settings", GRADE_WARNING, problem);
    else
        *APPEND(search->found->items, search->found->count) =
            (struct subject){TAKE(label), search->runtime, xstrdup(oci_runtime)};
}

void survey(const struct envelope *envelope, const struct policy *policy, struct subjects *out, struct checks *checks)
{
    for (const struct backend *const *backend = backends; *backend; backend++) {
        const char *runtime = (*backend)->name;
        bool named = same_text(envelope->runtime, runtime);
        bool wanted = envelope->runtime ? named : strings_contain(&policy->runtimes, runtime);
        const struct search search = {{envelope->config, policy, named, envelope->image, add}, runtime, out, checks};
        struct error err;
        if (wanted && !(*backend)->survey(&search.survey, &err))
            checks_add_message(checks, runtime, "start", GRADE_MISSING, err.message);
    }
    if (out->count)
        host_examine(envelope->config, checks);
}

void subjects_cleanup(struct subjects *subjects)
{
    for (size_t i = 0; i < subjects->count; i++) {
        free(subjects->items[i].label);
        free(subjects->items[i].oci_runtime);
    }
    free(subjects->items);
}
