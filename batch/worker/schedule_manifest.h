/* Reads a schedule's manifest, when the schedule is added and again at each firing. The operator's schedule names a
 * file. A token's schedule has a stored copy of what the token sent. */
#pragma once

#include "jobs/base/units.h"
#include "store/queue/schedules.h"

/* A schedule's manifest as it is now, with everything that its submission borrows. Starts as {0}. */
struct loaded_manifest {
    json_t *pinned;
    struct token token; /* this and `body` are set only for a token's schedule */
    struct buffer body;
    struct envelope envelope;
    struct submission *submission;
    const struct timetable *timetable;
    const char *name;
    struct cron *cron;
};

MUST_CHECK bool schedule_load_manifest(struct store *store, const struct schedule *schedule,
                                       const struct config *config, struct loaded_manifest *out, struct error *err);
void loaded_manifest_cleanup(struct loaded_manifest *loaded);

/* Reads a manifest as a firing would, and fills in the schedule that it asks for, which first fires after `now_ms`.
 * The envelope is pinned in it. `name` may be NULL, for the manifest's own. */
MUST_CHECK bool schedule_from_manifest(const char *path, const char *name, const struct envelope *envelope,
                                       int64_t now_ms, struct schedule *out, struct error *err);

#define SCHEDULE_UPLOAD_BYTES_MAX (64 * MIB)

/* The same for a body that a token has sent (batch/input/upload.h). The caller fills in the token. */
MUST_CHECK bool schedule_from_upload(const char *body, size_t size, const char *name, const struct envelope *envelope,
                                     struct schedule *out, struct findings *findings, struct error *err);
/* For a token's schedule. An ERROR_INVALID if that token has been removed. */
MUST_CHECK bool schedule_read_token(struct store *store, const struct schedule *schedule, struct token *out,
                                    struct error *err);
