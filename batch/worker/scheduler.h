/* Turns schedules that are due into jobs. Any number of workers may do so at once: a firing happens exactly once. */
#pragma once

#include "store/queue/schedules.h"

/* A firing that is later than this is overdue. It leaves room for `work --drain` from a minutely crontab line. */
#define OVERDUE_MS (2 * MINUTE_MS)

bool schedule_is_overdue(const struct schedule *schedule, int64_t now_ms);

/* Whether a clock that was over an hour ahead has set the schedule's next firing, so that it would miss earlier ones.
 * After a smaller step back, the firings in between have happened already. */
bool schedule_is_ahead(const struct schedule *schedule, int64_t now_ms);
/* Brings each such schedule back to its first firing after `now_ms`. */
MUST_CHECK bool scheduler_follow_clock(struct store *store, int64_t now_ms, struct error *err);

/* Makes one firing of each schedule that is due at `now_ms`, since the epoch; `catch_up: all` may leave more due. A
 * manifest that has become invalid is recorded as an `error` row and is no failure. After a failure, such as a full
 * disk, the firing is still due. */
MUST_CHECK bool scheduler_fire_due(struct store *store, const struct config *config, int64_t now_ms, struct error *err);

/* A firing out of turn, whose slow part is done, so that the store is locked only briefly. */
struct packed_firing;

void packed_firing_free(struct packed_firing *packed);
DEFINE_OWNED(packed_firing, struct packed_firing, packed_firing_free)

/* Takes the schedule over, and reads and packs its manifest. An invalid manifest is a failure. */
MUST_CHECK struct packed_firing *scheduler_pack(struct store *store, const struct config *config,
                                                struct schedule *schedule, struct error *err);
/* Fires it now, as store_schedule_run does. */
MUST_CHECK bool scheduler_run(struct store *store, const struct packed_firing *packed, struct ids *out,
                              struct error *err);

/* Has a configuration and a connection to the store of its own, so that a firing may outlive its worker. */
struct scheduler;

MUST_CHECK struct scheduler *scheduler_new(const char *home, struct error *err);
/* The context of these two is a scheduler. */
MUST_CHECK bool scheduler_fire_now(void *context, struct error *err);
void scheduler_free(void *context);
