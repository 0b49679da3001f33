/* Shared by doctor and the probe, which is a job's command: `sandbatch-probe CHECK PORT TOKEN`. It prints one line on
 * what it saw. */
#pragma once

enum probe_exit { PROBE_HELD = 0, PROBE_BREACHED = 10, PROBE_UNSURE = 11 };

/* The job's limits, and where the probe gives up if they do not stop it, so that it cannot hurt a host whose limits
 * do not work. */
enum {
    PROBE_MEMORY_LIMIT_MIB = 128,
    PROBE_MEMORY_MOST_MIB = 256,
    PROBE_PIDS_LIMIT = 12,
    PROBE_PIDS_MOST = 24,
    PROBE_DISK_LIMIT_MIB = 4,
    PROBE_DISK_MOST_MIB = 8,
    PROBE_TIME_LIMIT_S = 1,
    PROBE_TIME_MOST_S = 8,
};
