#include "runtimes/backends/runsc/scheduling.h"

#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "runtimes/sandbox/profile.h"

/* A job that uses less than this much of a CPU, or of its `cpus` if that is less, is only waiting. */
enum { WORKING_PERCENT = 10 };

void scheduling_become_batch(void)
{
    /* When gVisor wakes a helper thread, that spins until the waker sleeps. Under the usual policy it may take the
     * waker's CPU to do so, for a whole time slice. A batch thread takes no CPU by waking, and has the same share. */
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

/* Returns whether any thread had other CPUs. */
static bool move_threads(const struct cgroup *cgroup, const cpu_set_t *cpus)
{
    OWNED(strings) struct strings threads = {0};
    cgroup_threads(cgroup, &threads);
    bool moved = false;
    for (size_t i = 0; i < threads.count; i++) {
        const pid_t thread = (pid_t)strtol(threads.items[i], NULL, 10);
        cpu_set_t before;
        if (sched_getaffinity(thread, sizeof(before), &before) < 0 || CPU_EQUAL(&before, cpus))
            continue;
        moved |= sched_setaffinity(thread, sizeof(*cpus), cpus) == 0;
    }
    return moved;
}

/* With no CPUs, the sandbox gets all of the worker's. */
static void pin(struct scheduling *scheduling, const struct cgroup *cgroup, cpu_set_t cpus)
{
    if (CPU_EQUAL(&cpus, &scheduling->pinned) && !scheduling->unsettled)
        return;
    scheduling->pinned = cpus;
    if (CPU_COUNT(&cpus) || sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
        scheduling->unsettled = move_threads(cgroup, &cpus);
}

static void describe_cpus(const struct scheduling *scheduling, struct host_cpus *out)
{
    host_cpus_describe(scheduling->claims_fd, out);
    for (int cpu = 0; cpu < out->count; cpu++)
        out->items[cpu].held = CPU_ISSET(cpu, &scheduling->pinned);
}

static void claim_and_pin(struct scheduling *scheduling, const struct cgroup *cgroup, cpu_set_t cpus)
{
    if (!host_cpus_claim(scheduling->claims_fd, &cpus))
        CPU_ZERO(&cpus);
    pin(scheduling, cgroup, cpus);
}

static void pin_to_free_cpus(struct scheduling *scheduling, const struct cgroup *cgroup, const struct profile *profile)
{
    OWNED_MEMORY struct host_cpus *cpus = xcalloc(1, sizeof(*cpus));
    describe_cpus(scheduling, cpus);
    claim_and_pin(scheduling, cgroup, placement_choose(cpus, profile_whole_cpus(profile)));
}

/* A short job in a new sandbox ends sooner unpinned, by about 15 ms, so that sandbox waits for its first review. */
static void begin_job(struct scheduling *scheduling, const struct cgroup *cgroup, const struct profile *profile)
{
    scheduling->has_job = true;
    scheduling->claims_fd = host_cpus_open_claims();
    if (scheduling->claims_fd >= 0 && profile->group)
        pin_to_free_cpus(scheduling, cgroup, profile);
}

/* The sandbox's own use is taken to be spread evenly over the CPUs that it is pinned to. */
static void add_loads(struct host_cpus *cpus, const struct scheduling *before, const struct cpu_times *times,
                      int64_t used_ms, int64_t passed_ms)
{
    for (int number = 0; number < cpus->count; number++) {
        struct host_cpu *cpu = &cpus->items[number];
        const int64_t own_ms = cpu->held ? used_ms / CPU_COUNT(&before->pinned) : 0;
        const int64_t others_ms = times->busy_ms[number] - before->times->busy_ms[number] - own_ms;
        cpu->busy_percent = (int)min64(max64(others_ms, 0) * 100 / passed_ms, 100);
    }
}

/* A job that only waits gives up its CPUs. One that works gets the best that are free by now. */
static void review(struct scheduling *scheduling, const struct cgroup *cgroup, const struct profile *profile)
{
    OWNED_MEMORY struct cpu_times *times = xcalloc(1, sizeof(*times));
    host_cpus_read_times(times);
    const int64_t now_ms = clock_steady_ms(), passed_ms = max64(now_ms - scheduling->reviewed_ms, 1);
    const int64_t total_ms = cgroup_cpu_ms(cgroup), used_ms = total_ms - scheduling->used_ms;
    if (scheduling->times) {
        const bool works = used_ms * 1000 / passed_ms >= min64(profile->cpu_millis, 1000) * WORKING_PERCENT / 100;
        OWNED_MEMORY struct host_cpus *cpus = xcalloc(1, sizeof(*cpus));
        describe_cpus(scheduling, cpus);
        add_loads(cpus, scheduling, times, used_ms, passed_ms);
        claim_and_pin(scheduling, cgroup, placement_choose(cpus, works ? profile_whole_cpus(profile) : 0));
    } else {
        pin_to_free_cpus(scheduling, cgroup, profile);
    }
    scheduling->reviewed_ms = now_ms;
    scheduling->used_ms = total_ms;
    free(scheduling->times);
    scheduling->times = TAKE(times);
}

static void end_job(struct scheduling *scheduling)
{
    if (scheduling->has_job)
        fd_cleanup(&scheduling->claims_fd);
    scheduling->has_job = false;
    free(TAKE(scheduling->times));
}

void scheduling_follow_job(struct scheduling *scheduling, const struct cgroup *cgroup, const struct profile *profile,
                           enum job_phase phase)
{
    switch (phase) {
    case JOB_BEGINS:
        begin_job(scheduling, cgroup, profile);
        break;
    case JOB_CONTINUES:
        if (scheduling->claims_fd >= 0)
            review(scheduling, cgroup, profile);
        break;
    case JOB_HAS_ENDED:
        end_job(scheduling);
        /* Only a kept sandbox can work between jobs. A shared one stays where its next job probably runs. */
        if (profile->kept)
            pin(scheduling, cgroup, (cpu_set_t){0});
        break;
    }
}

void scheduling_cleanup(struct scheduling *scheduling, const struct cgroup *cgroup)
{
    end_job(scheduling);
    pin(scheduling, cgroup, (cpu_set_t){0}); /* so that its teardown does not wait for the next job's CPU */
}
