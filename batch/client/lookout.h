/* Lets hundreds of threads wait at once. Were each to listen to the bell, every result would wake them all, and all
 * would ask the store. The lookout listens for them, and wakes only those whose job has changed. client_wait uses the
 * client's, if it has one. */
#pragma once

#include "jobs/policy/config.h"
#include "jobs/result/status.h"
#include "store/connection/store.h"

struct lookout;

/* With `recovers`, it also sees to it that no dead worker keeps the jobs. `config` and `store` must outlive it. */
struct lookout *lookout_start(const struct config *config, struct store *store, bool recovers, struct error *err);
/* Nobody may be waiting. */
void lookout_free(struct lookout *lookout);
DEFINE_OWNED(lookout, struct lookout, lookout_free)

/* One thread's wish to be woken. Starts as {0}, and must stay where it is. */
struct alarm {
    struct lookout *lookout;
    int fd; /* readable once the job no longer has that status, until alarm_clear */
    int64_t id;
    enum status status;
    struct alarm *next;
};

/* Set it first and look at the job second, and no change is missed. It may be set again. */
MUST_CHECK bool alarm_set(struct alarm *alarm, struct lookout *lookout, int64_t id, enum status status,
                          struct error *err);
void alarm_clear(struct alarm *alarm);
void alarm_cleanup(struct alarm *alarm);
