#include "runtimes/backends/runsc/confinement.h"

#include <unistd.h>

#include "runtimes/backends/runsc/process_tree.h"
#include "runtimes/cgroup/parent.h"

#define CGROUP_RECORD "cgroups"
#define PROCESS_TREE_RECORD "processes"

static bool may_go_without(const struct sandbox *box, const char *problem, struct error *err)
{
    return box->worker->config->allow_rlimits_only ||
           error_set(err, "%s. Or accept weaker limits with `allow_rlimits_only: true` in config.yaml", problem);
}

static bool limit_swap(const struct cgroup *cgroup, struct sandbox *box, struct error *err)
{
    if (cgroup->limits_swap)
        sandbox_enforces(box, "swap", "cgroup v%d", cgroup->version);
    else if (!cgroup_host_has_swap())
        sandbox_enforces(box, "swap", "the host has none");
    else
        return may_go_without(
            box, "this host has swap and cannot keep a job out of it; boot with swapaccount=1, or turn swap off", err);
    return true;
}

static void limit_cpu_by_rlimit(struct sandbox *box)
{
    box->duties.limit_cpu_time = true;
    sandbox_enforces(box, "cpus", "RLIMIT_CPU, for each process");
}

static bool limit_cpu(const struct cgroup *cgroup, struct sandbox *box, struct error *err)
{
    if (!cgroup->cpu_problem) {
        sandbox_enforces(box, "cpus", "cgroup v%d", cgroup->version);
        return true;
    }
    OWNED_MEMORY char *problem = xasprintf("no cgroup can limit the job's CPU time: %s", cgroup->cpu_problem);
    limit_cpu_by_rlimit(box);
    return may_go_without(box, problem, err);
}

static bool use_cgroup(struct cgroup *cgroup, struct sandbox *box, struct error *err)
{
    /* The pids controller counts gVisor's own threads, up to eight for each of the job's, and at its limit the whole
     * sandbox dies. So the job's limit is an rlimit inside, and this one only a roomy wall behind it. */
    const int64_t tasks = 1024 + 16 * box->profile->pids + 8 * sysconf(_SC_NPROCESSORS_CONF);
    OWNED_MEMORY char *record = path_join(box->folder, CGROUP_RECORD);
    if (!cgroup_create(box->name, record, box->profile->memory_bytes, tasks, cgroup, err))
        return false;
    sandbox_enforces(box, "memory", "cgroup v%d", cgroup->version);
    return limit_swap(cgroup, box, err) && limit_cpu(cgroup, box, err);
}

bool confinement_prepare(struct confinement *confinement, struct sandbox *box, struct error *err)
{
    box->duties = (struct guest_duties){.limit_processes = true, .show_only_own_cpus = true};
    sandbox_enforces(box, "pids", "RLIMIT_NPROC");
    struct error none;
    if (cgroup_parent(&none))
        return use_cgroup(&confinement->cgroup, box, err);
    box->duties.limit_address_space = true;
    sandbox_enforces(box, "memory", "RLIMIT_AS, for each process");
    limit_cpu_by_rlimit(box);
    return may_go_without(box, none.message, err);
}

bool confinement_note_start(const struct confinement *confinement, const struct sandbox *box, struct error *err)
{
    OWNED_MEMORY char *record = path_join(box->folder, PROCESS_TREE_RECORD);
    return confinement->cgroup.count || process_tree_record(record, box->process.pid, err);
}

bool confinement_complete(struct confinement *confinement, const struct sandbox *box, struct error *err)
{
    const struct cgroup *cgroup = &confinement->cgroup;
    confinement->complete = true;
    /* By now runsc has started the processes that can outlive it. */
    if (!cgroup->count)
        return confinement_note_start(confinement, box, err);
    /* The CPU limit is for the job: gVisor's own start need not be slowed by it. */
    return cgroup->cpu_problem || cgroup_limit_cpu(cgroup, box->profile->cpu_millis, err);
}

void confinement_cleanup(struct confinement *confinement)
{
    scheduling_cleanup(&confinement->scheduling, &confinement->cgroup);
    cgroup_cleanup(&confinement->cgroup);
}

bool confinement_end(const char *folder, struct error *err)
{
    OWNED_MEMORY char *cgroups = path_join(folder, CGROUP_RECORD);
    OWNED_MEMORY char *family = path_join(folder, PROCESS_TREE_RECORD);
    return cgroup_remove(cgroups, err) && process_tree_end(family, err);
}
