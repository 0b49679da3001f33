/* What the store knows of things that may be stuck, for `sandbatch health`. */
#pragma once

#include "store/connection/store.h"

enum symptom_kind {
    SYMPTOM_READY_JOBS,    /* any worker could start them */
    SYMPTOM_CLAIMED_JOBS,  /* the subject is their owner, who may be dead */
    SYMPTOM_SILENT_WORKER, /* the subject has missed its heartbeats, and may be dead */
    SYMPTOM_DELIVERIES,    /* failed or late; the subject is their folder */
    SYMPTOM_HOOKS,         /* failed or late; the subject is their command, or "" for that of config.yaml */
};

/* Owns its strings. */
struct symptom {
    enum symptom_kind kind;
    char *subject;
    int64_t count;
    int64_t first_job_id;
    char *failure; /* why one of them failed last time, or NULL */
};

struct symptoms {
    struct symptom *items;
    size_t count;
};

/* Entries of the outbox are late once they have been due for `late_ms`. */
MUST_CHECK bool store_symptoms(struct store *store, int64_t late_ms, struct symptoms *out, struct error *err);
void symptoms_cleanup(struct symptoms *list);
