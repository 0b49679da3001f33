#include "runtimes/backends/runsc/placement.h"

#include <limits.h>

#include "jobs/base/units.h"

/* A cost is about the percentage of its speed that a job loses on a CPU, times two. */
enum {
    SHARED_CPU_WEIGHT = 2, /* a busy CPU costs twice as much as a busy sibling */
    SLOW_CORE_COST = 60,   /* an efficiency core is still better than half of a fast one */
    MOVING_COST = 50,
    SLOW_CORE_PERCENT = 85, /* of the fastest core's frequency */
};

static int cost_of(const struct host_cpus *cpus, int number, const int *core_percents, int64_t fastest_khz)
{
    const struct host_cpu *cpu = &cpus->items[number];
    const int siblings_percent = core_percents[cpu->core] - cpu->busy_percent;
    const bool slow = cpu->top_khz * 100 < fastest_khz * SLOW_CORE_PERCENT;
    return SHARED_CPU_WEIGHT * cpu->busy_percent + siblings_percent + (slow ? SLOW_CORE_COST : 0) +
           (cpu->held ? 0 : MOVING_COST);
}

cpu_set_t placement_choose(const struct host_cpus *cpus, int64_t wanted)
{
    int core_percents[CPU_SETSIZE] = {0};
    int64_t fastest_khz = 0;
    for (const struct host_cpu *cpu = cpus->items; cpu < cpus->items + cpus->count; cpu++) {
        core_percents[cpu->core] += cpu->claimed ? 100 : cpu->busy_percent;
        fastest_khz = max64(fastest_khz, cpu->top_khz);
    }
    cpu_set_t chosen = {0};
    while (CPU_COUNT(&chosen) < wanted) {
        int best = -1, best_cost = INT_MAX;
        for (int step = 0; step < cpus->count; step++) {
            const int number = (cpus->first + step) % cpus->count;
            if (!cpus->items[number].allowed || cpus->items[number].claimed || CPU_ISSET(number, &chosen))
                continue;
            const int cost = cost_of(cpus, number, core_percents, fastest_khz);
            if (cost < best_cost) {
                best = number;
                best_cost = cost;
            }
        }
        if (best < 0)
            return (cpu_set_t){0};
        CPU_SET(best, &chosen);
        core_percents[cpus->items[best].core] += 100;
    }
    return chosen;
}
