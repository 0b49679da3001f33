/* What one job may use. */
#pragma once

#include <stdint.h>

struct limits {
    int64_t timeout_ms;
    int64_t memory_bytes;
    int64_t cpu_millis; /* 1000 is one CPU */
    int64_t pids;
    int64_t disk_bytes;
    int64_t stdout_bytes;
    int64_t stderr_bytes;
    int64_t artifacts_bytes;
};
