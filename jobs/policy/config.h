/* Where sandbatch keeps its state, and the operator's config.yaml there. */
#pragma once

#include "jobs/yaml/schema.h"

/* Read-only once loaded. */
struct config {
    char *home;              /* absolute, with links resolved */
    char *tmp_folder;        /* below home, for spools */
    json_t *json;            /* config.yaml, checked, with sizes in bytes and durations in milliseconds; {} if absent */
    bool allow_rlimits_only; /* run without a cgroup where none can be had */
    bool only_reads;         /* from config_load_to_read */
    struct strings on_finish; /* argv, or empty */
};

/* The keys of config.yaml. */
extern const struct shape config_shape;

/* Refuses a retention age that has no unit, since what was meant as days would be read as seconds. */
MUST_CHECK bool retention_age_check(const char *text, struct error *err);

/* `home` is --home, or NULL for SANDBATCH_HOME and its defaults. Makes the folder (mode 0700) if need be. */
struct config *config_load(const char *home, struct error *err);
/* For a command that changes nothing: the folder need not be writable, nor config.yaml readable. */
struct config *config_load_to_read(const char *home, struct error *err);
/* For a command that talks to a server. It reads and makes nothing: `home` only says which files are private, and
 * temporary files go to $TMPDIR. */
struct config *config_without_store(void);
void config_free(struct config *config);
DEFINE_OWNED(config, struct config, config_free)
