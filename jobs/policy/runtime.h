/* What is known of a runtime before any job runs. Each runtimes/backends/NAME/description.c defines `runtime_NAME` and
 * `runtime_NAME_settings`, which is the shape of its section of config.yaml. */
#pragma once

#include "jobs/yaml/schema.h"
#include "runtime_list.h"

struct runtime {
    bool remote;        /* its jobs take none of this machine's memory and CPUs */
    bool files_on_disk; /* it can keep a job's files out of its memory */
    bool traces;        /* it can run a job with `trace` */
};

#define X(name)                                 \
    extern const struct runtime runtime_##name; \
    extern const struct shape runtime_##name##_settings;
RUNTIMES(X)
#undef X

/* One of the runtimes' names. The first is the default. */
extern const struct shape runtime_shape;

/* An unknown name gives the default. */
const struct runtime *runtime_named(const char *name);
