#include <unistd.h>

#include "batch/command/command.h"
#include "batch/doctor/examine.h"
#include "runtimes/images/host.h"
#include "runtimes/images/image_store.h"

/* Sets *all_started unless there is a subject on which no job runs. */
static bool examine_all(struct invocation *call, const struct policy *policy, const struct subjects *subjects,
                        struct checks *found, bool *all_started, struct error *err)
{
    OWNED(scratch_home) struct scratch_home scratch = SCRATCH_HOME_CLOSED;
    if (!scratch_home_open(&scratch, &call->envelope, err))
        return false;
    *all_started = true;
    for (const struct subject *subject = subjects->items; subject < subjects->items + subjects->count; subject++) {
        if (isatty(STDERR_FILENO))
            notice("running probe jobs on %s", subject->label);
        bool started;
        if (!scratch_home_use_policy(&scratch, policy, subject->oci_runtime, err) ||
            !examine(&scratch, subject, found, &started, err)) {
            call->exit_code = scratch.signal ? 128 + scratch.signal : 0;
            return false;
        }
        *all_started = *all_started && started;
    }
    return true;
}

/* The host image has no seal: it is made again at each boot. */
static bool check_images(const struct config *config, struct checks *found, struct error *err)
{
    OWNED_MEMORY char *roots = image_store_path(config, "roots", NULL);
    OWNED(strings) struct strings ids = {0};
    if (!folder_list(roots, &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        struct error problem;
        if (!starts_with(ids.items[i], HOST_ID_PREFIX) && !image_store_check(config, ids.items[i], &problem))
            checks_add_message(found, "store", "images", GRADE_FAILED, problem.message);
    }
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    const struct envelope *envelope = &call->envelope;
    OWNED(policy)
    struct policy *policy = policy_load(call->config->home, envelope->policy ? envelope->policy : "strict", err);
    if (!policy)
        return false;
    OWNED(checks) struct checks found = {0};
    OWNED(subjects) struct subjects subjects = {0};
    survey(envelope, policy, &subjects, &found);
    if (!subjects.count && !found.rows)
        return error_invalid(err, "there is no runtime \"%.100s\"; choose " RUNTIME_NAMES, envelope->runtime);
    bool all_started = false;
    if (!check_images(call->config, &found, err))
        return false;
    if (subjects.count && !examine_all(call, policy, &subjects, &found, &all_started, err))
        return false;
    call->exit_code = !all_started ? EXIT_BROKEN : found.by_grade[GRADE_FAILED] ? EXIT_JOB_FAILED : EXIT_ALL_SUCCEEDED;
    return checks_print(&found, call->format, err);
}

const struct command command_doctor = {
    .name = "doctor",
    .group = GROUP_OPERATE,
    .summary = "test the sandbox's protections on this host",
    .description = "`doctor` runs real jobs on each installed runtime, or on --runtime. It prints the result of each "
                   "check, and a remedy for each failure. The jobs use the seccomp profile and the oci_runtime of "
                   "--policy, and are not kept in the results. "
                   "Kubernetes "
                   "needs --image. `doctor` also checks the unpacked images and set-ups against their digests.\n\n"
                   "The exit code is 1 if a check failed, and 3 if no runtime is installed or an installed runtime "
                   "cannot start a job.",
    .flag_sets = FLAGS_RECORDS,
    .flags =
        (const struct flag[]){
            {"runtime", 0, "RUNTIME", "test only this runtime: " RUNTIME_NAMES},
            {"image", 0, "IMAGE", "the image for the probe jobs; default: host"},
            {"policy", 0, "NAME", "the policy whose runtimes and seccomp profile are examined; default: strict"},
            {0},
        },
    .run = run,
};
