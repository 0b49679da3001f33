#include "runtimes/backends/runsc/confinement.h"

#include <unistd.h>

#include "runtimes/backends/runsc/family.h"
#include "runtimes/cgroup_parent.h"

#define CGROUP_RECORD "cgroups"
#define FAMILY_RECORD "processes"

static bool may_go_without(const struct cell *cell, const char *problem, struct error *err)
{
    return cell->site->config->allow_rlimits_only ||
           error_set(err, "%s. Or accept weaker limits with `allow_rlimits_only: true` in config.yaml", problem);
}

static bool limit_swap(const struct cgroup *cgroup, struct cell *cell, struct error *err)
{
    if (cgroup->limits_swap)
        cell_enforces(cell, "swap", "cgroup v%d", cgroup->version);
    else if (!cgroup_host_has_swap())
        cell_enforces(cell, "swap", "the host has none");
    else
        return may_go_without(
            cell, "this host has swap and cannot keep a job out of it; boot with swapaccount=1, or turn swap off", err);
    return true;
}

static void limit_cpu_by_rlimit(struct cell *cell)
{
    cell->duties.limit_cpu_time = true;
    cell_enforces(cell, "cpus", "RLIMIT_CPU, for each process");
}

static bool limit_cpu(const struct cgroup *cgroup, struct cell *cell, struct error *err)
{
    if (!cgroup->cpu_problem) {
        cell_enforces(cell, "cpus", "cgroup v%d", cgroup->version);
        return true;
    }
    OWNED_MEMORY char *problem = xasprintf("no cgroup can limit the job's CPU time: %s", cgroup->cpu_problem);
    limit_cpu_by_rlimit(cell);
    return may_go_without(cell, problem, err);
}

static bool use_cgroup(struct cgroup *cgroup, struct cell *cell, struct error *err)
{
    /* The pids controller counts gVisor's own threads, up to eight for each of the job's, and at its limit the whole
     * sandbox dies. So the job's limit is an rlimit inside, and this one only a roomy wall behind it. */
    const int64_t tasks = 1024 + 16 * cell->profile->pids + 8 * sysconf(_SC_NPROCESSORS_CONF);
    OWNED_MEMORY char *record = path_join(cell->folder, CGROUP_RECORD);
    if (!cgroup_create(cell->name, record, cell->profile->memory_bytes, tasks, cgroup, err))
        return false;
    cell->join_fds = cgroup->join_fds;
    cell->join_count = cgroup->count;
    cell_enforces(cell, "memory", "cgroup v%d", cgroup->version);
    return limit_swap(cgroup, cell, err) && limit_cpu(cgroup, cell, err);
}

bool confinement_prepare(struct confinement *confinement, struct cell *cell, struct error *err)
{
    cell->duties = (struct guest_duties){.limit_processes = true, .show_only_own_cpus = true};
    cell_enforces(cell, "pids", "RLIMIT_NPROC");
    struct error none;
    if (cgroup_parent(&none))
        return use_cgroup(&confinement->cgroup, cell, err);
    cell->duties.limit_address_space = true;
    cell_enforces(cell, "memory", "RLIMIT_AS, for each process");
    limit_cpu_by_rlimit(cell);
    return may_go_without(cell, none.message, err);
}

bool confinement_note_start(const struct confinement *confinement, const struct cell *cell, struct error *err)
{
    OWNED_MEMORY char *record = path_join(cell->folder, FAMILY_RECORD);
    return confinement->cgroup.count || family_record(record, cell->process.pid, err);
}

bool confinement_complete(struct confinement *confinement, const struct cell *cell, struct error *err)
{
    const struct cgroup *cgroup = &confinement->cgroup;
    confinement->complete = true;
    /* By now runsc has started the processes that can outlive it. */
    if (!cgroup->count)
        return confinement_note_start(confinement, cell, err);
    /* The CPU limit is for the job: gVisor's own start need not be slowed by it. */
    return cgroup->cpu_problem || cgroup_limit_cpu(cgroup, cell->profile->cpu_millis, err);
}

bool confinement_end(const char *folder, struct error *err)
{
    OWNED_MEMORY char *cgroups = path_join(folder, CGROUP_RECORD);
    OWNED_MEMORY char *family = path_join(folder, FAMILY_RECORD);
    return cgroup_remove(cgroups, err) && family_end(family, err);
}
